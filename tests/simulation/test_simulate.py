import json
import os
import pty
import subprocess
import termios

import pytest

from haizead.cli.main import main
from tests.support.checker import assert_sound
from tests.support.processes import BIN, ROOT

WORKLOADS = ROOT / "etc/workloads"


@pytest.fixture
def simulate(tmp_path):
    def simulate(*args, lines=None):
        if lines is not None:
            (tmp_path / "w.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
            args = (tmp_path / "w.jsonl", *args)
        assert main(["simulate", *map(str, args), "--out", str(tmp_path / "out")]) == 0
        leases = [json.loads(line) for line in (tmp_path / "out/leases.jsonl").read_text().splitlines()]
        return leases, json.loads((tmp_path / "out/summary.json").read_text())

    return simulate


def test_the_figures_of_a_small_run(simulate, tmp_path, capsys):
    lines = [
        {"arrival": 100, "vms": 2, "duration": 100, "runtime": 60, "bid": 2.5},
        {"arrival": 120, "duration": 5},
        {"arrival": 120, "start": 290, "duration": 10},
        {"arrival": 120, "vms": 3, "duration": 5, "bid": 7},
    ]
    leases, summary = simulate("--hosts", 2, lines=lines)
    assert [lease["id"] for lease in leases] == [1, 2, 3, 4]
    expected = {"leases": 4, "done": 3, "rejected": 1, "makespan": 300, "best_effort_end": 165, "welfare": 2.5}
    expected |= {"mean_wait": 20, "mean_bounded_slowdown": (1 + 4.5) / 2, "utilization": 135 / 400}
    assert {key: summary[key] for key in expected} == expected
    assert json.loads((tmp_path / "out/site.json").read_text()) == {"hosts": {"node[1-2]": {"cpu": 1, "memory": 1024}}}
    assert "4 (3 done, 1 rejected)" in capsys.readouterr().out


@pytest.mark.parametrize("lines", [[], [{"vms": 99, "duration": 5}]], ids=["empty", "rejected"])
def test_a_workload_with_nothing_to_run_ends_at_once(simulate, lines):
    _, summary = simulate(lines=lines)
    assert (summary["leases"], summary["makespan"], "mean_wait" in summary) == (len(lines), 0, False)


@pytest.mark.parametrize(
    "args",
    [
        [WORKLOADS / "week.swf", WORKLOADS / "classes.jsonl"],
        [WORKLOADS / "mixed.jsonl", "--config", ROOT / "etc/mixed-site.yaml"],
    ],
)
def test_the_examples_run(simulate, args):
    leases, summary = simulate(*args)
    assert summary["done"] > 0.8 * summary["leases"]
    assert_sound(leases, summary["config"]["site"]["hosts"])


def test_a_truncated_trace_leaves_earlier_results_alone(simulate, tmp_path, capsys):
    simulate(WORKLOADS / "week.swf")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    (tmp_path / "cut.swf").write_bytes((WORKLOADS / "week.swf").read_bytes()[:-20])
    assert main(["simulate", str(tmp_path / "cut.swf"), "--out", str(tmp_path / "out")]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_a_terminal_gets_a_progress_bar():
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([BIN / "haizead", "simulate", WORKLOADS / "week.swf"], stderr=terminal, check=True, timeout=60)
    assert b" leases/s" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
