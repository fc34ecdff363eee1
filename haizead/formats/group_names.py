"""The names of a request's groups, which become the host names of its VMs."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, taking
from haizead.model.request import UNNAMED, Request, stem_of

LONGEST_NAME = 40  # a host name has at most 63 characters, with its number


class _Names(NamedTuple):
    """A stem that does not end in a digit, with each of the numbers. Number 0 stands for the stem alone."""

    group: int
    stem: str
    first: int
    last: int


@taking("string", maxLength=LONGEST_NAME)
def group_name(value: object) -> str:
    is_short_text = isinstance(value, str) and len(value) <= LONGEST_NAME
    if not is_short_text or not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*(?<!-)", name := str(value)):
        raise ValueError(
            f"must be at most {LONGEST_NAME} letters, digits and hyphens, with a letter first and no hyphen last, "
            f"not {quoted(value)}"
        )
    if name.lower() == "localhost":
        raise ValueError("cannot be localhost, which is every VM's name for itself")
    return name.lower()


def require_distinct_hostnames(request: Request) -> None:
    for one, other in combinations(_names(request), 2):
        if one.stem == other.stem and (number := max(one.first, other.first)) <= min(one.last, other.last):
            named, rival = (other, one) if request.setup_of(other.group).name else (one, other)
            raise InputError(
                f"groups[{named.group}].name: one of its VMs would have the host name {one.stem}{number or ''}, "
                f"and so would one of groups[{rival.group}]"
            )


def _names(request: Request) -> Iterator[_Names]:
    """`Request.hostnames` as ranges."""
    first = 1
    for group, (vms, _) in enumerate(request.groups):
        if not (name := request.setup_of(group).name):
            yield _Names(group, UNNAMED, first, first + vms - 1)
        elif vms > 1:
            yield _Names(group, stem_of(name), 1, vms)
        elif numbered := re.fullmatch(r"(.*\D)([1-9]\d*)", name):
            yield _Names(group, numbered[1], int(numbered[2]), int(numbered[2]))
        else:
            yield _Names(group, name, 0, 0)
        first += vms
