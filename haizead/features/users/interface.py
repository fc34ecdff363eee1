"""What other features may know of users."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from haizead.contract.replies import View
from haizead.feature import Interface
from haizead.runtime.caller import Caller

FEED_PATH = "/feed.ics"  # the one address that a feed's token opens


class Users(Protocol):
    def spelling_of(self, name: str) -> str:
        """Names that differ only in case are one user's."""

    def ids_of(self, name: str) -> tuple[str, ...]:
        """All that the things of its present holder may carry."""

    def ids_in(self, project: str, names: Iterable[str], field: str) -> tuple[str, ...]:
        """Raises InputError about that field unless each is in the project. A site with no users takes any name."""

    def has_left_the_site(self, user_id: str) -> bool: ...

    def was_removed(self, user_id: str, project: str) -> bool: ...

    def caller_by_id(self, user_id: str) -> Caller | None: ...

    def caller_with(self, secret: str, for_feed: bool = False) -> Caller | None: ...

    def email_of(self, name: str, projects: Collection[str]) -> str | None: ...

    def mail_topics_of(self, name: str, project: str | None = None) -> tuple[str, ...]: ...


class HolderOfThings(Protocol):
    """Has projects' things in memory. What is only in a table with a column `project` needs none."""

    kind: str  # for a message, as in "an image"

    def names_in(self, project: str) -> set[str]: ...

    def move_project(self, old: str, new: str) -> None:
        """As the store has done."""


@dataclass
class UserHooks:
    """Other features add to these lists."""

    # Each is given the user's name and who removed them, and returns what to add to the reply.
    after_removal: list[Callable[[str, Caller], Awaitable[View]]] = field(default_factory=list)
    holders: list[HolderOfThings] = field(default_factory=list)


USERS = Interface[Users]("users")
USER_HOOKS = Interface[UserHooks]("hooks on users")
