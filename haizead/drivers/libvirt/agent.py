"""Talks to a guest's agent, which libvirt is not told of.

libvirt would shut a guest down through its agent, and nothing on the host tells that from a user's own power-off.
Without one it presses the power button, which QEMU reports.
"""

import json
import time
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring

import libvirt

from haizead.drivers.libvirt.interfaces import QEMU

NAME_IN_GUEST = "org.qemu.guest_agent.0"
NAME_ON_HOST = "org.haizea.agent"
ALIAS = "ua-haizea-agent"
TIMEOUT_S = 2
POLL_S = 0.02
LONGEST_REPLY = 65536
_WOULD_BLOCK = -2


def hide_from_libvirt(domain: Element) -> None:
    if (channel := _channel(domain, NAME_IN_GUEST)) is None:
        return
    channel[:] = [part for part in channel if part.tag not in ("target", "alias")]
    SubElement(channel, "target", type="virtio", name=NAME_ON_HOST)
    SubElement(channel, "alias", name=ALIAS)
    if (override := domain.find(f"{QEMU}override")) is None:
        override = SubElement(domain, f"{QEMU}override")
    frontend = SubElement(SubElement(override, f"{QEMU}device", alias=ALIAS), f"{QEMU}frontend")
    SubElement(frontend, f"{QEMU}property", name="name", type="string", value=NAME_IN_GUEST)


def is_known_to_libvirt(domain: Any) -> bool:
    """As it is in a VM that an earlier release booted."""
    return _channel(fromstring(domain.XMLDesc()), NAME_IN_GUEST) is not None


def ask(domain: Any, command: str, **arguments: object) -> Any:
    """None unless the agent answers. Its answer is the guest's word, and may be anything."""
    channel = _channel(fromstring(domain.XMLDesc()), NAME_ON_HOST)
    if channel is None or channel.find("target[@state='connected']") is None:
        return None
    stream, call_id = domain.connect().newStream(libvirt.VIR_STREAM_NONBLOCK), time.time_ns()
    try:
        domain.openChannel(NAME_ON_HOST, stream, libvirt.VIR_DOMAIN_CHANNEL_FORCE)
        stream.send(json.dumps({"execute": command, "arguments": arguments, "id": call_id}).encode() + b"\n")
        return _reply_to(call_id, stream)
    except (libvirt.libvirtError, ValueError, RecursionError):
        return None
    finally:
        with suppress(libvirt.libvirtError):
            stream.abort()


def _reply_to(call_id: int, stream: Any) -> Any:
    """It may first answer an earlier call that was given up on."""
    received, give_up_at = b"", time.monotonic() + TIMEOUT_S
    while len(received) < LONGEST_REPLY and time.monotonic() < give_up_at:
        if (more := stream.recv(LONGEST_REPLY)) in (_WOULD_BLOCK, b""):
            time.sleep(POLL_S)
            continue
        received += more
        for reply in map(json.loads, received.split(b"\n")[:-1]):
            if isinstance(reply, dict) and reply.get("id") == call_id:
                return reply.get("return")
    return None


def _channel(domain: Element, name: str) -> Element | None:
    return domain.find(f"devices/channel/target[@name='{name}']/..")
