"""The crowded lab in etc/."""

from haizead.cli.main import main
from haizead.simulation.result_reading import Results
from tests.support.processes import ROOT


def test_the_first_half_day_of_its_week_runs(tmp_path):
    lab = ROOT / "etc/lab"
    assert main(["simulate", f"{lab}/week.csv", f"--config={lab}/site.yaml", "--end=12h", f"--out={tmp_path}"]) == 0
    leases = list(Results(tmp_path).leases())
    assert {lease["kind"] for lease in leases} == {"best-effort", "deadline", "immediate", "reservation"}
    assert {lease["state"] for lease in leases} == {"done"}
