import json

import pytest

from haizead.cli.main import main


@pytest.mark.parametrize(("order", "index", "waits"), [("fifo", 0.5, [50, 250]), ("drf", 1, [150, 150])])
def test_the_summary_has_each_project_and_how_fairly_they_were_served(tmp_path, order, index, waits):
    workload = tmp_path / "floods.jsonl"
    workload.write_text("".join(json.dumps({"project": name, "duration": 100}) + "\n" for name in "aaaabbbb"))
    options = ["--hosts", "2", "--set", f"scheduling.queue_order={order}", "--out", str(tmp_path)]
    assert main(["simulate", str(workload), *options]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["fairness_index"] == index
    assert [each["mean_wait"] for each in summary["projects"].values()] == waits
    assert [(each["done"], each["used_share"]) for each in summary["projects"].values()] == [(4, 0.5)] * 2
