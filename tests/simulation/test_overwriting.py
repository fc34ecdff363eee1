"""No command or call writes over what it reads."""

import json
import shutil
from pathlib import Path

import pytest

from haizead import experiment
from haizead.cli.main import main
from tests.support.fake_clock_daemon import FakeClockDaemon
from tests.support.processes import ROOT

FILES = {
    "w.jsonl": '{"duration": 5}\n{"arrival": 900, "duration": 5}\n',
    "c.yaml": "workload: {files: w.jsonl}\nscheduling: {queue_order: 'kept_policy:Order'}",
    "kept_policy.py": "class Order:\n    def order(self, leases, site):\n        return leases\n",
    "old.conf": "[simulation]\nresources: file:site.xml",
    "empty.yaml": "",
    "grid.yaml": "workloads: w.jsonl",
    "own/results.csv": "duration\n5\n",
    "own/grid.yaml": "workloads: results.csv",
    "own/leases.jsonl": '{"duration": 5}',
    "own/site.json": '{"scheduling": {"backfilling": "off"}}',
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    (folder / "own").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    lab = (ROOT / "etc/original/lab.lwf").read_text()
    (folder / "site.xml").write_text(lab[lab.index("<site>") : lab.index("</site>")] + "</site>")
    assert main(["simulate", f"{folder}/w.jsonl", f"--out={folder}/r"]) == 0
    assert main(["sweep", f"{folder}/grid.yaml", f"--out={folder}/s"]) == 0
    (folder / "s/report.html").unlink()
    FakeClockDaemon(folder / "state").database.close()
    (folder / "own/before").mkdir()
    (folder / "own/before/leases.jsonl").write_text('{"duration": 5}')
    return folder


@pytest.fixture
def untouched(made, tmp_path, monkeypatch):
    """Whether the working directory is as it was."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("soft.json").symlink_to("r/summary.json")
    Path("hard.jsonl").hardlink_to("w.jsonl")
    Path("linked").symlink_to("r")
    Path("linked-state").mkdir()
    Path("linked-state/haizea.db").symlink_to(shutil.copy("state/haizea.db", tmp_path / "moved.db"))
    Path("run").symlink_to(next(Path("s/runs").iterdir()))

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and "state" not in path.parts}

    before = contents()
    return lambda: contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "report r --out r/summary.json",
        "report r --out r/rounds.jsonl",
        "report r --out soft.json",
        "report r --out linked/../linked/leases.jsonl",
        "report s --out s/results.csv",
        "report s --out run/site.json",
        "convert r --to csv --out r/leases.jsonl",
        "convert w.jsonl --out hard.jsonl",
        "convert --config c.yaml --to jsonl --out w.jsonl",
        "convert --config c.yaml --to jsonl --out kept_policy.py",
        "convert old.conf --out site.xml",
        "generate --into w.jsonl --out w.jsonl",
        "generate --config c.yaml --to jsonl --out c.yaml",
        "simulate own/leases.jsonl --out own",
        "simulate w.jsonl --config own/site.json --out own",
        "simulate own/before/leases.jsonl --backup state --out own",
        "backup empty.yaml --config empty.yaml --state state",
        "backup moved.db --config empty.yaml --state linked-state",
        "backup --restore moved.db --config empty.yaml --state linked-state",
        "sweep own/grid.yaml --out own",
    ],
)
def test_a_command_is_refused(untouched, command, capsys):
    assert main(command.split()) == 2
    assert "read, so write somewhere else" in capsys.readouterr().err
    assert untouched()


@pytest.mark.parametrize(
    "call",
    [
        lambda: experiment.load("r").save("linked"),
        lambda: experiment.simulate("own/leases.jsonl").save("own"),
        lambda: experiment.compare("r").save("soft.json"),
        lambda: experiment.compare("s").save("s/results.csv"),
        lambda: experiment.compare(experiment.simulate("w.jsonl")).save("w.jsonl"),
    ],
)
def test_a_call_is_refused(untouched, call):
    with pytest.raises(experiment.InputError, match="write somewhere else"):
        call()
    assert untouched()


def test_new_files_may_go_beside_the_inputs_and_over_earlier_results(untouched):
    assert main(["convert", "r", "--out", "r/jobs.csv"]) == 0
    experiment.simulate({"duration": 7}).save("r")
    experiment.simulate("r/requests.jsonl").save("r")
    assert json.loads(Path("r/summary.json").read_text())["makespan"] == 7
    assert not untouched()
