"""A proxy that signs users in, and how it proves that a request is its own."""

import hmac
import pwd
from collections.abc import Sequence

from haizea.common.faults import Fault, FaultCode
from haizead.config.configuration import Config
from haizead.config.sections import Proxy
from haizead.formats.errors import InputError
from haizead.formats.secret_files import read_secret

SECRET_HEADER = "X-Haizea-Proxy-Secret"
SHORTEST_SECRET = 16

Headers = Sequence[tuple[bytes, bytes]]


class TrustedProxy:
    def __init__(self, proxy: Proxy) -> None:
        self._header = proxy.header
        self._secret = read_secret(proxy.secret_file, "daemon.proxy.secret_file").encode() if proxy.secret_file else b""
        if proxy.secret_file and len(self._secret) < SHORTEST_SECRET:
            raise InputError(f"daemon.proxy.secret_file: the secret must have at least {SHORTEST_SECRET} characters")
        try:
            self._uid = pwd.getpwnam(proxy.user).pw_uid if proxy.user else None
        except (KeyError, ValueError):
            raise InputError(f"daemon.proxy.user: this machine has no user {proxy.user}") from None

    def user_in(self, headers: Headers, uid: int | None) -> str | None:
        """Whom it vouches for. What has no proof, or no name, gives None."""
        has_secret = any(hmac.compare_digest(each, self._secret) for each in _values(headers, SECRET_HEADER) if each)
        if not has_secret and (uid is None or uid != self._uid):
            return None
        if len(names := _values(headers, self._header)) > 1:
            raise Fault(FaultCode.NOT_AUTHENTICATED, f"the proxy must replace the header {self._header}, not add one")
        return names[0].decode(errors="replace") or None if names else None

    def may_have_sent(self, headers: Headers, uid: int | None) -> bool:
        """Then the Unix user on the socket is the proxy's, and says nothing of who is behind it."""
        is_its_user = uid is not None and uid == self._uid
        return is_its_user or bool(_values(headers, SECRET_HEADER) or _values(headers, self._header))


def proxy_of(config: Config) -> TrustedProxy | None:
    if not (proxy := config.daemon.proxy):
        return None
    if not config.users:
        raise InputError("daemon.proxy: needs users, as with none everyone is an admin")
    return TrustedProxy(proxy)


def _values(headers: Headers, name: str) -> list[bytes]:
    return [value.strip() for key, value in headers if key.lower() == name.lower().encode()]
