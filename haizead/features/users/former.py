"""The `former.*` methods, about the users and projects that have left the site."""

import logging

from haizea.common.faults import Fault, FaultCode
from haizead.contract.calls import NoFields
from haizead.features.users import shapes
from haizead.features.users.directory import UserDirectory
from haizead.features.users.handovers import Handovers
from haizead.features.users.stored.former import Former
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.method import method

IDS_NAMED = 5

log = logging.getLogger(__name__)


class FormerApi:
    def __init__(self, engine: Commands, users: UserDirectory, handovers: Handovers) -> None:
        self._engine = engine
        self._users = users
        self._handovers = handovers

    @method("former.list", "GET /former", for_admins=True)
    async def _list(self, _: NoFields, caller: Caller) -> list[shapes.Former]:
        """Returns the users and projects that have left the site, as {id, kind, name, left}, the earliest first."""
        return await self._engine.in_slices(caller, map(_view, list(self._users.former.values())))

    @method("former.hand_back", "POST /former/{id}/hand-back", for_admins=True)
    async def _hand_back(self, fields: shapes.OneFormer, caller: Caller) -> shapes.Former:
        """Gives what that former user or project had to the one that has its name now, and returns it. The name will do
        for the id, if only one has had it."""
        former = self._find(fields.id.strip())
        await self._handovers.hand_back(former, caller)
        log.info("What the %s %s had is handed back by %r", former.kind, former.id, caller.name)
        return _view(former)

    def _find(self, id_or_name: str) -> Former:
        if former := self._users.former.get(id_or_name):
            return former
        found = [each for each in self._users.former.values() if each.name == id_or_name]
        if not found:
            raise Fault(FaultCode.UNKNOWN_ID, f"there is no former user or project {quoted(id_or_name)}")
        if len(found) > 1:
            ids = " or ".join(each.id for each in found[-IDS_NAMED:])
            raise InputError(f"id: several have had the name {id_or_name}; say which, as in {ids}")
        return found[0]


def _view(former: Former) -> shapes.Former:
    return shapes.Former(id=former.id, kind=former.kind, name=former.name, left=values.iso_time(former.left_at))
