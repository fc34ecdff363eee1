"""Real traces, judged by checkers that were written apart from this project."""

import json
import os
import runpy
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from benchmarks import auction, paper
from haizead.cli.main import main
from haizead.workloads.options import Options
from haizead.workloads.reading import read_workloads
from tests.support.chaos import Chaos
from tests.support.processes import BIN, ROOT, run

TRACES = {"blue-30days.swf": ["--hosts", 144], "KTH-SP2-1996-2.1-cln.swf.gz": ["--hosts", 100]}
BOTH_TRACES = [pytest.param(name, marks=[pytest.mark.slow] * name.startswith("KTH")) for name in TRACES]


def tool(reference_dir, name, *args):
    command = [sys.executable, reference_dir / "tools" / name, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()[-1]


def simulate(out, *args, **scheduling):
    settings = [word for key, value in scheduling.items() for word in ("--set", f"scheduling.{key}={value}")]
    result = run("haizead", "simulate", *args, *settings, "--out", out)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("trace", BOTH_TRACES)
@pytest.mark.parametrize("backfilling", ["off", "aggressive"])
def test_start_times_are_the_textbooks(reference_dir, tmp_path, trace, backfilling):
    path = reference_dir / "data/traces" / trace
    simulate(tmp_path, path, *TRACES[trace], backfilling=backfilling, suspension="none")
    arguments = path, TRACES[trace][1], "--backfilling", backfilling, "--compare", tmp_path
    assert tool(reference_dir, "reference_schedule.py", *arguments).startswith("0 of ")
    assert tool(reference_dir, "check_schedule.py", tmp_path) == "0 faults"


@pytest.mark.parametrize("trace", BOTH_TRACES)
def test_conservative_backfilling_keeps_its_word(reference_dir, tmp_path, trace):
    simulate(
        tmp_path, reference_dir / "data/traces" / trace, *TRACES[trace], backfilling="conservative", suspension="none"
    )
    for lease in map(json.loads, (tmp_path / "leases.jsonl").read_text().splitlines()):
        assert lease["start"] <= lease.get("first_expected_start", lease["submitted"])
    assert tool(reference_dir, "check_schedule.py", tmp_path) == "0 faults"


@pytest.mark.parametrize("backfilling", ["off", "aggressive", "conservative"])
def test_shared_hosts_of_several_kinds(reference_dir, tmp_path, backfilling):
    workloads = reference_dir / "data/traces/blue-1000requests.swf", ROOT / "etc/workloads/mixed.jsonl"
    simulate(tmp_path, *workloads, "--config", ROOT / "etc/mixed-site.yaml", backfilling=backfilling)
    assert tool(reference_dir, "check_schedule.py", tmp_path) == "0 faults"


@pytest.fixture(scope="module")
def independent_checker(reference_dir):
    return SimpleNamespace(**runpy.run_path(str(reference_dir / "tools/check_schedule.py")))


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_random_runs_pass_the_independent_checker(independent_checker, tmp_path, seed):
    chaos = Chaos(seed, faulty=False, simple=True)
    leases = chaos.run()
    counts = Counter(lease["state"] for lease in leases)
    summary = {"leases": len(leases), "done": counts["done"], "rejected": counts["rejected"]}
    (tmp_path / "leases.jsonl").write_text("\n".join(map(json.dumps, leases)))
    (tmp_path / "site.json").write_text(
        json.dumps({"hosts": {each["names"]: each["resources"] for each in chaos.hosts}})
    )
    (tmp_path / "summary.json").write_text(json.dumps(summary | {"config": chaos.config.in_force()}))
    assert independent_checker.faults(tmp_path) == []


# The original copies an image as soon as a lease has a future booking, and so has it cached when room comes early.
SECONDS_BEHIND = {"reservation_prematureend--reuse": 82}


def test_the_originals_scenarios_do_no_worse(reference_dir, independent_checker, tmp_path):
    folders = sorted((reference_dir / "data/haizea-scenarios").glob("*--*"))
    assert len(folders) > 90
    behind = {}
    for folder in folders:
        assert main(["simulate", "--config", str(folder / "haizea.conf"), "--out", str(tmp_path)]) == 0
        assert independent_checker.faults(tmp_path) == [], folder.name
        ours = {lease["name"]: lease for lease in map(json.loads, (tmp_path / "leases.jsonl").read_text().splitlines())}
        for name, theirs in json.loads((folder / "expected.json").read_text())["leases"].items():
            if theirs["state"] == "Done":
                assert ours[name]["state"] == "done", folder.name
                surcharge = ours[name].get("surcharge", 0)  # which the original leaves off a deadline lease's price
                assert ours[name].get("price", 0) - surcharge == pytest.approx(theirs.get("price", 0)), folder.name
                if theirs["type"] != "deadline" and (late := ours[name]["reservations"][-1]["end"] - theirs["end"]) > 0:
                    behind[folder.name] = late
    assert behind == SECONDS_BEHIND


@pytest.mark.slow
def test_the_published_result(reference_dir, tmp_path):
    workloads = [
        reference_dir / "data/traces/blue-30days.swf",
        *(reference_dir / "data/blue-reservations").glob("*_20-*"),
    ]
    figures = {}
    for name in ("NOVM-NOSR", "NOVM-SR", "NOVM-SR, shortest", "VM-REUSE-SKEWED"):
        paper.simulate(paper.ROWS[name], workloads, 1, tmp_path)
        assert tool(reference_dir, "check_schedule.py", tmp_path) == "0 faults"
        figures[name] = paper.measure(
            [json.loads(line) for line in (tmp_path / "leases.jsonl").read_text().splitlines()]
        )
    published = paper.Figures(*paper.NOVM_SR[1])
    assert figures["NOVM-SR"].finish < figures["NOVM-NOSR"].finish
    assert figures["NOVM-SR"].finish == pytest.approx(published.finish, abs=1.5)
    assert figures["NOVM-SR, shortest"].slowdown <= 2 / 3 * published.slowdown


@pytest.mark.parametrize("name", ["07-shipped-load100", "08-shipped-load140"])
def test_the_default_auction_beats_the_original_and_nears_the_bound(reference_dir, monkeypatch, name):
    path = reference_dir / f"data/auction-cases/{name}.json"
    case = json.loads(path.read_text())
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    ours = float(tool(reference_dir, "auction_case.py", path).split()[1].rstrip(";"))
    assert ours > case["original"]["tsra"]["on_time_welfare"]
    assert ours >= 0.97 * case["offline"]["on_time"]["welfare"]
    assert auction.welfare(case, "lookahead") == ours


def test_tsra_gives_the_hand_worked_result(reference_dir):
    assert auction.welfare(json.loads((reference_dir / "data/auction-cases/01-tiny.json").read_text()), "tsra") == 42


SACCT_COLUMNS = (
    "JobID JobIDRaw Cluster Partition QOS Account Group GID User UID Submit Eligible Start End Elapsed ExitCode State "
    "NNodes NCPUS ReqCPUS ReqMem ReqTRES AllocTRES Timelimit NodeList JobName"
)


@pytest.mark.parametrize(
    ("name", "usable", "skipped", "widest", "overran", "work"),
    [
        ("KTH-SP2-1996-2.1-cln.swf.gz", 28_467, 9, 100, 475, 2_011_271_357),
        ("NASA-iPSC-1993-3.1-cln.swf.gz", 18_066, 173, 128, 0, 474_238_015),
        ("HPC2N-2002-2.2-cln.swf.gz", 202_871, 0, 200, 14_817, 15_615_724_524),
        ("blue-30days.swf", 5_108, 437, 140, 512, 262_702_034),
        ("blue-1000requests.swf", 951, 49, None, 35, None),
        ("metacentrum-wagap-2013.swf.gz", 17_898, 2, 256, 702, None),
        ("sacct-xdmod-phillips.log.gz", 4_024, 261, 8, 1, 4_841_527),
        ("sacct-slurm2sql-steps.psv", 2, 3, 1, 0, None),
        ("opendc-workflow.gwf", 63, 7, 1, 0, None),
    ],
)
def test_each_trace_gives_the_counts_in_its_credits(reference_dir, name, usable, skipped, widest, overran, work):
    options = Options(columns=SACCT_COLUMNS.split() if "xdmod" in name else ())
    workload = read_workloads([reference_dir / "data/traces" / name], options)
    jobs = [(request.groups[0].vms, request.runtime, request.duration) for _, request in workload.arrivals]
    assert (len(jobs), workload.skipped.total(), sum(ran > asked for _, ran, asked in jobs)) == (
        usable,
        skipped,
        overran,
    )
    assert widest in (None, max(jobs)[0])
    assert work in (None, sum(vms * ran for vms, ran, _ in jobs))


def test_a_trace_with_no_requested_times_and_empty_jobs_is_replayed_to_its_end(reference_dir, tmp_path):
    simulate(tmp_path, reference_dir / "data/traces/NASA-iPSC-1993-3.1-cln.swf.gz")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["done"], summary["skipped_by_reason"]) == (18_066, {"no run time": 173})
