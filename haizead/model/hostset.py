"""Sets of hosts, as bit masks over the hosts' positions in the site.

Other modules combine sets with `&`, `|`, `^` and `~`, and leave everything that depends on the layout to this one.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from typing import TypeAlias

HostSet: TypeAlias = int

NO_HOSTS: HostSet = 0
EVERY_HOST: HostSet = -1
size = int.bit_count

# Every operation copies a whole set, so one of more bits than this is gone through in other ways.
_LONG = 4096
_IS_SET = bytes([0, *[1] * 255])
_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]


class HostSetWithEdges(int):
    """A set whose maker knew its `edges`, which take long to find in a large one."""

    edges: list[int]


def span(first: int, stop: int) -> HostSet:
    return ((1 << (stop - first)) - 1) << first


def of(positions: Iterable[int]) -> HostSet:
    octets = bytearray()
    for position in positions:
        if position >> 3 >= len(octets):
            octets.extend(bytes((position >> 3) + 1 - len(octets)))
        octets[position >> 3] |= 1 << (position & 7)
    return int.from_bytes(octets, "little")


def edges(hosts: HostSet) -> list[int]:
    """The first position of each run of consecutive ones, and the position after its last. Not to be changed."""
    if isinstance(hosts, HostSetWithEdges):
        return hosts.edges
    changes, found = hosts ^ hosts << 1, []
    if changes.bit_length() > _LONG:
        return _set_bits(changes)
    while changes:
        found.append(top := changes.bit_length() - 1)
        changes ^= 1 << top
    found.reverse()
    return found


def spans(hosts: HostSet) -> Iterator[tuple[int, int]]:
    """Each run of consecutive positions, as (first, stop)."""
    each = iter(edges(hosts))
    return zip(each, each, strict=True)


def positions(hosts: HostSet) -> Iterator[int]:
    for first, stop in spans(hosts):
        yield from range(first, stop)


def lowest(hosts: HostSet, count: int) -> HostSet:
    """The first `count` hosts of the set, or all of a smaller one."""
    if hosts.bit_length() > _LONG:
        return hosts & ((1 << _place_after(hosts, count)) - 1)
    if hosts.bit_count() <= count:
        return hosts
    rest = hosts
    while True:
        lowest_bit = rest & -rest
        beyond_run = rest & (rest + lowest_bit)
        run_length = (rest ^ beyond_run).bit_count()
        if run_length >= count:
            return hosts & ((lowest_bit << count) - 1)
        count -= run_length
        rest = beyond_run


def _set_bits(number: int) -> list[int]:
    octets = number.to_bytes(number.bit_length() // 8 + 1, "little")
    marks, place, found = octets.translate(_IS_SET), -1, []
    while (place := marks.find(1, place + 1)) >= 0:
        for bit in _BITS[octets[place]]:
            found.append(8 * place + bit)
    return found


def _place_after(hosts: HostSet, count: int) -> int:
    """A position below which are the first `count` hosts, found by halving."""
    place = 0
    while count and (half := hosts.bit_length() // 2):
        lower = hosts & ((1 << half) - 1)
        if (found := lower.bit_count()) > count:
            hosts = lower
        else:
            hosts, place, count = hosts >> half, place + half, count - found
    return place + bool(count)


def union(sets: Iterable[HostSet]) -> HostSet:
    return reduce(or_, sets, NO_HOSTS)
