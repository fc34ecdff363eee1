"""Sweeps, and generated workloads."""

import csv
import json
import os
import signal
import subprocess
import time
from collections import Counter

import pytest
from distributed import LocalCluster

from haizead.cli.main import main
from haizead.workloads.reading import read_workloads
from tests.support.processes import BIN, ROOT, run

WEEK = ROOT / "etc/workloads/week.swf"


def table(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_sweep_skips_what_is_finished_and_goes_on_past_a_failure(tmp_path):
    (tmp_path / "=a.jsonl").write_text('{"duration": 5, "vms": 2}')
    (tmp_path / "b.jsonl").write_text('{"duration": 0}')
    (tmp_path / "g.yaml").write_text("workloads: ['=a.jsonl', b.jsonl]\nsettings: {scheduling: {boot_time: [0, 1m]}}")
    first = run("haizead", "sweep", tmp_path / "g.yaml", "--out", tmp_path)
    assert (first.returncode, "2 done, 2 failed" in first.stdout) == (1, True)
    assert [(row["workload"], row["makespan"], "line 1: duration" in row["error"]) for row in table(tmp_path)] == [
        ("'=a.jsonl", "5", False),
        ("'=a.jsonl", "65", False),
        *[("b.jsonl", "", True)] * 2,
    ]
    (tmp_path / "b.jsonl").write_text('{"duration": 7}')
    assert "of which 2 are finished already" in run("haizead", "sweep", tmp_path / "g.yaml", "--out", tmp_path).stdout
    assert [row["makespan"] for row in table(tmp_path)] == ["5", "65", "7", "67"]
    assert (tmp_path / "report.html").exists()


def test_a_mistake_in_the_grid_is_named_before_anything_runs(tmp_path, capsys):
    (tmp_path / "g.yaml").write_text("settings: {scheduling.backfiling: [off]}")
    assert main(["sweep", str(tmp_path / "g.yaml"), "--out", str(tmp_path / "out")]) == 2
    assert "did you mean 'backfilling'" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow  # `make test-lowest` runs it too
def test_dask_gives_the_same_table_although_a_worker_is_killed(tmp_path):
    command = [BIN / "haizead", "sweep", ROOT / "etc/sweep.yaml", "--out"]
    subprocess.run([*command, tmp_path / "local"], check=True, capture_output=True)
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        subprocess.Popen([*command, tmp_path / "dask", "--dask", cluster.scheduler_address]) as sweep,
    ):
        while len(list(tmp_path.glob("dask/runs/*/summary.json"))) < 5 and sweep.poll() is None:
            time.sleep(0.05)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert (sweep.poll(), sweep.wait()) == (None, 0)
    assert table(tmp_path / "dask") == table(tmp_path / "local")
    assert len({row["mean_wait"] for row in table(tmp_path / "local")}) == 12


def test_the_originals_multi_configuration(tmp_path):
    (tmp_path / "m.conf").write_text(
        f"[multi]\ntracedir: {ROOT / 'etc/original'}\ntracefiles: lab.lwf\ninjectiondir: .\ninjectionfiles: more.lwf\n"
        f"datadir: {tmp_path / 'data'}\n[common:simulation]\nclock: simulated\nresources: in-tracefile\n"
        "[common:scheduling]\nshutdown-time: 1\n[plain:scheduling]\n"
        "[eager:scheduling]\npolicy-preemption: ar-preempts-be\n"
    )
    (tmp_path / "more.lwf").write_text("0 -1 60 60 1 1 1024 0 a 1")
    assert run("haizead", "sweep", tmp_path / "m.conf").returncode == 0
    assert [(row["profile"], row["injection"], row["done"]) for row in table(tmp_path / "data")] == [
        ("plain", "more.lwf", "3"),
        ("plain", "", "2"),
        ("eager", "more.lwf", "4"),
        ("eager", "", "3"),
    ]


def generate(folder, *args):
    assert main(["generate", *map(str, args), "--out", str(folder / "w.jsonl")]) == 0
    return read_workloads([folder / "w.jsonl"]).arrivals


def work(arrivals):
    return sum(request.groups[0].vms * (request.runtime or request.duration) for _, request in arrivals)


def test_a_generated_workload_has_its_load_and_every_kind_and_follows_its_seed(tmp_path):
    first, again, other = (generate(tmp_path, "--hosts", 50, "--load", 0.6, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
    assert work(first) / (50 * first[-1][0]) == pytest.approx(0.6, rel=0.01)
    kinds = Counter(request.kind for _, request in first)
    assert kinds == pytest.approx({"best-effort": 700, "reservation": 100, "immediate": 50, "deadline": 150}, abs=40)
    assert main(["simulate", str(tmp_path / "w.jsonl"), "--hosts=50", f"--out={tmp_path}"]) == 0
    assert json.loads((tmp_path / "summary.json").read_text())["done"] > 980


def test_reservations_for_a_trace_take_their_share_of_its_period(tmp_path):
    trace, made = read_workloads([WEEK]).arrivals, generate(tmp_path, "--into", WEEK, "--load", 0.3, "--notice", "2h")
    assert {(request.kind, request.start - time) for time, request in made} == {("reservation", 7200)}
    assert trace[0][0] <= made[0][0] < made[-1][0] <= trace[-1][0]
    assert work(made) / (32 * (trace[-1][0] - trace[0][0])) == pytest.approx(0.3, abs=0.02)
