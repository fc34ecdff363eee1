"""What is asked of a domain that is running: its address, its SSH port, its console and its clock."""

import re
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from xml.etree.ElementTree import Element, fromstring, tostring

import libvirt
import libvirt_qemu

from haizead.drivers.addresses import SSH_ADDRESS, WAY_IN
from haizead.drivers.host_driver import HostError
from haizead.drivers.libvirt import agent, interfaces

LINK_DOWN_S = 1.5  # Linux looks at its links once a second
CONSOLE_POLL_MS = 30
CONSOLE_CHUNK = 65536
_WOULD_BLOCK = -2


def address(domain: Any) -> str | None:
    """From the host's DHCP server, from the guest's agent, whose word is checked, or from the host's ARP table."""
    for look in _leased_addresses, _addresses_by_its_agent, _addresses_heard:
        with suppress(libvirt.libvirtError, ValueError, LookupError, TypeError, AttributeError):
            found = map(ip_address, look(domain))
            if usable := [each for each in found if not (each.is_loopback or each.is_link_local)]:
                return str(min(usable, key=lambda each: each.version)).partition("%")[0]
    return None


def _leased_addresses(domain: Any) -> list[str]:
    return _addresses_from(domain, libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE)


def _addresses_heard(domain: Any) -> list[str]:
    return _addresses_from(domain, libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP)


def _addresses_from(domain: Any, source: int) -> list[str]:
    return [each["addr"] for nic in domain.interfaceAddresses(source).values() for each in nic["addrs"] or ()]


def _addresses_by_its_agent(domain: Any) -> list[str]:
    nics = agent.ask(domain, "guest-network-get-interfaces") or ()
    return [each["ip-address"] for nic in nics for each in nic.get("ip-addresses", ())]


def ssh_port(domain: Any) -> int | None:
    """On its host's loopback address. It is QEMU's word, and never the guest's."""
    if not interfaces.has_way_in(fromstring(domain.XMLDesc())):
        return None
    table = libvirt_qemu.qemuMonitorCommand(domain, "info usernet", libvirt_qemu.VIR_DOMAIN_QEMU_MONITOR_COMMAND_HMP)
    if not (found := re.search(rf"TCP\[HOST_FORWARD\] +\d+ +127\.0\.0\.1 +(\d+) +{SSH_ADDRESS} ", table)):
        raise HostError(f"QEMU forwards no port to {WAY_IN}")
    return int(found[1])


def set_clock(domain: Any) -> None:
    """Does nothing for a guest that has no agent."""
    agent.ask(domain, "guest-set-time", time=time.time_ns())


def renew_addresses(domain: Any) -> None:
    """Pulls the template's cables for a moment, so that the guest asks for DHCP leases that may have run out."""
    cables = interfaces.template_cables(fromstring(domain.XMLDesc()))

    def set_links(state: str) -> None:
        for cable in cables:
            cable[:] = [*(part for part in cable if part.tag != "link"), Element("link", state=state)]
            domain.updateDeviceFlags(tostring(cable, "unicode"), libvirt.VIR_DOMAIN_AFFECT_LIVE)

    try:
        set_links("down")
        if cables:
            time.sleep(LINK_DOWN_S)
    finally:
        set_links("up")


def connect_console(connection: Any, vm: str) -> socket.socket:
    """Takes the connection over, and the console from anyone who has it."""
    stream = connection.newStream(libvirt.VIR_STREAM_NONBLOCK)
    connection.lookupByName(vm).openConsole(None, stream, libvirt.VIR_DOMAIN_CONSOLE_FORCE)
    near, far = socket.socketpair()
    threading.Thread(target=_relay, args=(stream, far, connection.close), name=vm, daemon=True).start()
    return near


def _relay(stream: Any, far: socket.socket, close: Callable[[], object]) -> None:
    """libvirt reads ahead without limit, so what the reader has no room for is dropped, as on a serial line."""
    typing = select.poll()
    typing.register(far, select.POLLIN)
    with far, suppress(libvirt.libvirtError, OSError):
        while (output := stream.recv(CONSOLE_CHUNK)) != b"":
            if output != _WOULD_BLOCK:
                with suppress(BlockingIOError):
                    far.send(output, socket.MSG_DONTWAIT)
            wait_ms = CONSOLE_POLL_MS if output == _WOULD_BLOCK else 0
            if typing.poll(wait_ms):
                if not (typed := far.recv(CONSOLE_CHUNK)):
                    break
                stream.send(typed)
    with suppress(libvirt.libvirtError):
        stream.abort()
    with suppress(libvirt.libvirtError):
        close()
