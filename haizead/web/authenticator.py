"""What the server needs to find out who is calling."""

from collections.abc import Sequence
from typing import Protocol

from haizead.runtime.caller import Caller


class Authenticator(Protocol):
    @property
    def has_users(self) -> bool: ...

    @property
    def has_proxy(self) -> bool: ...

    @property
    def is_for_its_operator(self) -> bool:
        """Then it is worth finding out the Unix user of a connection on loopback."""

    def identify(
        self, token: str | None, uid: int | None, headers: Sequence[tuple[bytes, bytes]], local_uid: int | None
    ) -> Caller:
        """Raises fault 401."""
