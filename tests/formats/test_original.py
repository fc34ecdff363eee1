"""The original Haizea's workloads and configurations."""

import gzip

import pytest

from haizead.config.files import load_config
from haizead.formats.errors import InputError
from haizead.formats.hosts import HostEntry
from haizead.workloads.reading import read_workloads
from tests.support.processes import ROOT, run
from tests.support.scenarios import ask

EXAMPLE = ROOT / "etc/original"
XML = (EXAMPLE / "lab.lwf").read_text()
INI = (EXAMPLE / "lab.conf").read_text()


@pytest.fixture
def read(tmp_path):
    def read(content, name="w.lwf"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_workloads([tmp_path / name])

    return read


@pytest.fixture
def load(tmp_path):
    def load(old="", new="", *overrides):
        assert old in INI
        (tmp_path / "c.conf").write_text(INI.replace(old, new))
        return load_config(tmp_path / "c.conf", overrides)

    return load


def test_xml(read):
    workload = read(XML)
    image = {"id": "solver.img", "size": 2048}
    assert workload.arrivals == [
        (0, ask(name="1", vms=6, duration=10800, runtime=9000, resources={"memory": 2048}, image=image)),
        (
            1200,
            ask(
                name="2",
                start=3600,
                duration=2700,
                groups=[{"resources": {"cpu": 2}}, {"vms": 8, "resources": {"cpu": 0.5, "memory": 512}}],
            ),
        ),
        (90000, ask(name="3", start="now", duration=600)),
    ]
    assert workload.site == (HostEntry("simul-[1-4]", (("cpu", 200), ("memory", 4096))),)


def test_xml_as_it_is_saved(read):
    clean = read(XML)
    assert read(XML.replace("\n", "")) == clean
    assert read(XML.encode("utf-16")) == clean
    assert read(gzip.compress(XML.replace("\n", "\r\n").encode("utf-8-sig")), "w.LWF.gz") == clean


@pytest.mark.parametrize("resources", ["in-tracefile", "4 CPU:200,Memory:4096"])
def test_a_site_has_disk_unless_it_says_otherwise(tmp_path, resources):
    (tmp_path / "lab.lwf").write_text(XML.replace('<res type="Memory" amount="512"/>', '<res type="Disk" amount="9"/>'))
    (tmp_path / "lab.conf").write_text(INI.replace("in-tracefile", resources))
    assert "3 (3 done)" in run("haizead", "simulate", "--config", tmp_path / "lab.conf").stdout


def test_plain_text(read):
    workload = read(
        "Two leases\n# arrival start ...\n\n0 -1 60 30 2 1 512 0 'a.img' 600\n5\t90 60 60 1 2 1024 0 b 7 # late\n"
    )
    assert workload.arrivals == [
        (
            0,
            ask(
                name="1", vms=2, duration=60, runtime=30, resources={"memory": 512}, image={"id": "a.img", "size": 600}
            ),
        ),
        (5, ask(name="2", start=90, duration=60, runtime=60, resources={"cpu": 2}, image={"id": "b", "size": 7})),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (XML[:900], r"line \d+: not whole XML"),
        (XML.replace('<duration time="03:00:00"/>', ""), "line 13: <lease> needs a <duration>"),
        (XML.replace("03:00:00", "3 h"), r"line 13: <duration>: time must be \[D:\]HH:MM:SS"),
        (XML.replace('numnodes="6"', 'numnodes="0"'), "line 13: vms: must be more than zero"),
        (XML.replace("<start/>", '<start time="01:00:00"/>'), "<start> must be empty"),
        ("<html/>", "expected <lease-workload>, not <html>"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><lease-workload/>', "entities are not allowed"),
        ("<lease-workload>" + "<a>" * 99, "limit of 16 levels"),
        ("0 -1 60 30 2 1 512 0 a", "line 1: a lease has 10 fields"),
        ("0 -1 3600 1800\n0 -1 60 30 2 1 512 0 a 1", "line 1: a lease has 10 fields"),
        (XML.replace("<realduration", "<real-duration"), "did you mean 'realduration'"),
        (
            XML.replace("lease-request ", "request ").replace("lease-request>", "request>"),
            "belongs in a <lease-request>",
        ),
        ("a,b,c", "line 1: not LWF"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_in_a_workload_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_ini_settings(load):
    config = load("", "", "scheduling.resume_rate=7")
    expected = {"future_bookings": 2, "preemption": "reservations", "migration": "memory+disk", "suspend_rate": 64}
    expected |= {"resume_rate": 7, "shutdown_time": 10, "staging": "multicast", "bandwidth": 1000, "cache": 8192}
    assert config.settings()._asdict().items() >= expected.items()
    assert config.warnings[0].endswith("no effect here: [general] loglevel")


@pytest.mark.parametrize("resources", ["3 CPU:150 Memory:512", "3 CPU:150,Memory:512", "3  cpu: 150, memory: 512"])
def test_both_spellings_of_a_site(load, resources):
    hosts = load("in-tracefile", resources).in_force()["site"]["hosts"]
    assert hosts == [{"names": "simul-[1-3]", "resources": {"cpu": 1.5, "memory": 512}}]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("suspension: all", "suspension: al", r"\[scheduling\] suspension: 'al' is not a choice; did you mean 'all'"),
        ("backfilling-reservations: 2", "", "backfilling-reservations: is required"),
        ("mode: simulated", "mode: opennebula", r"\[general\] mode: there is no OpenNebula driver"),
        ("in-tracefile", "four", "must be in-tracefile"),
        ("[general]", "", "not an INI file"),
    ],
)
def test_mistakes_in_a_configuration_are_named(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(old, new)


def test_a_configuration_is_enough_to_simulate():
    result = run("haizead", "simulate", "--config", EXAMPLE / "lab.conf")
    assert "3 (3 done)" in result.stdout


def test_a_converted_configuration_gives_the_same_run(tmp_path):
    assert run("haizead", "convert", EXAMPLE / "lab.conf", "--out", tmp_path / "lab.yaml").returncode == 0
    old, new = (load_config(path) for path in (EXAMPLE / "lab.conf", tmp_path / "lab.yaml"))
    assert (new.in_force(), new.workload.files) == (old.in_force(), (EXAMPLE / "lab.lwf",))


def changed_by(load, tmp_path, option, content):
    (tmp_path / "changes").write_text(content)
    config = load("[tracefile]", f"[tracefile]\n{option}: changes\noverride-memory: 64")
    return [request for _, request in read_workloads([EXAMPLE / "lab.lwf"], config.workload).arrivals]


def test_annotations_count_from_the_arrival_and_go_by_id_or_in_order(load, tmp_path):
    def annotated(*ids):
        terms = '<start><exact time="+00:01:00"/></start><deadline time="+09:00:00"/><software><none/></software>'
        notes = "".join(f"<lease-annotation {each}>{terms}</lease-annotation>" for each in ids)
        requests = changed_by(load, tmp_path, "annotationfile", f"<lease-annotations>{notes}</lease-annotations>")
        return [(each.kind, each.start, each.deadline, bool(each.image)) for each in requests[:2]]

    assert annotated('id="2"') == [("best-effort", None, None, True), ("deadline", 1260, 33600, False)]
    assert annotated("", "", "")[0] == ("deadline", 60, 32400, False)
    for ids, message in ((("", ""), "entries for 2 leases"), (("", 'id="1"'), "every annotation has an id")):
        with pytest.raises(InputError, match=message):
            annotated(*ids)


def test_a_list_of_images_and_an_override_of_memory(load, tmp_path):
    requests = changed_by(load, tmp_path, "imagefile", "a 10\nb 20\n#\nb\na\nb\n")
    assert [tuple(each.image) for each in requests] == [("b", 20), ("a", 10), ("b", 20)]
    assert {dict(group.resources)["memory"] for each in requests for group in each.groups} == {64}


def test_an_ini_value_may_have_quotes_and_a_comment(load):
    assert load("suspension: all", 'Suspension = "all"  # the default').in_force() == load().in_force()
