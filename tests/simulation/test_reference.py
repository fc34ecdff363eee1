"""Real traces, judged by checkers that were written apart from this project."""

import json
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, run

TRACES = {"blue-30days.swf": ["--hosts", 144], "KTH-SP2-1996-2.1-cln.swf.gz": ["--hosts", 100]}


def tool(reference_dir, name, *args):
    command = [sys.executable, reference_dir / "tools" / name, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()[-1]


def simulate(out, *args, **scheduling):
    settings = [word for key, value in scheduling.items() for word in ("--set", f"scheduling.{key}={value}")]
    result = run("haizead", "simulate", *args, *settings, "--out", out)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize("backfilling", ["off", "aggressive"])
def test_start_times_are_the_textbooks(reference_dir, tmp_path, trace, backfilling):
    path = reference_dir / "data/traces" / trace
    simulate(tmp_path, path, *TRACES[trace], backfilling=backfilling, suspension="none")
    arguments = path, TRACES[trace][1], "--backfilling", backfilling, "--compare", tmp_path
    assert tool(reference_dir, "reference_schedule.py", *arguments).startswith("0 of ")
    assert tool(reference_dir, "check_schedule.py", tmp_path) == "0 faults"


@pytest.mark.parametrize("trace", TRACES)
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
