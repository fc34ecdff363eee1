"""Sets of hosts, as bit masks over the hosts' positions in the site.

Other modules combine sets with `&`, `|`, `^` and `~`, and leave everything that depends on the layout to this one.
"""

from collections.abc import Iterator
from typing import TypeAlias

HostSet: TypeAlias = int

NO_HOSTS: HostSet = 0
EVERY_HOST: HostSet = -1
size = int.bit_count


def span(first: int, stop: int) -> HostSet:
    return ((1 << (stop - first)) - 1) << first


def spans(hosts: HostSet) -> Iterator[tuple[int, int]]:
    """Yields each run of consecutive positions as (first, stop)."""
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
