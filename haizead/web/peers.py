"""Asks the kernel which Unix user is at the other end of a connection."""

import socket
import struct
from ipaddress import ip_address
from typing import Any

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid

# These are as in sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_QUERY = struct.Struct("=BB2xI")  # family, protocol, states
_ENDS = struct.Struct("!HH16s16s4x8s")  # the two ports, the two addresses, a cookie
_ANSWER = struct.Struct("=xB2x48x12xII")  # state, uid, inode
_ALL_STATES, _NO_COOKIE, _LISTENING = 0xFFFFFFFF, b"\xff" * 8, 10


def unix_peer(transport: Any) -> int | None:
    """None unless the connection is on a Unix socket."""
    handle = transport.getHandle()
    if not isinstance(handle, socket.socket) or handle.family != socket.AF_UNIX:
        return None
    return int(_CREDENTIALS.unpack(handle.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[1])


def loopback_peer(theirs: tuple[str, int], ours: tuple[str, int]) -> int | None:
    """Whose TCP socket connects those two addresses of this machine, or None if that cannot be told."""
    source, destination = ip_address(theirs[0]), ip_address(ours[0])
    query = _QUERY.pack(socket.AF_INET if source.version == 4 else socket.AF_INET6, socket.IPPROTO_TCP, _ALL_STATES)
    query += _ENDS.pack(theirs[1], ours[1], source.packed, destination.packed, _NO_COOKIE)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST) + query)
            reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _ANSWER.unpack_from(reply, _HEADER.size)
    # A socket that has been closed has no inode, and shows as root's. One that has gone gives a listener on its port.
    return int(uid) if inode and state != _LISTENING else None
