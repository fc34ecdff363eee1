"""Text that is far too long, or that stands for far too much, is refused before any work is done on it."""

import tracemalloc

import pytest

from haizead.formats import validation
from haizead.formats.errors import InputError
from haizead.model.hostnames import expand
from haizead.workloads.annotations import annotate
from haizead.workloads.cells import CellParser
from haizead.workloads.options import Options
from haizead.workloads.workload import Workload
from tests.support.scenarios import ask, config_of, identical_hosts

HOST_LISTS = {
    "spaces": ("a" + " " * 100_000 + "b", "at most 65,536 characters"),
    "fewer spaces": ("a" + " " * 60_000 + "b", "not a host list"),
    "long names": ("a" * 4000 + "[1-1000000]", "at most 255 characters"),
    "long by numbers": ("[1]" * 20_000, "at most 255 characters"),
    "a million": ("node[1-1000000]", "at most 1,000 hosts"),
    "a product": ("r[1-1000]n[1-1000]", "at most 1,000 hosts"),
    "a sum": ("a[1-600],b[1-400],c", "at most 1,000 hosts"),
    "plain names": ("a," * 30_000 + "a", "at most 1,000 hosts"),
}


@pytest.mark.parametrize(("hosts", "message"), HOST_LISTS.values(), ids=HOST_LISTS)
def test_a_request_with_too_much_in_its_host_list_is_refused_unexpanded(hosts, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"input_hosts: .*{message}") as refusal:
            ask(duration=60, input_hosts=hosts)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()
    assert len(str(refusal.value)) < 200


def test_host_lists_at_the_limits_are_taken():
    for hosts in ("a[1-600] , b[1-399],c", "a" * 251 + "[1-1000]"):
        assert len(expand(ask(duration=60, input_hosts=hosts).input_hosts)) == 1000


def test_a_stored_host_list_is_read_however_it_is_spaced():
    assert expand(f"a{' ' * 500_000},{' ' * 500_000}b[1 , 2]") == ["a", "b1", "b2"]


@pytest.mark.parametrize(
    ("names", "message"),
    [("a" * 4000 + "[1-1000000]", "255 characters"), ("a[1-1000000],b", "1,000,000 hosts")],
    ids=len,
)
def test_a_sites_host_lists_have_limits_too(names, message):
    with pytest.raises(InputError, match=rf"site.hosts\[0\].names: .*{message}"):
        config_of([identical_hosts(1)[0] | {"names": names}])


def test_an_image_has_a_largest_size(tmp_path):
    assert ask(duration=60, image={"id": "large", "size": "4TiB"}).image.size_mib == 4 * 2**20
    with pytest.raises(InputError, match=r"image\.size: must be at most 4TiB, not '1000000TiB'"):
        ask(duration=60, image={"id": "vast", "size": "1000000TiB"})
    (images := tmp_path / "images").write_text("vast 1000000TiB\n")
    with pytest.raises(InputError, match="line 1: the size: must be at most 4TiB"):
        annotate(Workload(), Options(images=images))


def test_a_duration_or_a_date_is_short(tmp_path):
    with pytest.raises(InputError, match="duration: must be at most 255 characters"):
        ask(duration="1s" * 500_000)
    with pytest.raises(ValueError, match="at most 255 characters"):
        CellParser(tmp_path, ",").moment("a" * 20_000)


def test_only_so_many_unknown_fields_are_looked_into(monkeypatch):
    looked_up = []
    monkeypatch.setattr(validation, "suggestion", lambda word, _: looked_up.append(word))
    with pytest.raises(InputError, match="field0: unknown name"):
        ask(duration=60, **{f"field{number}": 1 for number in range(30_000)})
    assert len(looked_up) == validation.MOST_PROBLEMS
