"""A class's fields are stored as they are declared, and come back as they were."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import pytest

from haizead.store.layout import Layout
from haizead.store.stored_json import DamagedRecordError, reading


class Mount(NamedTuple):
    path: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Limit:
    name: str
    most: int


class Older(NamedTuple):
    name: str
    count: int = 0


class Newer(NamedTuple):
    name: str
    count: int = 0
    price: float | None = None
    totals: Mapping[str, float] = {}
    mounts: tuple[Mount, ...] = ()
    limit: Limit | None = None


NEWER = Layout(Newer, refuse_unknown=True)


def test_a_record_that_is_older_than_a_field_gets_its_default():
    assert NEWER.decode(Layout(Older).encode(Older("a", 3))) == Newer("a", 3)


@pytest.mark.parametrize("name", ["", "\0\x1f\u2028\uffff", "é漢😀", "half \ud83d", "\udcff"])
@pytest.mark.parametrize("number", [2, 2.0, 0.1, -0.0, 5e-324, 10**40 + 1, inf, -inf, float("nan")])
def test_any_text_number_or_structure_comes_back_exactly(name, number):
    value = Newer(name, -(10**30), number, {name: number}, (Mount(name, (name,)),), Limit(name, 1))
    text = NEWER.encode(value)
    assert text.isascii()  # SQLite takes no half of a surrogate pair
    assert repr(NEWER.decode(text)) == repr(value)


@pytest.mark.parametrize(
    ("text", "trouble"),
    [
        ("{}", "name is missing"),
        ('{"name": "a", "count": true}', "count cannot be True"),
        ('{"name": "a", "limit": {"name": "b"}}', "limit.most is missing"),
        ('{"name": "a", "mounts": [["/"], ["/", [3]]]}', r"mounts\[1\]\[1\]\[0\] cannot be 3"),
        ('{"name": "a", "totals": {"b": []}}', "totals has a wrong entry"),
        ('{"name": "a", "cuont": 1}', "it has a wrong entry.*cuont"),
        ('{"name": 7, ', "it is not whole JSON"),
        ("7", "it cannot be 7"),
        pytest.param("[" * 100_000, "", id="nested without end"),
    ],
)
def test_damage_is_named_by_its_place(text, trouble):
    with pytest.raises(DamagedRecordError, match=f"the stored thing is damaged: {trouble}"), reading("thing"):
        NEWER.decode(text)


def test_a_field_that_is_always_stored_is_missed():
    layout = Layout(Older, always=["count"])
    assert layout.decode(layout.encode(Older("a"))) == Older("a")
    with pytest.raises(ValueError, match="count is missing"):
        layout.decode('{"name": "a"}')
