import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizead.model import hostset
from haizead.model.hostnames import HostNames, expand
from haizead.model.resources import Packing


@pytest.mark.parametrize(
    ("hostlist", "names"),
    [
        ("node[1-3,9]", "node1 node2 node3 node9"),
        ("n[08-10]", "n08 n09 n10"),
        ("r[1-2]n[1-2].lab, gpu", "r1n1.lab r1n2.lab r2n1.lab r2n2.lab gpu"),
    ],
)
def test_host_lists_expand(hostlist, names):
    assert expand(hostlist) == names.split()


@pytest.mark.parametrize("hostlist", ["", "node[", "node[3-1]", "a b", "n[1-99999999999]", "a[1-2000]b[1-2000]", "<x>"])
def test_bad_host_lists_are_refused(hostlist):
    with pytest.raises(ValueError, match=r"host|backwards"):
        expand(hostlist)


def test_host_lists_are_short():
    names = HostNames()
    names.add(expand("node[1-12],gpu"))
    assert names.format(names.add(["node1", "node2", "node9", "node10"])) == "node[1-2,9-10]"
    assert names.format(names.add(["node3"])) == "node3"


@given(st.lists(st.from_regex(r"[ab]?[019]{0,3}x?", fullmatch=True).filter(bool), min_size=1, unique=True), st.data())
def test_any_set_of_hosts_survives_being_written_down(all_names, data):
    names = HostNames()
    names.add(all_names)
    some = data.draw(st.lists(st.sampled_from(all_names), min_size=1, unique=True))
    assert sorted(expand(names.format(names.add(some)))) == sorted(some)


@given(st.sets(st.integers(0, 200)), st.integers(1, 30))
def test_lowest_takes_the_first_hosts(positions, count):
    hosts = sum(1 << position for position in positions)
    assert list(hostset.positions(hostset.lowest(hosts, count))) == sorted(positions)[:count]


amounts = st.tuples(st.integers(0, 7), st.integers(0, 2**40))


@given(amounts, amounts)
def test_packed_vectors_compare_like_their_parts(free, need):
    packing = Packing({"cpu": 7, "memory": 2**40})
    packed_free, packed_need = (packing.pack((("cpu", cpu), ("memory", memory))) for cpu, memory in (free, need))
    fits = ((packed_free | packing.guards) - packed_need) & packing.guards == packing.guards
    assert fits == (free[0] >= need[0] and free[1] >= need[1])


@given(st.sets(st.integers(0, 40) | st.integers(4090, 4110) | st.integers(0, 9000)), st.integers(0, 12))
def test_long_sets_are_read_like_short_ones(members, count):
    hosts = sum(1 << member for member in members)
    assert list(hostset.positions(hosts)) == sorted(members)
    assert list(hostset.positions(hostset.lowest(hosts, count))) == sorted(members)[:count]
