"""CSV, Slurm's exports and GWF, the options of reading, and conversions."""

import csv
import io

import pytest

from haizead.cli.main import main
from haizead.formats.errors import InputError
from haizead.workloads.entries import entry_of
from haizead.workloads.options import Options
from haizead.workloads.reading import read_workloads
from tests.support.processes import ROOT
from tests.support.scenarios import ask

EXAMPLES = ROOT / "etc/workloads"
SACCT = (EXAMPLES / "cluster.sacct").read_text()
CSV = "name,arrival,start,duration,cpu,memory\na,0,90000,3600,0.5,2048\nb,9000,,60,,\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="w.csv", **options):
        (tmp_path / name).write_text(content)
        return read_workloads([tmp_path / name], Options(**options))

    return read


def facts(workload, *names):
    return [tuple(entry.get(name) for name in names) for entry in map(entry_of, workload.arrivals)]


def job(number, submit, processors, kib=-1, user="-1", queue=1, more=""):
    return f"{number} {submit} 0 100 {processors} -1 -1 -1 200 {kib} 1 {user} 9 -1 {queue} -1 -1 -1{more}\n"


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeffLeases, March\n\n" + CSV.replace("\n", "\r\n,,,,,\r\n").replace("arrival", "Submit Time (s)"),
        "sep=;\n" + CSV.replace(",", ";").replace("0.5", "0,5").replace("90000", "90 000"),
        CSV.replace(",", " \t").replace("3600", "3600.0").replace("name", "JOB_ID") + "# the end\n",
        CSV.replace("2048", '"2,048"').replace("3600", "1h").replace("b,9000,,60,,", "b,02:30:00,-1,60,-1,n/a"),
        CSV.replace("a,0,90000", "a,2027-01-14 09:00,15.01.2027 10:00").replace("9000,", "1/14/2027 11:30 AM,"),
    ],
    ids=range(6),
)
def test_csv_as_people_save_it(read, content):
    first = ask(name="a", start=90000, duration=3600, resources={"cpu": 0.5, "memory": 2048})
    assert read(content).arrivals == [(0, first), (9000, ask(name="b", duration=60))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV[:-8], "line 3: 2 cells under 6 columns"),
        (CSV.replace("a,0", '"a,0'), "a quote is out of place"),
        (CSV.replace(",", ";").replace("2048", "2.048"), "line 2: memory: '2.048' may have a decimal mark"),
        ("arrival,duration\n03/04/2027 09:00,5\n", "line 2: arrival: .* its day or its month first"),
        ("arrival,duration\n2027-01-01 09:00,5\n60,5\n", "line 3: .* all dates, or all from its start"),
        ("arrival,duration\n46401.375,5\n46402.5,5\n", "a spreadsheet's numbers for dates"),
        (CSV.replace("duration", "length"), "no column is named duration"),
        (CSV.replace("start", "submit"), "two columns give the arrival"),
        ("arrival,duration\n2027-01-05 09:00 EST,5\n", "a zone that may be misread"),
        ("arrival,duration\n5 Jan 2027 09:00 UTC+2,5\n", "a zone that may be misread"),
        ("arrival,runtime,vms\n0,01:30,8\n", "is ambiguous"),
        ("1,2,3\n", "name them all with --columns"),
        ("JobID,Elapsed,NNodes\n1,5,1\n", "needs a column for the submit"),
    ],
    ids=range(13),
)
def test_what_is_ambiguous_or_cut_short_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_column_that_is_ignored_is_named(read):
    assert read(CSV.replace("memory", "memroy")).warnings[0].endswith("'memroy' is ignored; did you mean 'memory'?")


def test_sacct(read):
    workload = read(SACCT, "w.sacct", projects="groups", memory="trace")
    assert facts(workload, "name", "arrival", "vms", "duration", "runtime", "project", "resources") == [
        ("501", 0, 3, 7200, 5400, "physics", {"cpu": 1, "memory": 8000}),
        ("502_1", 600, 1, 172800, 93600, "biology", {"cpu": 1, "memory": 8192}),
        ("504", 1200, 2, 1500, 1500, "physics", {"cpu": 1, "memory": 16384}),
    ]
    assert workload.skipped == {"a step of a job": 1, "no run time": 1}
    assert facts(read(SACCT, "w.sacct", processors_per_vm=5, queues=["batch"]), "vms") == [(5,), (1,)]


def test_sacct_as_people_save_it(read):
    clean, (header, _, body) = read(SACCT, "w.sacct"), SACCT.partition("\n")
    assert read(SACCT.replace("\n", "|\n") + header + "|\n", "sacct-2027.txt") == clean
    assert read(SACCT.replace("mesh", 'a|"b').replace("|00:25:00", "|25:00"), "w.txt", format="sacct") == clean
    assert read(SACCT.replace("|", ",")) == clean
    assert read(body, "w.sacct", columns=header.split("|")) == clean


def test_gwf_of_the_archive_and_with_a_header(read):
    archive = "# JobId SubmitTime WaitTime RunTime NProc\n" + job(1, 7, 3, user="U5", more=" UNITARY" + " -1" * 10)
    named = read(
        "JobID , SubmitTime, RunTime, NProcs, ReqTime, UserID, Dependencies\n1, 7, 100, 3, 200, U5, 4 5\n",
        "w.gwf",
        projects="users",
    )
    expected = [(7, ask(name="1", vms=3, duration=200, runtime=100, project="U5"))]
    assert read(archive.replace(" ", "\t"), "w.gwf", projects="users").arrivals == named.arrivals == expected
    assert "without the columns Dependencies" in named.warnings[0]


def test_options_of_swf(read):
    trace = (
        "; MaxProcs: 64\n" + job(1, 100, 9, kib=2048) + job(2, 200, 4, user=7, queue=2) + job(3, 400, 1) + job(4, -1, 1)
    )
    grouped = read(trace, "w.swf", processors_per_vm=4, memory="trace", projects="users")
    assert facts(grouped, "vms", "resources", "project")[:2] == [
        (3, {"cpu": 4, "memory": 6}, None),
        (1, {"cpu": 4, "memory": 1024}, "7"),
    ]
    assert (grouped.hosts, dict(grouped.host_size)["cpu"], grouped.skipped) == (16, 400, {"no submit time": 1})
    assert facts(read(trace, "w.swf", load=2), "arrival") == [(100,), (150,), (250,)]
    window = read(trace, "w.swf", start=50, end=300, memory=77)
    assert (facts(window, "name", "arrival", "resources"), window.skipped["outside the window"]) == (
        [("2", 50, {"cpu": 1, "memory": 77})],
        2,
    )
    assert facts(read(trace, "w.swf", queues=["2"]), "name") == [("2",)]


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        *[("workloads/requests.csv", kind) for kind in ("csv", "jsonl", "lwf.gz")],
        *[("original/lab.lwf", kind) for kind in ("jsonl", "lwf")],
        *[("workloads/week.swf", kind) for kind in ("swf", "csv")],
    ],
)
def test_a_converted_workload_reads_back_the_same(tmp_path, source, kind):
    assert main(["convert", str(ROOT / "etc" / source), "--out", str(tmp_path / f"w.{kind}")]) == 0
    assert read_workloads([tmp_path / f"w.{kind}"]).arrivals == read_workloads([ROOT / "etc" / source]).arrivals


def test_a_conversion_says_what_it_loses_and_keeps_text_as_text(tmp_path, capsys, read):
    (tmp_path / "w.jsonl").write_text(
        '{"name": "=1+1 <a> \\"b\\",", "duration": 5, "start": 9, "resources": {"tpu": 2}}'
    )
    written = {}
    for kind in ("csv", "lwf", "swf"):
        assert main(["convert", str(tmp_path / "w.jsonl"), "--to", kind]) == 0
        written[kind] = capsys.readouterr()
    assert "swf cannot hold the field start, which 1 of" in written["swf"].err
    assert "'=1+1" in written["csv"].out
    for kind in ("csv", "lwf"):
        assert read(written[kind].out, f"w.{kind}").arrivals == read_workloads([tmp_path / "w.jsonl"]).arrivals


def test_results_as_swf_and_for_evalys(tmp_path, capsys):
    (tmp_path / "w.csv").write_text("name,arrival,start,duration,vms\n7,0,,1000,3\n=a,5,132,68,2\nbig,9,,5,4\n")
    main(["simulate", str(tmp_path / "w.csv"), "--hosts", "3", "--out", str(tmp_path)])
    capsys.readouterr()
    main(["convert", str(tmp_path), "--to", "csv"])
    columns = "job_id", "starting_time", "finish_time", "allocated_resources"
    assert [[row[name] for name in columns] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))] == [
        ["7", "0", "100", "0-2"],
        ["7#2", "232", "1132", "0-2"],
        ["'=a", "132", "200", "0-1"],
    ]
    main(["convert", str(tmp_path), "--to", "swf"])
    jobs = [line.split() for line in capsys.readouterr().out.splitlines() if line[0] != ";"]
    assert [" ".join([*each[:5], each[10]]) for each in jobs] == ["7 0 0 1000 3 1", "2 5 127 68 2 1", "3 9 -1 -1 4 5"]


def test_dated_files_keep_their_distance(tmp_path):
    for month in (2, 1):
        (tmp_path / f"{month}.sacct").write_text(
            f"JobID|Submit|Elapsed|NNodes\n{month}|2027-0{month}-01T00:00:00|01:00|1"
        )
    assert facts(read_workloads([tmp_path / "2.sacct", tmp_path / "1.sacct"]), "arrival") == [(0,), (31 * 86400,)]


def test_a_start_and_an_end_make_a_reservation(read):
    assert read("arrival,start,end,project\n5,60,90,n/a\n").arrivals == [(5, ask(start=60, duration=30))]


def test_no_row_is_taken_for_a_header_and_no_step_for_a_job(read):
    rows = [f"{name}|2027-01-01T00:00:00|01:00|2|project|job\n" for name in ("1.0", "1", "2.ba+", "2")]
    columns = ["JobID", "Submit", "Elapsed", "NNodes", "Account", "JobName"]
    assert facts(read("".join(rows), "w.sacct", columns=columns), "name") == [("1",), ("2",)]


def test_a_workload_is_written_through_a_link_and_says_what_swf_loses(tmp_path, capsys):
    (tmp_path / "w.jsonl").write_text('{"duration": 60, "name": "render", "project": "physics"}\n')
    (tmp_path / "link.swf").symlink_to("real.swf")
    assert main(["convert", str(tmp_path / "w.jsonl"), "--out", str(tmp_path / "link.swf")]) == 0
    assert "Version" in (tmp_path / "real.swf").read_text()
    warnings = capsys.readouterr().err
    assert "field name" in warnings
    assert "field project" in warnings
