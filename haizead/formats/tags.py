"""The `tags` of a lease."""

from haizead.formats import values
from haizead.formats.validation import named, quoted, taking

MOST_TAGS = 32

_TAGS = named(values.text, MOST_TAGS)


@taking(like=_TAGS)
def tags(value: object) -> tuple[tuple[str, str], ...] | None:
    """Their keys keep their case."""
    checked = _TAGS(value)
    for key in checked:
        if not 0 < len(key) <= values.LONGEST_TEXT or "=" in key:
            raise ValueError(f"a key must be 1 to {values.LONGEST_TEXT} characters with no =, not {quoted(key)}")
    return tuple(sorted(checked.items())) or None
