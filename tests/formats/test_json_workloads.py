"""Batsim's workloads, sacct --json, and files as people save them."""

import gzip
import json

import pytest

from haizead.formats.errors import InputError
from haizead.workloads.entries import entry_of
from haizead.workloads.options import Options
from haizead.workloads.reading import read_workloads

SWF_LINE = "{} 0 0 {} 2 -1 -1 2 600 -1 {} 1 1 -1 1 -1 -1 -1\n".format


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(text.encode()))
        read.workload = workload = read_workloads([tmp_path / name], Options(**options))
        return [
            tuple(map(entry_of(each).get, ("name", "arrival", "vms", "duration", "runtime")))
            for each in workload.arrivals
        ]

    return read


def batsim(delay="delay", sequence="composed", repeat="repeat"):
    profiles = {"nap": {"type": delay, "delay": 4.1}, "naps": {"type": sequence, repeat: 10, "seq": ["nap", "nap"]}}
    jobs = [{"id": 1, "subtime": 2.9, "res": 3, "profile": "nap"}]
    jobs.append({"id": "b", "subtime": 5, "walltime": 60.5, "res": 1, "profile": "naps"})
    return {"nb_res": 6, "jobs": jobs, "profiles": profiles | {"flops": {"type": "parallel_homogeneous"}}}


@pytest.mark.parametrize(
    "spelling", [(), ("delay", "composed", "nb"), ("DelayProfile", "SequentialCompositionProfile")]
)
@pytest.mark.parametrize("name", ["w.json", "W.JSON.gz"])
def test_batsim_in_each_version(read, spelling, name):
    assert read(name, "\ufeff" + json.dumps(batsim(*spelling), sort_keys=True)) == [
        ("1", 2, 3, 5, 5),
        ("b", 5, 1, 61, 82),
    ]
    assert read.workload.hosts == 6


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"profile": "naps"', '"profile": "flops"', "line 10: the profile 'flops': only delays"),
        ('"profile": "naps"', '"profile": "x"', "line 10: there is no profile 'x'"),
        ('"nap",\n', '"naps",\n', "is part of itself"),
        ('"res": 3,', "", "line 4: res: is required"),
        ('"subtime": 5', '"subtime": NaN', "line 10: subtime"),
        ('"res": 1,', '"res": 1', "line 15: not whole JSON"),
    ],
)
def test_a_bad_batsim_file_names_its_line(read, old, new, words):
    with pytest.raises(InputError, match=words):
        read("w.json", json.dumps(batsim(), indent=1).replace(old, new, 1))


def slurm_job(number, limit, wrap):
    held = [{"type": kind, "count": count} for kind, count in (("cpu", 16), ("mem", 8192), ("energy", -2), ("node", 2))]
    times = {"submission": 1_900_000_000 + number, "elapsed": 70 * (number < 3), "limit": wrap(limit)}
    steps = [{"time": {"elapsed": 5}}]
    return {
        "job_id": number,
        "account": "red",
        "allocation_nodes": 2,
        "time": times,
        "steps": steps,
        "tres": {"allocated": held},
    }


@pytest.mark.parametrize(
    "wrap",
    [lambda n: n, lambda n: n or 2**32 - 1, lambda n: {"set": bool(n), "infinite": not n, "number": n or 0}],
    ids=["null", "largest", "wrapped"],
)
def test_sacct_json_in_each_version(read, wrap):
    jobs = [slurm_job(*each, wrap) for each in ((1, 30), (2, None), (3, 30))]
    for content in {"meta": {}, "jobs": jobs, "errors": []}, jobs:
        assert read("sacct.json", json.dumps(content)) == [("1", 0, 2, 1800, 70), ("2", 1, 2, 70, 70)]
    assert read("x.json", json.dumps(jobs), processors_per_vm=4, memory="trace", projects="groups")[0][2] == 4
    entry = entry_of(read.workload.arrivals[0])
    assert (entry["project"], entry["resources"]) == ("red", {"cpu": 4, "memory": 2048})
    with pytest.raises(InputError, match="line 1: not whole JSON"):
        read("x.json", json.dumps({"jobs": jobs})[:-2])


@pytest.mark.parametrize("name", ["w.json", "w.jsonl"])
def test_requests_in_an_array_or_in_lines(read, name):
    requests = [{"name": "a", "duration": 5}, {"duration": 6, "vms": 2}]
    assert read(name, json.dumps(requests, indent=2)) == read(name, "\n".join(map(json.dumps, requests)))
    with pytest.raises(InputError, match="line 6: vms"):
        read(name, json.dumps(requests, indent=2).replace('"vms": 2', '"vms": 0'))


@pytest.mark.parametrize("totals", ["Total,,3,11", "Total,3,3,11", ",,3,11", "SUM,3,3.0,11"])
def test_a_row_of_totals_is_left_out(read, totals):
    assert len(read("w.csv", f"name,arrival,vms,duration\na,0,1,5\ntotal,3,2,6\n{totals}\n")) == 2
    assert "line 4: left out, as a row of totals" in read.workload.warnings[0]


@pytest.mark.parametrize("text", ["name,duration\nsum,5\nb,6\ntotal,12", "name,duration\n,5\n,5\n,10"])
def test_a_lease_is_not_taken_for_totals(read, text):
    assert len(read("w.csv", text)) == 3


def test_only_sacct_spills_its_text(read):
    assert read("w.csv", "name,comment,arrival,duration,vms\na,hi,10,600,2,") == [("a", 10, 2, 600, None)]
    assert read("w.sacct", "JobID|Comment|Submit|Elapsed|NNodes\n1|hi|5|00:10|2|") == [("1", 5, 2, 10, 10)]
    with pytest.raises(InputError, match="6 cells under 5"):
        read("w.csv", "name,arrival,duration,vms,comment\na,10,1,200,2,hi")


def test_a_separator_in_a_cell(read):
    row = "102|2031-01-06T08:05:00|fast|big|00:20:00|01:00:00|1|{}\n".format
    header = "JobID|Submit|Constraints|Elapsed|Timelimit|NNodes|{}\n".format
    assert read("w.sacct", header("NCPUS") + row(1)) == [("102", 0, 1, 3600, 1200)]
    with pytest.raises(InputError, match=r"line 2: 8 cells .* --delimiter"):
        read("w.sacct", header("JobName") + row("x"))


def test_a_cut_id_does_not_make_a_job_of_a_step(read):
    rows = [("41234567_10", "01:00:00"), *[("41234567_10+", "")] * 2, ("41234567_10+", "UNLIMITED")]
    text = "".join(f"{job}|2031-01-06T08:05:00|00:20:00|1|{limit}\n" for job, limit in rows)
    assert [each[3] for each in read("w.sacct", f"JobID|Submit|Elapsed|NNodes|Timelimit\n{text}")] == [3600, 1200]
    with pytest.raises(InputError, match=r"line 3: the id 41234567_10\+ is cut"):
        read("w.sacct", f"JobID|Submit|Elapsed|NNodes|Other\n{text}")


def test_unix_times_count_from_the_first(read):
    text = "JobID|Submit|Elapsed|NNodes\n1|1925452800|00:10|1\n2|1925452860|00:10|1\n"
    assert [each[1] for each in read("w.sacct", text)] == [0, 60]


def test_a_job_in_parts_is_one_lease(read):
    parts = SWF_LINE(1, 100, 2) + SWF_LINE(1, 200, 3)
    assert read("w.swf", SWF_LINE(1, 300, 1) + parts) == read("w.swf", parts) == [("1", 0, 2, 600, 300)]
