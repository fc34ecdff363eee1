"""What stored JSON must look like, so that damage is named where it is read and goes no further.

Keys that are not listed pass unchecked. A key that a release may have left out ends in a question mark.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias, get_args

from haizea.common.faults import Fault, FaultCode
from haizea.common.fields import FIELDS
from haizead.formats.validation import quoted
from haizead.model.lease import Hindrance
from haizead.model.request import Kind
from haizead.model.run import Ending, Phase, StepKind
from haizead.model.states import State

Shape: TypeAlias = Callable[[Any], None]  # raises _MisfitError


class DamagedRecordError(Fault):
    """A fault, so that a caller is told which lease it is, and the daemon goes on with the others."""

    def __init__(self, what: str, trouble: str) -> None:
        super().__init__(FaultCode.INTERNAL, f"the stored {what} is damaged: {trouble}")


class _MisfitError(ValueError):
    place = ""

    def within(self, step: str) -> "_MisfitError":
        self.place = step + self.place
        return self

    def __str__(self) -> str:
        return f"{self.place.lstrip('.') or 'it'} {self.args[0]}"


def lease_record(lease_id: int, text: str) -> Any:
    with reading(f"record of lease {lease_id}"):
        _LEASE(record := json.loads(text))
        if record["id"] != lease_id:
            raise _wrong(record["id"]).within("id")
    return record


def inventory_entry(lease_id: int, text: str) -> Any:
    with reading(f"list of the VMs of lease {lease_id}"):
        _VMS(entry := json.loads(text))
    return entry


def disks_record(text: str) -> Any:
    _DISKS(record := json.loads(text))
    return record


def image_record(text: str) -> Any:
    _IMAGE(record := json.loads(text))
    return record


def account_record(text: str) -> Any:
    _ACCOUNT(record := json.loads(text))
    return record


def former_record(text: str) -> Any:
    _FORMER(record := json.loads(text))
    return record


def scope_of(text: str | None) -> tuple[str, ...] | None:
    if text is None:
        return None
    with reading("scope of a token or a key"):
        _list_of(_TEXT)(projects := json.loads(text))
    return tuple(projects)


def event_details(event_id: int, text: str) -> Any:
    with reading(f"event {event_id}"):
        if type(details := json.loads(text)) is not dict:
            raise _wrong(details)
    return details


def remembered(key: str, text: str) -> Any:
    with reading(f"value of {key}"):
        value = json.loads(text)
        if key in _REMEMBERED:
            _REMEMBERED[key](value)
    return value


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError:
        raise DamagedRecordError(what, "it is not whole JSON") from None
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise DamagedRecordError(what, str(error)) from None


def _wrong(value: object) -> _MisfitError:
    return _MisfitError(f"cannot be {quoted(value)}")


def _of_type(*types: type) -> Shape:
    def check(value: Any) -> None:
        if type(value) not in types:
            raise _wrong(value)

    return check


def _one_of(literal: object) -> Shape:
    choices = get_args(literal)

    def check(value: Any) -> None:
        if value not in choices:
            raise _wrong(value)

    return check


def _list_of(shape: Shape) -> Shape:
    def check(value: Any) -> None:
        if type(value) is not list:
            raise _wrong(value)
        for place, member in enumerate(value):
            try:
                shape(member)
            except _MisfitError as misfit:
                raise misfit.within(f"[{place}]") from None

    return check


def _row(*shapes: Shape, optional: int = 0) -> Shape:
    def check(value: Any) -> None:
        if type(value) is not list or len(value) < len(shapes) - optional:
            raise _wrong(value)
        for shape, member in zip(shapes, value, strict=False):
            shape(member)

    return check


def _map_of(shape: Shape) -> Shape:
    def check(value: Any) -> None:
        if type(value) is not dict:
            raise _wrong(value)
        for member in value.values():
            shape(member)

    return check


def _record(fields: Mapping[Shape, str]) -> Shape:
    """From each shape to the keys that have it."""
    keys = {key: shape for shape, names in fields.items() for key in names.split()}
    shapes = {key.rstrip("?"): shape for key, shape in keys.items()}
    required = {key for key in keys if not key.endswith("?")}

    def check(value: Any) -> None:
        if type(value) is not dict:
            raise _wrong(value)
        if not value.keys() >= required:
            raise _MisfitError("is missing").within(f".{min(required - value.keys())}")
        for key, member in value.items():
            try:
                if key in shapes:
                    shapes[key](member)
            except _MisfitError as misfit:
                raise misfit.within(f".{key}") from None

    return check


def _simple_fields(kind: str) -> str:
    """Of a request: the numbers, the flags, or else the texts. A record may be older than any of them."""
    kinds = {name: field.kind if field.kind in ("number", "flag") else "text" for name, field in FIELDS.items()}
    return " ".join(f"{name}?" for name in FIELDS if kinds[name] == kind)


_WHOLE, _NUMBER, _TEXT, _FLAG = _of_type(int), _of_type(int, float), _of_type(str), _of_type(bool)
_PLACEMENT = _list_of(_row(_WHOLE, _TEXT, _WHOLE, _TEXT, optional=1))
_PLACES = _list_of(_row(_WHOLE, _TEXT))
_LABEL = _of_type(str, type(None))
_RULES = _row(_list_of(_row(_TEXT, _list_of(_TEXT))), _LABEL, _LABEL, _of_type(bool, type(None)))
_SETUP = _record({_TEXT: "name? user_data? input_hosts?", _row(_TEXT, _WHOLE): "image?", _RULES: "rules?"})
_BOOKING = _record({_WHOLE: "start end", _FLAG: "pinned", _PLACEMENT: "placement"})
_STEP = _record(
    {_one_of(StepKind): "kind", _WHOLE: "start end began? ended?", _FLAG: "failed", _PLACEMENT: "placement source"}
)
_RUN = _record(
    {
        _WHOLE: "start end failures blocker? occupied? up? started? ended? vacated?",
        _FLAG: "resumes lost for_own_project?",
        _row(_WHOLE, _NUMBER): "run_up?",
        _TEXT: "network?",
        _one_of(Phase): "phase",
        _one_of(Ending): "ending",
        _BOOKING: "booking",
        _list_of(_STEP): "steps",
        _PLACES: "places?",
        _list_of(_row(_WHOLE, _TEXT, _TEXT)): "devices?",
    }
)
_REQUEST = _record(
    {
        _one_of(Kind): "kind",
        _list_of(_record({_WHOLE: "vms", _map_of(_WHOLE): "resources"})): "groups",
        _WHOLE: "duration runtime? start? deadline? end? check_in? heartbeat?",
        _TEXT: "name project user " + _simple_fields("text"),
        _FLAG: "preemptible written_as_groups " + _simple_fields("flag"),
        _NUMBER: _simple_fields("number"),
        _row(_TEXT, _WHOLE): "image?",
        _row(_TEXT, _TEXT, _list_of(_TEXT), _FLAG, optional=2): "repeat?",
        _list_of(_TEXT): "seats?",
        _list_of(_row(_TEXT, _TEXT)): "tags?",
        _list_of(_WHOLE): "disk_sizes?",
        _RULES: "rules?",
        _list_of(_SETUP): "setups?",
    }
)
_LEASE = _record(
    {
        _WHOLE: "id submitted work work_left late_by first_expected_start? earliest_start? series? warned_of? "
        "disks_left? checked_in? excused?",
        _NUMBER: "surcharge price? further_cost? peak_price? charge?",
        _list_of(_row(_WHOLE, _TEXT)): "skipped?",
        _TEXT: "reason outcome? disks_key?",
        _row(_TEXT, _WHOLE, _TEXT): "setback?",
        _one_of(State): "state",
        _one_of(Hindrance): "hindrance?",
        _REQUEST: "request original?",
        _list_of(_row(_WHOLE, _one_of(State))): "history",
        _list_of(_row(_WHOLE, _TEXT, _TEXT)): "changes?",
        _list_of(_row(_TEXT, _TEXT, _TEXT)): "receipts?",
        _list_of(_RUN): "runs later_runs",
        _PLACEMENT: "saved",
        _BOOKING: "future_booking?",
        _record({_WHOLE: "work since", _NUMBER: "done speed"}): "pace?",
    }
)
_VMS = _record({_WHOLE: "moves", _PLACES: "places"})
_DISKS = _record(
    {
        _TEXT: "key project name user",
        _list_of(_row(_WHOLE, _of_type(list, type(None)), _WHOLE)): "groups",
        _FLAG: "is_kept",
        _PLACES: "places bound_for",
        _WHOLE: "holder? relocated_by? expires?",
        _list_of(_WHOLE): "used_mib?",
        _list_of(_TEXT): "seats?",
    }
)
_IMAGE = _record({_TEXT: "serial name project user sha256", _WHOLE: "bytes added", _FLAG: "has_ssh is_published"})
_ACCOUNT = _record(
    {
        _map_of(_TEXT): "roles addresses",
        _TEXT: "email? added_by?",
        _list_of(_TEXT): "ids mail? removed_from? unconfirmed?",
        _map_of(_list_of(_TEXT)): "project_mail?",
    }
)
_FORMER = _record(
    {_TEXT: "id kind name", _WHOLE: "left_at", _list_of(_TEXT): "other_ids removed_from", _FLAG: "is_set_aside"}
)
_REMEMBERED = {
    **dict.fromkeys(("now", "next_id", "next_window", "last_round", "backed_up", "listening_since"), _WHOLE),
    "auction_opened": _of_type(int, type(None)),
    "site": _TEXT,
    "io_overbooking": _NUMBER,
    "copies": _list_of(_row(_TEXT, _WHOLE, _TEXT)),
    "drains": _list_of(_row(_TEXT, _WHOLE, _WHOLE)),
    "windows": _list_of(_row(_WHOLE, _TEXT, _WHOLE, _WHOLE, _TEXT)),
    "ledger": _map_of(_NUMBER),
    "policy_states": _map_of(_TEXT),
    "recent_bids": _list_of(_row(_WHOLE, _NUMBER, _NUMBER)),
    "past_use": _map_of(_row(_NUMBER, _NUMBER)),
    "free_networks": _list_of(_TEXT),
    "projects": _list_of(_TEXT),
    "last_parents": _map_of(_TEXT),
    "set_aside": _list_of(_row(_TEXT, _TEXT)),
}
