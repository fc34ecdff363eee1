"""Whose leases and events a query is to find."""

import json
from collections.abc import Collection
from typing import NamedTuple

from haizead.model.lease import Lease

OWN_OR_SEATED = """
    SELECT id FROM leases WHERE caller IN (SELECT value FROM json_each(?))
    UNION ALL SELECT lease FROM seats WHERE user IN (SELECT value FROM json_each(?))
"""  # each value is a user's ids, in JSON
_AMONG = "project IN (SELECT value FROM json_each(?))"


class Audience(NamedTuple):
    projects: Collection[str]  # all of whose leases
    user_ids: Collection[str] = ()
    classes: Collection[str] = ()  # the projects in which only those that the user owns, or has a seat in

    def sees(self, lease: Lease) -> bool:
        request = lease.request
        is_theirs = any(key == request.user or key in (request.seats or ()) for key in self.user_ids)
        return request.project in self.projects or (is_theirs and request.project in self.classes)

    def condition(self, lease_column: str, for_classes: str = "1") -> tuple[str, list[object]]:
        """In SQL, with its values."""
        values: list[object] = [json.dumps(list(self.projects))]
        if not self.classes:
            return _AMONG, values
        in_a_class = f"{lease_column} IN ({OWN_OR_SEATED}) AND {_AMONG} AND {for_classes}"
        ids = json.dumps(list(self.user_ids))
        in_classes = [ids, ids, json.dumps(list(self.classes))]
        return (f"({_AMONG} OR {in_a_class})", values + in_classes) if self.projects else (in_a_class, [*in_classes])
