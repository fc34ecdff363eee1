import gzip

import pytest

from haizead.formats.errors import InputError
from haizead.workloads.reading import read_workloads


def job(number, arrival, runtime, allocated, requested, duration):
    return f"{number} {arrival} -1 {runtime} {allocated} 0.5 -1 {requested} {duration}" + " -1" * 9 + "\n"


TRACE = "; MaxNodes: 2\n; MaxProcs: 8\n" + job(7, 0, 50, 9, 2, 40) + job(8, 5, 30, 3, -1, -1) + job(9, 6, 0, 1, 1, 9)


@pytest.fixture
def read(tmp_path):
    def read(**files):
        paths = [tmp_path / name.replace("_", ".") for name in files]
        for path, content in zip(paths, files.values(), strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_workloads(paths)

    return read


def test_swf_columns(read):
    workload = read(t_swf=TRACE)
    jobs = [(time, r.name, r.groups[0].vms, r.duration, r.runtime) for time, r in workload.arrivals]
    assert jobs == [(0, "7", 2, 40, 50), (5, "8", 3, 30, 30)]
    assert (workload.hosts, workload.skipped) == (8, {"no run time": 1})


@pytest.mark.parametrize(
    "variant",
    [
        {"T_SWF_GZ": gzip.compress(TRACE.encode())},
        {"t_swf": "\ufeff" + TRACE.replace("\n", "\r\n\r\n").replace(" ", "\t")},
        {"t_swf": "Jobs of March 2027\n" + TRACE},
        {"t_swf": b"; Acknowledge: \xc5ke\n" + TRACE.replace(" 50 ", " 50.00 ").encode()},
        {"t_swf": "".join(reversed(TRACE.splitlines(keepends=True)))},
    ],
)
def test_swf_as_people_save_it(read, variant):
    assert read(**variant) == read(clean_swf=TRACE)


def test_workloads_merge_by_arrival_with_the_earlier_file_first(read):
    merged = read(a_jsonl='{"name": "x", "arrival": "5s", "duration": "1h"}\n\n', b_swf=TRACE)
    assert [request.name for _, request in merged.arrivals] == ["7", "x", "8"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t_swf": TRACE[:-20]}, r"t\.swf, line 5: a job has 18 fields and this has 12"),
        ({"t_swf_gz": gzip.compress(TRACE.encode())[:-12]}, "cut short"),
        ({"t_swf_gz": TRACE}, "Not a gzipped file"),
        ({"t_swf": job(1, 0, "x", 1, 1, 1)}, r"line 1: field 4 \(run time\) must be a number"),
        ({"t_swf": job(1, -5, 1, 1, 1, 1)}, "submit time must be from 0"),
        ({"t_swf": "id,time\n1,2\n"}, "line 1: not SWF"),
        ({"t_swf": "1" * 70_000}, "longer than the limit"),
        ({"t_txt": TRACE}, "give --format"),
        ({"t_jsonl": '{"duration": 5}\n{"durat'}, "line 2: not a whole JSON object"),
        ({"t_jsonl": '{"duration": 5, "vm": 2}'}, "line 1: vm: unknown name; did you mean 'vms'"),
        ({"t_jsonl": '{"duration": 5, "duration": 6}'}, "duration: is given twice"),
        ({"t_jsonl": '{"duration": NaN}'}, "duration: must be a number"),
        ({"t_jsonl": '{"duration": 5, "arrival": 9, "start": 8}'}, "start: 8 is in the past"),
        ({"t_jsonl": "[" * 50_000}, "nested too deeply"),
    ],
)
def test_bad_workloads_name_the_place(read, files, message):
    with pytest.raises(InputError, match=message):
        read(**files)
