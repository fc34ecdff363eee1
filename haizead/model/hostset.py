"""Sets of hosts, as bit masks over the hosts' positions in the site.

Other modules combine sets with `&`, `|`, `^` and `~`, and leave everything that depends on the layout to this one.
"""

from collections.abc import Iterator
from typing import TypeAlias

HostSet: TypeAlias = int

NO_HOSTS: HostSet = 0
EVERY_HOST: HostSet = -1
size = int.bit_count

# Every operation copies a whole set, so one of more bits than this is gone through in other ways.
_LONG = 4096
_IS_SET = bytes([0, *[1] * 255])
_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]


def span(first: int, stop: int) -> HostSet:
    return ((1 << (stop - first)) - 1) << first


def spans(hosts: HostSet) -> Iterator[tuple[int, int]]:
    """Yields each run of consecutive positions as (first, stop)."""
    if hosts.bit_length() > _LONG:
        edges = _set_bits(hosts ^ hosts << 1)
        yield from zip(edges, edges, strict=True)
        return
    while hosts:
        lowest_bit = hosts & -hosts
        carried = hosts + lowest_bit
        yield lowest_bit.bit_length() - 1, (carried & -carried).bit_length() - 1
        hosts &= carried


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


def _set_bits(number: int) -> Iterator[int]:
    octets = number.to_bytes(number.bit_length() // 8 + 1, "little")
    marks, place = octets.translate(_IS_SET), -1
    while (place := marks.find(1, place + 1)) >= 0:
        yield from (8 * place + bit for bit in _BITS[octets[place]])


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
