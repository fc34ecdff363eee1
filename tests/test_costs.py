"""What a plain run pays for. It is counted and not timed, so a busy machine changes nothing.

When a limit is passed, look first for work that a lease or a command does for a feature that it does not use.
"""

import subprocess
import sys
from cProfile import Profile
from random import Random

import pytest

from haizead.cli.main import main

MOST_CALLS_FOR_A_LEASE = 124
MOST_CALLS_WITH_PREDICTIONS = 162
MOST_MODULES_TO_SIMULATE = 209
MOST_MODULES_TO_LIST = 26
HOSTS = 32


def trace(folder, jobs):
    """A load of about 0.7, so that some leases wait and others pass them."""
    random, lines = Random(0), []
    for number in range(1, jobs + 1):
        vms, runtime = 2 ** random.randint(0, 4), random.randint(1, 1000)
        arrival, limit = 140 * number + random.randrange(140), runtime * random.randint(1, 4)
        user = random.randint(1, 5)
        lines.append(f"{number} {arrival} -1 {runtime} {vms} -1 -1 {vms} {limit} -1 1 {user} 1 -1 -1 -1 -1 -1\n")
    (path := folder / f"{jobs}.swf").write_text("".join(lines))
    return str(path)


def calls_for_a_lease(folder, *settings):
    """From reading its line to writing its result. What a run costs once is taken off."""

    def calls(jobs):
        arguments = [trace(folder, jobs), f"--hosts={HOSTS}", f"--out={folder}/out", "--set=scheduling.suspension=none"]
        with Profile(builtins=False) as profile:
            assert main(["simulate", *arguments, *settings]) == 0
        return sum(entry.callcount for entry in profile.getstats())

    calls(200)  # which imports what is needed
    return (calls(700) - calls(200)) / 500


@pytest.mark.parametrize(
    ("settings", "most"),
    [([], MOST_CALLS_FOR_A_LEASE), (["--set=scheduling.prediction=recent"], MOST_CALLS_WITH_PREDICTIONS)],
    ids=["plain", "predicted"],
)
def test_the_python_calls_for_a_lease(tmp_path, settings, most):
    assert 50 < calls_for_a_lease(tmp_path, *settings) <= most


@pytest.mark.slow
def test_the_python_calls_for_a_lease_of_a_real_trace(tmp_path, reference_dir):
    (kth,) = reference_dir.glob("data/traces/KTH*")
    with Profile(builtins=False) as profile:
        assert main(["simulate", str(kth), "--hosts=100", f"--out={tmp_path}", "--set=scheduling.suspension=none"]) == 0
    leases = len((tmp_path / "leases.jsonl").read_text().splitlines())
    assert sum(entry.callcount for entry in profile.getstats()) <= 120 * leases


def imports_of(module, *arguments):
    """What a command imports, in a new interpreter."""
    code = f"""
import sys
before = set(sys.modules)
from {module} import main
assert main(sys.argv[1:]) == 0
print(*set(sys.modules) - before, file=sys.stderr)"""
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return set(result.stderr.splitlines()[-1].split())


def outside_the_standard_library(modules):
    """How that is divided into modules differs between versions of Python."""
    return sorted(name for name in modules if not is_standard(name))


def is_standard(name):
    return name.partition(".")[0] in sys.stdlib_module_names or name.startswith("_sysconfigdata")


def test_the_modules_that_simulate_imports(tmp_path):
    modules = imports_of(
        "haizead.cli.main", "simulate", trace(tmp_path, 20), f"--hosts={HOSTS}", f"--out={tmp_path}/out"
    )
    assert not modules & {"twisted", "numpy", "yaml", "sqlite3", "zoneinfo", "statistics"}
    assert not modules & {"haizea._client", "haizead.manager.extras", "haizead.scheduler.queueing.forecast"}
    assert len(outside_the_standard_library(modules)) <= MOST_MODULES_TO_SIMULATE


def test_the_modules_that_haizea_list_imports(daemon_process):
    daemon_process.start()
    modules = imports_of("haizea._cli.main", "list", "--server", daemon_process.url)
    assert not modules & {"twisted", "haizead", "yaml"}
    assert len(outside_the_standard_library(modules)) <= MOST_MODULES_TO_LIST
