"""The site's users: those of the configuration, and those whom managers have added."""

import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from twisted.internet.defer import DeferredLock

from haizea import Fault, FaultCode
from haizead.config.users import User, roles_of_user
from haizead.formats.people import MAIL_TOPICS
from haizead.model.projects import Projects
from haizead.model.roles import Role
from haizead.service.caller import Caller
from haizead.service.clock import OffReactor
from haizead.store.accounts import Account, Accounts
from haizead.store.database import Database
from haizead.store.tokens import Scope, Token

T = TypeVar("T")
log = logging.getLogger(__name__)


class UserDirectory:
    """It changes within `changing`, and only once the store has the change."""

    def __init__(self, database: Database, in_store_thread: OffReactor) -> None:
        self._database = database
        self._in_store_thread = in_store_thread
        self._lock = DeferredLock()
        with database.explaining_damage():
            self._accounts = database.accounts.all()
        self._below: dict[str, set[str]] = {}
        self._callers: dict[str, dict[Scope, Caller]] = {}
        self._by_lower_case: dict[str, str] = {}
        self.configured: Mapping[str, User] = {}

    def __contains__(self, name: object) -> bool:
        account = self._accounts.get(name) if isinstance(name, str) else None
        return name in self.configured or bool(self.configured and account and account.added_by is not None)

    @property
    def count(self) -> int:
        return len(self.configured.keys() | self._accounts.keys())

    def configure(self, users: Mapping[str, User], projects: Projects) -> None:
        """Call `forget_the_removed` next."""
        self.configured, self._below, self._callers = users, {}, {}
        self._by_lower_case = {name.lower(): name for name in users}
        for name in projects.listed:
            for project in projects.lineage(name):
                self._below.setdefault(project.name, set()).add(name)

    async def forget_the_removed(self) -> None:
        """So that no token comes back to life with its name. One who is listed there is the configuration's."""
        async with self._lock:
            if not self.configured:
                return
            names, accounts = set(self.names()), map(self._accounts.get, self.configured)
            adopted = [each._replace(added_by=None) for each in accounts if each and each.added_by is not None]
            with suppress(Fault):  # the engine tells of a failing disk
                gone = await self.write(lambda store: Accounts(store).keep_only(names, adopted))
                self._remember(adopted, gone)
                for name in gone:
                    log.info("The tokens and keys of %r are deleted, as there is no such user any more", name)

    def names(self) -> list[str]:
        added = (name for name, each in self._accounts.items() if each.added_by is not None)
        return [*dict.fromkeys([*self.configured, *added])] if self.configured else []

    def spelling_of(self, name: str) -> str:
        """Names that differ only in case are one user's, unless the configuration has both."""
        return name if name in self else self._by_lower_case.get(name.lower(), name.lower())

    def account(self, name: str) -> Account:
        return (name in self and self._accounts.get(name)) or Account(name)

    def configured_roles(self, name: str) -> dict[str, Role]:
        return roles_of_user(name, self.configured[name]) if name in self.configured else {}

    def own_roles(self, name: str, account: Account | None = None) -> dict[str, Role]:
        """Without what those give in the projects below."""
        roles, added = self.configured_roles(name), (account or self.account(name)).roles
        return roles | {project: max(role, roles.get(project, role)) for project, role in added.items()}

    def email_of(self, name: str, projects: Collection[str]) -> str | None:
        """For mail about any of those projects."""
        account, user = self.account(name), self.configured.get(name)
        given = (address for own, address in account.addresses.items() if not self.reach([own]).isdisjoint(projects))
        return account.email or next(given, None) or (user and user.email)

    def mail_topics_of(self, name: str) -> tuple[str, ...]:
        return MAIL_TOPICS if (chosen := self.account(name).mail) is None else chosen

    def caller(self, name: str, scope: Scope = None) -> Caller | None:
        """With the rights that a token of that scope gives."""
        if name not in self:
            return None
        if scope not in (known := self._callers.setdefault(name, {})):
            known[scope] = self._caller(name, scope)
        return known[scope]

    def caller_with(self, secret: str, for_feed: bool = False) -> Caller | None:
        token = self._database.tokens.with_secret(secret)
        return self.caller(token.user, token.scope) if token and token.is_feed == for_feed else None

    def reach(self, projects: Iterable[str]) -> set[str]:
        """With those below them."""
        return {each for project in projects for each in self._below.get(project, (project,))}

    def covers(self, scope: Scope, other: Scope) -> bool:
        return scope is None or (other is not None and self.reach(scope).issuperset(other))

    def keys_for(self, names: Collection[str], project: str) -> dict[str, list[str]]:
        """The SSH keys with which each may get into VMs of the project."""
        found: dict[str, list[str]] = {}
        for key in self._database.accounts.keys_of(names):
            if (caller := self.caller(key.user, key.scope)) and caller.role_in(project):
                found.setdefault(key.user, []).append(key.line)
        return found

    @asynccontextmanager
    async def changing(self, caller: Caller) -> AsyncIterator[None]:
        async with self._lock:
            caller.confirm()
            yield

    async def save(self, accounts: Collection[Account], first_tokens: Collection[Token] = ()) -> dict[str, str]:
        """Returns the new users' secrets."""
        secrets = await self.write(lambda store: Accounts(store).save(accounts, first_tokens))
        self._remember(accounts)
        return secrets

    async def take_out(self, name: str, projects: Collection[str]) -> None:
        """One who was added, and is left in no project, is deleted."""
        account = self.account(name)
        roles = {key: role for key, role in account.roles.items() if key not in projects}
        addresses = {key: address for key, address in account.addresses.items() if key not in projects}
        account = account._replace(roles=roles, addresses=addresses)
        if not account.roles and name not in self.configured:
            await self.write(lambda store: Accounts(store).delete(name))
            self._remember([], [name])
            return
        left = self.reach([*self.configured_roles(name), *account.roles])

        def is_of_use(scope: Scope) -> bool:
            return scope is None or not left.isdisjoint(self.reach(scope))

        await self.write(lambda store: Accounts(store).narrow(account, is_of_use))
        self._remember([account])

    async def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await self._in_store_thread(partial(self._database.change, work))
        except OSError as error:
            raise Fault(FaultCode.CANNOT_STORE, f"the daemon cannot store changes: {error}") from None

    def _remember(self, changed: Iterable[Account], deleted: Iterable[str] = ()) -> None:
        for account in changed:
            self._accounts[account.name] = account
            self._callers.pop(account.name, None)
        for name in deleted:
            self._accounts.pop(name, None)
            self._callers.pop(name, None)

    def _caller(self, name: str, scope: Scope) -> Caller:
        own, allowed = self.own_roles(name), None if scope is None else self.reach(scope)
        roles: dict[str, Role] = {}
        for project, role in own.items():
            for each in self.reach([project]):
                if allowed is None or each in allowed:
                    roles[each] = max(role, roles.get(each, role))
        bookable = (project for project in (*own, *(scope or ())) if roles.get(project, Role.NONE) >= Role.MEMBER)
        default = next(bookable, next((project for project in own if project in roles), "default"))
        return Caller(name, scope is None and self.configured.get(name, User()).admin, roles, default, scope)
