"""The sockets that the daemon listens on, and its certificate."""

import socket
import stat
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from haizead.formats.errors import InputError


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def require_safe(address: str, has_users: bool, has_tls: bool) -> None:
    if not is_loopback(_host_of(address)) and not (has_users and has_tls):
        raise InputError(
            f"cannot listen on {address}: without users and daemon.tls, only a loopback address is allowed"
        )


def listen(address: str) -> socket.socket:
    host = _host_of(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, int(address.rpartition(":")[2])), family=family, backlog=socket.SOMAXCONN
        )
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise OSError(f"cannot listen on {address}: {cause}; choose another with --listen") from None
    listener.setblocking(False)
    return listener


def listen_locally(path: Path) -> socket.socket:
    """Every user may connect. A socket that a killed daemon has left is replaced."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(path.lstat().st_mode) and probe.connect_ex(str(path)):
            path.unlink()
    try:
        listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    except (OSError, TypeError) as error:
        raise OSError(f"daemon.socket: cannot listen on {path}: {str(error).partition(' (while')[0]}") from None
    path.chmod(0o666)
    listener.setblocking(False)
    return listener


def tls_context(certificate: Path, key: Path) -> Any:
    from OpenSSL import SSL

    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_passwd_cb(lambda *_: b"")  # or OpenSSL would ask at the terminal
    for name, path, use in (
        ("certificate", certificate, context.use_certificate_chain_file),
        ("key", key, context.use_privatekey_file),
    ):
        try:
            path.open().close()
            use(str(path))
        except OSError as error:
            raise InputError(f"daemon.tls.{name}: {path}: {error.strerror}") from None
        except SSL.Error:
            wanted = "a certificate" if name == "certificate" else "the certificate's key, with no passphrase,"
            raise InputError(f"daemon.tls.{name}: {path} is not {wanted} in PEM") from None
    return context


class Certificate:
    """A context factory whose context can be replaced while the daemon runs."""

    def __init__(self, context: Any) -> None:
        self.context = context

    def getContext(self) -> Any:
        return self.context


def _host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")
