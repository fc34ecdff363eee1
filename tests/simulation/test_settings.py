"""A setting from `--set`, a grid or Python either takes effect or is refused."""

import csv
import json

import pytest

from haizead import experiment
from haizead.cli.main import main
from haizead.config.files import load_config
from haizead.formats.errors import InputError
from haizead.simulation.report.measures import summary_table
from haizead.simulation.variants import variants_in
from tests.support.processes import ROOT

LAB = ROOT / "etc/lab/site.yaml"


@pytest.mark.parametrize("key", ["site.hosts.2.names", "site.hosts[2].names", "Site.hosts.2.Names"])
def test_an_entry_of_a_list_is_set_by_its_number(key):
    hosts = load_config(LAB, [f"{key}=new[1-12]"]).hosts
    assert [each.names for each in hosts] == ["old[01-20]", "mid[01-16]", "new[1-12]"]
    assert [each.resources for each in hosts] == [each.resources for each in load_config(LAB).hosts]


def test_the_next_number_adds_an_entry():
    assert load_config(LAB, ["site.hosts.3={names: big, resources: {cpu: 9, memory: 9}}"]).hosts[3].names == "big"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("site.hosts.2.nmaes=a", r"site.hosts\[2\].nmaes: unknown name; did you mean 'names'"),
        ("site.hosts.4.names=a", "is a list of 3, and has no '4'"),
        ("site.hosts.-1.names=a", "counted from 0"),
        ("site.hosts.names=a", "has no 'names'"),
        ("site.hosts.3.names=a", "resources: is required"),
        ("scheduling.suspend_rate.most=5", "scheduling.suspend_rate is '1000', which has no keys"),
    ],
)
def test_a_key_that_leads_nowhere_is_an_error(setting, words):
    with pytest.raises(InputError, match=words):
        load_config(LAB, [setting])


def test_hosts_that_another_option_replaces_are_said_to_have_no_effect(capsys):
    flags = f"--config={LAB}", "--set=site.hosts.2.names=a", "--hosts=2"
    assert main(["simulate", str(ROOT / "etc/workloads/classes.jsonl"), *flags]) == 0
    assert "site.hosts has no effect with --hosts" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="no effect with hosts=2"):
        experiment.simulate({"duration": 1}, config=LAB, hosts=2, settings={"site.hosts.2.names": "a"})


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "w.jsonl").write_text('{"duration": 100}\n' * 4)
    (tmp_path / "c.yaml").write_text("site: {hosts: [{names: n1, resources: {cpu: 1, memory: 1024}}]}")

    def sweep(**grid):
        (tmp_path / "g.yaml").write_text(json.dumps({"workloads": "w.jsonl", "config": "c.yaml"} | grid))
        return main(["sweep", str(tmp_path / "g.yaml"), f"--out={tmp_path / 's'}"])

    return sweep


def means(folder):
    with (folder / "s/means.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_sweep_varies_an_entry_of_a_list(sweep, tmp_path):
    assert sweep(settings={"site.hosts.0.names": ["n1", "n[1-4]"]}) == 0
    assert [(row["variant"], row["makespan"]) for row in means(tmp_path)] == [
        ("names n1", "400"),
        ("names n[1-4]", "100"),
    ]


def test_named_variants_are_crossed_with_settings_and_held_against_the_first(sweep, tmp_path):
    variants = {"today": None, "+1 host": {"site": {"hosts": {"0": {"names": "n[1-2]"}}}}}
    assert sweep(variants=variants, settings={"scheduling.boot_time": [0, 10]}) == 0
    table = experiment.compare(tmp_path / "s").table
    assert table.makespan.to_dict() == {
        "today, boot_time 0": 400,
        "today, boot_time 10": 440,
        "+1 host, boot_time 0": 200,
        "+1 host, boot_time 10": 220,
    }
    assert table.baseline["+1 host, boot_time 10"] == "today, boot_time 10"


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ({"settings": {"site.hosts.0.nmaes": ["a"]}}, "did you mean 'names'"),
        ({"variants": {"a": {"site.hosts.5.names": "a"}}}, "is a list of 1"),
        ({"hosts": 4, "settings": {"site.hosts.0.names": ["a"]}}, "the grid's hosts would replace these"),
        ({"variants": {"a": {"workload.files": "x"}}}, "the grid's workloads would replace these"),
        ({"variants": {"a": {"pricing.rate": 1}}, "settings": {"pricing.rate": [2]}}, "is under settings too"),
        ({"settings": {"pricing.rate": [1], "pricing": {"rate": [2]}}}, "pricing.rate is given twice"),
        ({"variants": {" ": {}}}, "give each variant a name"),
    ],
)
def test_a_grid_in_which_a_setting_would_be_void_is_refused(sweep, tmp_path, capsys, grid, words):
    assert sweep(**grid) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "s").exists()


def test_seeds_that_change_nothing_give_no_interval_and_say_why(sweep, tmp_path, capsys):
    assert sweep(seeds=[1, 2]) == 0
    assert "have no interval: every seed gave the same figures" in capsys.readouterr().err
    (row,) = means(tmp_path)
    assert {cell for name, cell in row.items() if name.endswith("_ci95")} <= {""}
    assert (row["mean_wait"], "same figures" in row["why_no_interval"]) == ("150.0", True)
    study = experiment.compare(tmp_path / "s")
    assert (study.table.mean_wait_ci95.isna().all(), study.figure("mean_wait").data[0].error_x.array) == (True, None)
    assert summary_table(variants_in([tmp_path / "s"]))[1][1] == "2\nall alike, so no interval"
