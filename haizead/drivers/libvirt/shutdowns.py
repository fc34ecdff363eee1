"""Tells a guest that powered itself off from a QEMU that was told to quit. Only libvirt's events say which it was."""

import threading
from typing import Any

import libvirt

from haizead.drivers.libvirt.libvirtd import Libvirtd

EVENT_DELAY_S = 2  # at most; it comes on another connection than the domain's state


class Shutdowns:
    def __init__(self, libvirtd: Libvirtd) -> None:
        self._libvirtd = libvirtd
        self._connection: Any = None
        self._connecting = threading.Lock()
        self._news = threading.Condition()
        self._by_host: dict[str, bool | None] = {}  # None while the VM is known to run

    def listen(self) -> None:
        with self._connecting:
            if not self._connection or not self._connection.isAlive():
                connection = self._libvirtd.open()
                connection.domainEventRegisterAny(None, libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE, self._hear, None)
                self._connection = connection
                self._by_host = {vm: by_host for vm, by_host in self._by_host.items() if by_host is not None}

    def note_running(self, vm: str) -> None:
        self._by_host.setdefault(vm, None)

    def was_killed(self, vm: str) -> bool:
        """For a domain that libvirt calls shut down. False if that happened while nobody was listening."""
        with self._news:
            self._news.wait_for(lambda: self._by_host.get(vm, False) is not None, EVENT_DELAY_S)
            return bool(self._by_host.get(vm))

    def _hear(self, _connection: Any, domain: Any, event: int, detail: int, _opaque: None) -> None:
        with self._news:
            if event == libvirt.VIR_DOMAIN_EVENT_STARTED:
                self._by_host[domain.name()] = None
            elif event == libvirt.VIR_DOMAIN_EVENT_SHUTDOWN:
                self._by_host[domain.name()] = detail == libvirt.VIR_DOMAIN_EVENT_SHUTDOWN_HOST
            elif event == libvirt.VIR_DOMAIN_EVENT_UNDEFINED:
                self._by_host.pop(domain.name(), None)
            self._news.notify_all()
