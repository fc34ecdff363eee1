"""Workloads as other programs export them: nothing is lost or guessed in silence."""

import json
import os
import subprocess
import sys
from datetime import datetime, time, timedelta

import pytest

from haizea.common import yaml_text
from haizead.cli.main import main
from haizead.formats.errors import InputError
from haizead.workloads.entries import entry_of
from haizead.workloads.options import Options
from haizead.workloads.reading import read_workloads
from tests.support.processes import ROOT
from tests.support.spreadsheets import with_first_sheet_edited, workbook

JOB = "{}|2031-01-06T08:05:00|00:20:00|1".format
SLURM_JOB = {"job_id": 1, "user": "ada", "allocation_nodes": 1, "time": {"submission": 1_900_000_000, "elapsed": 70}}


@pytest.fixture
def read(tmp_path):
    def read(content, name="w.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        workload = read_workloads([tmp_path / name], Options(**options))
        read.warnings = "\n".join(workload.warnings)
        return list(map(entry_of, workload.arrivals))

    return read


def column(entries, name):
    return [entry.get(name) for entry in entries]


@pytest.mark.parametrize("name", ["workloads/requests.csv", "workloads/cluster.sacct"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_table_in_utf_16(read, name, encoding):
    path = ROOT / "etc" / name
    assert read(f"\ufeff{path.read_text()}".encode(encoding), path.name) == read(path.read_text(), path.name)


@pytest.mark.parametrize("form", ['{"name": "é", "duration": 5}\n', '[\n{"name": "é", "duration": 5}]'])
def test_json_in_utf_16_is_read_and_in_latin_1_names_its_line(read, form):
    assert column(read(form.encode("utf-16"), "w.json"), "name") == ["é"]
    with pytest.raises(InputError, match=r"line \d: not text in UTF-8"):
        read(form.encode("latin-1"), "w.json")


def test_bytes_of_another_encoding_matter_only_in_a_cell_that_is_used(read):
    assert column(read("Größen\nname,duration,note\na,5,é\n".encode("cp1252")), "name") == ["a"]
    with pytest.raises(InputError, match=r"line 2: name: .* not text in UTF-8"):
        read("name,duration\né,5\n".encode("cp1252"))


def test_a_workbook_gives_what_its_csv_does(read):
    rows = [
        ["Leases"],
        ["name", "arrival", "duration", "cpu", "preemptible", "project"],
        [7, datetime(2031, 1, 6, 8), time(1, 30), 1.5, False, "red"],
        [],
        ["b", datetime(2031, 1, 6, 9), timedelta(hours=26), 2.0, True],
    ]
    text = "name,arrival,duration,cpu,preemptible,project\n7,0,5400,1.5,no,red\nb,3600,26h,2,yes,\n"
    assert read(text) == read(workbook(Notes=[["March"]], Leases=rows), "w.xlsx")
    assert "the sheet 'Leases' is read, and not 'Notes'" in read.warnings
    two = workbook(March=rows, April=rows[:3])
    with pytest.raises(InputError, match="name one with --sheet"):
        read(two, "w.xlsx")
    assert column(read(two, "w.xlsx", sheet="april"), "name") == ["7"]
    with pytest.raises(InputError, match="line 2: start: its formula has no value"):
        read(workbook(A=[["duration", "start"], [5, "=A2+1"]]), "w.xlsx")


def test_a_workbook_that_unpacks_to_too_much_is_refused(read, monkeypatch):
    monkeypatch.setattr("haizead.workloads.table.LARGEST_UNPACKED_MIB", 1)
    content = with_first_sheet_edited(workbook(A=[["duration"], [5]]), b"<sheetData>", b"<sheetData>" + b" " * 2**20)
    with pytest.raises(InputError, match=r"w\.xlsx: a workbook unpacks to at most 1 MiB"):
        read(content, "w.xlsx")


def test_columns_are_chosen_and_shown(tmp_path, capsys):
    (path := tmp_path / "w.csv").write_text("Titel;Dauer (min);duration;Memory (GB)\na;2,5;7;4\n")
    assert main(["convert", str(path), "--column", "name=titel", "--column", "duration=2"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) == {
        "name": "a",
        "arrival": 0,
        "vms": 1,
        "duration": 150,
        "resources": {"cpu": 1, "memory": 4096},
    }
    assert f"Columns taken from {path}: 'Titel' as name, 'Dauer (min)' as duration, 'Memory (GB)' as memory." in err


def test_a_choice_in_a_log_goes_before_a_known_column(read):
    log = "JobID,Submit,Elapsed,Used,NNodes,Timelimit\n1,0,50,20,1,60\n"
    assert column(read(log, column={"runtime": "Used"}), "runtime") == [20]
    assert column(read(log, column={"timelimit": ""}), "duration") == [50]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"duration": "Lang"}, "there is no column 'Lang' for the duration; there are 'name'"),
        ({"duraton": "vms"}, "did you mean 'duration'"),
        ({"duration": "vms", "runtime": "vms"}, "chosen for two fields"),
        ({"duration": "Length (ms)"}, "is in ms"),
    ],
)
def test_a_bad_choice_is_named(read, choices, message):
    with pytest.raises(InputError, match=message):
        read("name,vms,Length (ms)\na,1,5\n", column=choices)


@pytest.mark.parametrize(
    "content",
    [
        f"JobID|Submit|Elapsed|NNodes|SubmitLine\n{JOB(1)}|sbatch --wrap a\nb | c\n\n# d\n{JOB(2)}|x\ny\n",
        "JobID|Comment|Submit|Elapsed|NNodes\n" + JOB("1|a\nb") + "\n" + JOB("2|c") + "\n",
    ],
)
def test_a_line_break_in_a_cell_of_sacct(read, content):
    assert column(read(content, "w.sacct"), "runtime") == [1200, 1200]
    assert "line 3" in read.warnings


@pytest.mark.parametrize(
    "content",
    [
        f"JobID|Submit|Elapsed|NNodes|SubmitLine\n{JOB(1)}|a\n2|2031-01",
        "Submit|JobID|Elapsed|NNodes|SubmitLine\n0|1|5|1|a\nb\n",
    ],
)
def test_a_short_line_that_may_be_a_job_is_refused_with_both_causes(read, content):
    with pytest.raises(InputError, match=r"line 3: .* cut short, or has a cell a line break"):
        read(content, "w.sacct")


def test_an_older_header_of_batsim(read):
    table = "{},submission_time,requested_number_of_{},requested_time,execution_time\n7,3,4,100,50\n".format
    assert read(table("jobID", "processors")) == read(table("job_id", "resources"))
    assert column(read(table("jobID", "processors")), "vms") == [4]


def test_any_name_comes_back_from_csv(tmp_path, read):
    words = ["#42", "# a", "#REF!", "```", "'#a", "'=a", "-", "n/a", "none", "NaN", "unknown", "Total", "name"]
    entries = read(
        "".join(json.dumps({"name": word, "project": word, "duration": 5}) + "\n" for word in words), "w.jsonl"
    )
    assert main(["convert", str(tmp_path / "w.jsonl"), "--out", str(tmp_path / "out.csv")]) == 0
    assert read((tmp_path / "out.csv").read_text()) == entries


def test_a_whole_row_that_begins_like_a_comment_is_never_lost_in_silence(read):
    assert column(read("name,duration\n#42,5\n#old,6\n# a remark\n"), "name") == ["#42"]
    assert "line 3: left out, as a comment" in read.warnings


@pytest.mark.parametrize("separator", ["\t", ", ", " ,", " | ", "; "])
def test_a_heading_of_two_known_words_is_one_column(read, separator):
    rows = ["job id", "submit", "run time", "nodes"], ["7", "2031-01-06 08:05:00", "50", "2"]
    log = "".join(separator.join(row) + "\n" for row in rows)
    assert read(log, format="sacct") == [{"name": "7", "arrival": 0, "vms": 2, "duration": 50, "runtime": 50}]


@pytest.mark.parametrize(("ids", "names"), [(("7.pbs1", "8.pbs1"), ["7.pbs1", "8.pbs1"]), (("7.0", "8.0"), ["7", "8"])])
def test_a_job_whose_id_has_a_point_is_no_step(read, ids, names):
    jobs = "".join(f"{JOB(each)}|01:00:00\n" for each in ids)
    log = f"JobID|Submit|Elapsed|NNodes|Timelimit\n{JOB('9.0')}|\n{jobs}{JOB('6.batch')}|01:00:00\n"
    assert column(read(log, "w.sacct"), "name") == names


def test_an_id_that_ends_in_a_servers_name_is_a_jobs_with_no_limit_too(read):
    log = f"JobID|Submit|Elapsed|NNodes\n{JOB('7.pbs1')}\n{JOB('9.0')}\n{JOB('8.pbs1')}\n"
    assert column(read(log, "w.sacct"), "name") == ["7.pbs1", "8.pbs1"]


@pytest.mark.parametrize("heading", ["memory_mb", "Memory in MiB", "memory (MB)"])
def test_memory_may_be_headed_with_its_own_unit(read, heading):
    assert read(f"duration,{heading}\n5,512\n")[0]["resources"]["memory"] == 512


def test_a_user_may_be_called_nan(read):
    log = f"JobID|Submit|Elapsed|NNodes|User\n{JOB(1)}|nan\n{JOB(2)}|-1\n"
    assert column(read(log, "w.sacct", projects="users"), "project") == ["nan", None]


def test_a_default_in_place_of_a_cell_gets_a_warning(read):
    read("name,duration,cpu\na,5,2\nb,5,\nc,5,n/a\n")
    assert read.warnings.endswith("line 3 and 1 more: no cpu is given, so each VM has 1 core")


def test_a_comma_before_three_digits(read):
    with pytest.raises(InputError, match="cpu: '1,500' may have a decimal mark"):
        read('duration,cpu\n5,"1,500"\n')
    with pytest.raises(InputError, match=r"memory: '4\.000' may have a decimal mark"):
        read("duration;memory\n5;4.000\n")
    with pytest.raises(InputError, match=r"line 3: duration: '5\.400' may have a decimal mark"):
        read(workbook(A=[["duration", "cpu"], [5.432, 1], ["5.400", 1]]), "w.xlsx")
    assert column(read('duration,cpu\n"1,500",1\n'), "duration") == [1500]
    assert "1,500 is 1500" in read.warnings


@pytest.mark.parametrize("limit", ['"Infinity"', "Infinity", '{"set": true, "number": "Infinity"}'])
def test_a_job_of_sacct_json_with_an_infinite_limit(read, limit):
    text = json.dumps([SLURM_JOB]).replace('"elapsed"', f'"limit": {limit}, "elapsed"')
    assert column(read(text, "w.json"), "duration") == [70]


def test_whole_numbers_of_sacct_json_in_other_spellings(read):
    assert read(json.dumps([SLURM_JOB | {"job_id": 1.0, "allocation_nodes": "1"}]), "w.json") == read(
        json.dumps([SLURM_JOB]), "w.json"
    )


@pytest.mark.parametrize(("text", "cause"), [("a:\n\tb: 1\n", "not tabs"), ("a:\u00a01\nb: 2\n", "no-break space")])
def test_a_blank_that_yaml_does_not_take_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        yaml_text.parse(text.encode(), "lease.yaml")


def test_a_byte_of_latin_1_in_sacct_json(read):
    content = json.dumps([SLURM_JOB], indent=1).replace("ada", "zoë").encode("latin-1")
    assert column(read(content, "w.json"), "name") == ["1"]
    with pytest.raises(InputError, match="line 2: not text in UTF-8"):
        read(content, "w.json", projects="users")


def test_gpus_are_not_dropped_in_silence(read):
    with_gpus = SLURM_JOB | {"tres": {"allocated": [{"type": "gres", "name": "gpu:a100", "count": 2}]}}
    read(json.dumps([SLURM_JOB, with_gpus]), "w.json")
    assert "1 of the jobs had GPUs" in read.warnings
    read(f"JobID|Submit|Elapsed|NNodes|AllocTRES\n{JOB(1)}|cpu=4,gres/gpu=1\n{JOB(2)}|cpu=4,gres/gpu=0\n", "w.sacct")
    assert "1 of the jobs had GPUs" in read.warnings


def test_a_table_from_a_pipe_has_all_its_rows():
    out, into = os.pipe()
    os.write(into, b"name,duration\na,5\nb,6\n")
    os.close(into)
    with os.fdopen(out):
        assert len(read_workloads([ROOT / f"/dev/fd/{out}"], Options(format="csv")).arrivals) == 2


@pytest.mark.parametrize(("name", "loaded"), [("week.swf", []), ("requests.csv", ["webencodings"])])
def test_a_library_is_loaded_only_for_a_file_that_needs_it(name, loaded):
    program = (
        "import sys; from haizead.cli.main import main; main(sys.argv[1:]);"
        "print([each for each in ('openpyxl', 'webencodings') if each in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "simulate", "--hosts", "32", ROOT / "etc/workloads" / name],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines()[-1] == str(loaded)
