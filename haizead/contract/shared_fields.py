"""Fields that the methods of several features take."""

from datetime import UTC, datetime
from typing import Any

from haizead.formats import values
from haizead.formats.validation import list_of, record, taking

EARLIEST_TIME = int(datetime.min.replace(tzinfo=UTC).timestamp())
MOST_SEATS = 1000
DEFAULT_PAGE = 100
LARGEST_PAGE = 1000

SEAT_LIST = list_of(values.word, MOST_SEATS)
NAMED_IN_A_PROJECT = record({"name": values.word, "project": values.word}, required=["name"])
PAGE = {"after": values.whole_number(), "limit": values.whole_number(1)}


@taking(like=values.instant)
def moment(value: object) -> int:
    """A time in the east of the year 1 is before any that can be written in UTC."""
    return max(EARLIEST_TIME, values.instant(value))


def page_size(fields: dict[str, Any]) -> int:
    size: int = min(fields.get("limit", DEFAULT_PAGE), LARGEST_PAGE)
    return size
