"""The starts of a recurring reservation, from an iCalendar rule and a time zone."""

import re
from datetime import UTC, datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, record, suggestion
from haizead.model.request import Repeat

MAX_OCCURRENCES = 1000

_NUMBERS = r"[-+]?[0-9]{1,3}(?:,[-+]?[0-9]{1,3})*"
_DAY = "(?:[-+]?[1-5])?(?:MO|TU|WE|TH|FR|SA|SU)"
_PARTS = {
    "FREQ": "DAILY|WEEKLY|MONTHLY|YEARLY",
    "INTERVAL": "[1-9][0-9]{0,2}",
    "COUNT": "[1-9][0-9]{0,8}",
    "UNTIL": "[0-9]{8}(?:T[0-9]{6}Z?)?",
    "BYDAY": f"{_DAY}(?:,{_DAY})*",
    "WKST": "MO|TU|WE|TH|FR|SA|SU",
    **dict.fromkeys(("BYMONTH", "BYMONTHDAY", "BYHOUR", "BYMINUTE"), _NUMBERS),
    "BYSETPOS": "[-+]?[1-9]",
}


def _rule(value: object) -> str:
    rule = "".join(values.word(value).upper().split()).removeprefix("RRULE:").strip(";")
    parts = [part.partition("=") for part in rule.split(";")]
    for name, _, spelled in parts:
        if name not in _PARTS:
            raise ValueError(
                f"{quoted(name)} is not a part of a rule such as FREQ=WEEKLY;COUNT=10; {suggestion(name, _PARTS)}"
            )
        if not re.fullmatch(_PARTS[name], spelled):
            choices = f"; the choices are {_PARTS[name].replace('|', ', ')}" * (name == "FREQ")
            raise ValueError(f"{name} cannot be {quoted(spelled)}{choices}")
    names = [name for name, _, _ in parts]
    if len(set(names)) < len(names) or "FREQ" not in names or ("COUNT" in names) == ("UNTIL" in names):
        raise ValueError("needs FREQ, and either COUNT or UNTIL, and no part twice")
    return rule


def _zone(value: object) -> str:
    try:
        return ZoneInfo(values.word(value).strip()).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{quoted(value)} is not a time zone such as Europe/Paris") from None


_REPEAT = record({"rule": _rule, "zone": _zone}, required=("rule", "zone"))


def check_repeat(value: object) -> Repeat:
    return Repeat(**_REPEAT(value))


def occurrences(repeat: Repeat, start: int) -> list[int]:
    """Those from `start` on that match the rule, at its time of day on the zone's clocks."""
    from dateutil.rrule import rrulestr

    zone, parts = ZoneInfo(repeat.zone), dict(part.split("=") for part in repeat.rule.split(";"))
    first = datetime.fromtimestamp(start, zone).replace(tzinfo=None)
    # dateutil looks for a rule's next match up to the year 9999. The calendar repeats every 400 years, so it is
    # asked about one that is nearer to that.
    shift = (9899 - first.year) // 400 * 400
    shifted = first.replace(year=first.year + shift)
    try:
        last = _last_second(parts.pop("UNTIL"), zone) if "UNTIL" in parts else values.LATEST_TIME
        rule = rrulestr(";".join(map("=".join, parts.items())), dtstart=shifted)
        moments = (
            each.replace(year=each.year - shift, tzinfo=zone, fold=first.fold if each.date() == shifted.date() else 0)
            for each in rule
        )
        times = takewhile(lambda time: time <= last, (int(moment.timestamp()) for moment in moments))
        starts = list(islice(times, MAX_OCCURRENCES + 1))
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(f"repeat.rule: {error}") from None
    if not 1 <= len(starts) <= MAX_OCCURRENCES:
        raise InputError(f"repeat.rule: must give 1 to {MAX_OCCURRENCES:,} occurrences from the start on")
    return starts


def _last_second(until: str, zone: ZoneInfo) -> int:
    moment = datetime.fromisoformat(until if "T" in until else f"{until}T235959")
    return int(moment.replace(tzinfo=UTC if moment.tzinfo else zone).timestamp())
