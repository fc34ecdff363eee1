"""Sets a former project's things aside when its name is used again, and hands back those of a project or a user."""

import logging
import sqlite3
from collections.abc import Collection, Iterable
from functools import partial

from haizea.common.faults import Fault, FaultCode
from haizead.features.images.library import ImageLibrary
from haizead.features.users.directory import UserDirectory
from haizead.formats.errors import InputError, in_one_line
from haizead.manager import Manager
from haizead.runtime.background_planning import BackgroundPlanner, Snapshot
from haizead.runtime.caller import Caller
from haizead.runtime.engine import Engine
from haizead.service.reloading import manager_on
from haizead.store import project_things
from haizead.store.accounts import Account, Accounts
from haizead.store.database import Database
from haizead.store.former import Former, FormerHolders
from haizead.store.revocations import Revocations

_DAEMON = Caller("the daemon", is_admin=True)
_SET_ASIDE = "Project %r is a new one. What the earlier one had is now that of %s; 'haizea former' can hand it back"

log = logging.getLogger(__name__)


def set_aside_at_start(database: Database, projects: Collection[str]) -> None:
    """Before anything is read from the store."""

    def work(store: sqlite3.Connection) -> None:
        Revocations(database.folder).store(store)
        for former in _still_under(projects, FormerHolders(store).all().values()):
            for _ in project_things.move_history(store, former.name, former.id):
                pass
            with store:
                _conclude(store, former, is_handed_back=False)
            log.warning(_SET_ASIDE, former.name, former.id)

    with database.explaining_damage():
        database.change(work)


class Handovers:
    """A project's things move in steps, and the last marks it as done. So one that is cut off is simply done again."""

    def __init__(self, engine: Engine, planner: BackgroundPlanner, library: ImageLibrary, users: UserDirectory) -> None:
        self._engine = engine
        self._planner = planner
        self._library = library
        self._users = users

    async def set_aside(self, projects: Collection[str]) -> None:
        """Call it before those names are put to use."""
        if not _still_under(projects, self._users.former.values()):
            return
        async with self._planner.reserved(changes=True):
            for former in _still_under(projects, self._users.former.values()):
                await self._move_project(former, _DAEMON, is_handed_back=False)
                log.warning(_SET_ASIDE, former.name, former.id)

    async def hand_back(self, former: Former, caller: Caller) -> None:
        """To whoever has the name now."""
        if former.kind == "user":
            await self._hand_back_to_user(former, caller)
            return
        async with self._planner.reserved(changes=True):
            if not (current := self._users.former.get(former.id)):
                return
            if self._users.is_gone(former.name):
                raise Fault(FaultCode.CONFLICT, f"there is no project {former.name}; put it in the configuration first")
            self._require_no_clash(current)
            try:
                await self._move_project(current, caller, is_handed_back=True)
            except InputError as error:
                raise Fault(FaultCode.CONFLICT, in_one_line(error)) from None

    async def _hand_back_to_user(self, former: Former, caller: Caller) -> None:
        """Their new things carry the earlier id again, so that a seat finds its disk."""
        users = self._users
        async with users.changing(caller):
            if former.id not in users.former:
                return
            if former.name not in users:
                raise Fault(FaultCode.CONFLICT, f"there is no user {former.name}; add them first")
            account = users.account(former.name)
            account = account._replace(ids=(former.id, *former.other_ids, *account.ids))

            def work(store: sqlite3.Connection) -> None:
                Accounts(store).put([account])
                FormerHolders(store).delete([former.id])

            await users.write(work)
            users.remember([account], handed_back=[former.id])

    def _require_no_clash(self, former: Former) -> None:
        disks, images = self._engine.manager.kept_disks.by_key.values(), self._library.own.values()
        for kind, things in ("disks", disks), ("an image", images):
            taken = {each.name for each in things if each.project == former.name}
            if both := sorted(taken.intersection(each.name for each in things if each.project == former.id)):
                trouble = f"{former.id} and {former.name} each have {kind} named {both[0]}"
                raise Fault(FaultCode.CONFLICT, f"{trouble}; remove one of the two first")

    async def _move_project(self, former: Former, caller: Caller, is_handed_back: bool) -> None:
        """The manager goes first, as it would store its leases under the old name again."""
        engine, users = self._engine, self._users
        old, new = _from_and_to(former, is_handed_back)
        await self._planner.apply(partial(_manager_after, engine.database, old, new), caller)
        await engine.saved()
        steps = await users.write(lambda store: project_things.move_history(store, old, new))
        while await users.write(lambda _: next(steps, False)):
            pass
        async with users.changing(_DAEMON):
            accounts = await users.write(partial(_conclude, former=former, is_handed_back=is_handed_back))
            self._library.move_project(old, new)
            if is_handed_back:
                users.remember(accounts, handed_back=[former.id])
            else:
                users.remember(accounts, [former._replace(is_set_aside=True)])
        if is_handed_back:  # so that its budget counts what has come back
            await self._planner.apply(partial(manager_on, engine.manager.site, engine.database), _DAEMON)


def _still_under(names: Collection[str], former: Iterable[Former]) -> list[Former]:
    return [each for each in former if each.kind == "project" and not each.is_set_aside and each.name in names]


def _from_and_to(former: Former, is_handed_back: bool) -> tuple[str, str]:
    return (former.id, former.name) if is_handed_back else (former.name, former.id)


def _conclude(store: sqlite3.Connection, former: Former, is_handed_back: bool) -> list[Account]:
    if is_handed_back:
        FormerHolders(store).delete([former.id])
    else:
        FormerHolders(store).put([former._replace(is_set_aside=True)])
    return project_things.move_the_rest(store, *_from_and_to(former, is_handed_back))


def _manager_after(database: Database, old: str, new: str, snapshot: Snapshot) -> tuple[Manager, None]:
    records = {key: project_things.in_lease_record(text, old, new) for key, text in snapshot.records.items()}
    disks = dict(snapshot.memory.kept_disks)
    disks |= {key: each._replace(project=new) for key, each in disks.items() if each.project == old}
    past_use = project_things.with_key_moved(snapshot.memory.past_use, old, new)
    memory = snapshot.memory._replace(kept_disks=disks, past_use=past_use)
    return manager_on(snapshot.site, database, snapshot._replace(records=records, memory=memory))
