"""Which leases a list is to have."""

from collections.abc import Iterable
from typing import NamedTuple

from haizead.model.identities import name_of
from haizead.model.lease import Lease
from haizead.model.risk import is_at_risk
from haizead.model.states import FINAL
from haizead.store.audience import Audience


class LeaseFilter(NamedTuple):
    state: str | None = None  # the unfinished leases, those in a state, the "finished", or "all"
    audience: Audience | None = None
    series: int | None = None
    project: str | None = None
    user: str | None = None  # whoever has had that name
    name: str | None = None
    tags: tuple[tuple[str, str], ...] | None = None  # it has all of them
    search: str | None = None
    at_risk: bool | None = None  # which the store cannot tell
    newest_first: bool | None = None

    def matches(self, lease: Lease) -> bool:
        request = lease.request
        pairs = zip(self[2:6], (lease.series, request.project, name_of(request.user), request.name), strict=True)
        return (
            self.state in ("all", lease.state, "finished" if lease.state in FINAL else None)
            and (not self.at_risk or is_at_risk(lease))
            and (self.search is None or has(lease.id, self.search, request.name, request.user, request.project))
            and (self.audience is None or self.audience.sees(lease))
            and all(wanted in (None, value) for wanted, value in pairs)
            and set(self.tags or ()) <= set(request.tags or ())
        )

    def clauses(self) -> tuple[str, list[object]]:
        """The same in SQL, to follow `FROM leases`, with its values."""
        found: list[tuple[str, Iterable[object]]] = []
        if self.state is None:
            found.append((f"NOT settled AND state NOT IN ({', '.join('?' * len(FINAL))})", FINAL))
        elif self.state == "finished":  # the + keeps it from sorting all that the index of states gives
            found.append((f"+state IN ({', '.join('?' * len(FINAL))})", FINAL))
        elif self.state != "all":
            found.append(("state = ?", [self.state]))
        if self.audience is not None:
            found.append(self.audience.condition("id"))
        if self.search is not None:
            found.append(("has(id, ?, name, caller, project)", [self.search]))
        pairs = ("series", self.series), ("project", self.project), ("name", self.name)
        found += [(f"{column} = ?", [value]) for column, value in pairs if value is not None]
        if self.user is not None:
            found.append((_BY_USER, [self.user, f"{self.user}~", f"{self.user}~g"]))
        for number, tag in enumerate(stored_tags(self.tags)):
            is_leading = not number and self.state is not None  # in a long history, it is the quickest way in
            found.append((_BY_TAG if is_leading else _HAS_TAG, [tag]))
        index = "INDEXED BY unsettled_leases " if self.state is None else ""
        conditions = " AND ".join(condition for condition, _ in found) or "1"
        return f"{index}WHERE {conditions}", [value for _, values in found for value in values]


_BY_USER = "caller IN (SELECT ? UNION SELECT caller FROM leases WHERE caller BETWEEN ? AND ?)"  # a mark is hexadecimal
_BY_TAG = "id IN (SELECT lease FROM tags WHERE tag = ?)"
_HAS_TAG = "EXISTS (SELECT 1 FROM tags WHERE lease = id AND tag = ?)"


def has(lease_id: int, search: str, name: str | None, user_id: str, project: str) -> bool:
    """It is a function of SQL too, whose own LIKE knows the case of ASCII alone."""
    texts = name, name_of(user_id), project
    return search.lstrip("#") == str(lease_id) or any(search.casefold() in text.casefold() for text in texts if text)


def stored_tags(tags: Iterable[tuple[str, str]] | None) -> list[str]:
    return [f"{key}={value}" for key, value in tags or ()]
