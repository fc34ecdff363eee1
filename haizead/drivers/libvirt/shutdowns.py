"""Tells a guest that powered itself off from one that its host stopped. Only libvirt's events say which it was."""

import threading
import time
from dataclasses import dataclass
from typing import Any

import libvirt
import libvirt_qemu

from haizead.drivers.libvirt.libvirtd import Libvirtd
from haizead.drivers.naming import is_a_vm

EVENT_DELAY_S = 2  # at most; it comes on another connection than the domain's state
LONGEST_SHUTDOWN_S = 60  # from a press of the power button, which may have come just before we listened


@dataclass
class _Life:
    """Of one QEMU process."""

    heard_whole_from: float = 0  # a shutdown that ends after this began while we listened
    presses: int = 0  # of its power button, less our own
    is_own_power_off: bool | None = None  # until it has shut down


class Shutdowns:
    def __init__(self, libvirtd: Libvirtd) -> None:
        self._libvirtd = libvirtd
        self._connection: Any = None
        self._connecting = threading.Lock()
        self._news = threading.Condition()
        self._lives: dict[str, _Life] = {}
        self._listening_since = 0.0

    def listen(self) -> None:
        with self._connecting:
            if self._connection and self._connection.isAlive():
                return
            with self._news:
                self._lives = {vm: life for vm, life in self._lives.items() if life.is_own_power_off is not None}
            connection = self._libvirtd.open()
            self._listening_since = time.monotonic()
            libvirt_qemu.qemuMonitorEventRegister(connection, None, "POWERDOWN", self._hear_press, None, 0)
            connection.domainEventRegisterAny(None, libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE, self._hear, None)
            self._connection = connection

    def note_running(self, vm: str) -> None:
        with self._news:
            self._life_of(vm)

    def note_own_press(self, vm: str) -> None:
        with self._news:
            self._life_of(vm).presses -= 1

    def was_own_power_off(self, vm: str) -> bool:
        """For a domain that libvirt calls shut down. False if that cannot be told."""
        with self._news:
            if not (life := self._lives.get(vm)):
                return False
            self._news.wait_for(lambda: life.is_own_power_off is not None, EVENT_DELAY_S)
            return bool(life.is_own_power_off)

    def _life_of(self, vm: str) -> _Life:
        return self._lives.setdefault(vm, _Life(self._listening_since + LONGEST_SHUTDOWN_S))

    def _hear_press(self, _connection: Any, domain: Any, *_details: object) -> None:
        with self._news:
            if is_a_vm(domain.name()):
                self._life_of(domain.name()).presses += 1

    def _hear(self, _connection: Any, domain: Any, event: int, detail: int, _opaque: None) -> None:
        if not is_a_vm(domain.name()):
            return
        with self._news:
            if event == libvirt.VIR_DOMAIN_EVENT_STARTED:
                self._lives[domain.name()] = _Life()
            elif event == libvirt.VIR_DOMAIN_EVENT_SHUTDOWN:
                life = self._life_of(domain.name())
                is_unprompted = life.presses <= 0 and time.monotonic() >= life.heard_whole_from
                life.is_own_power_off = is_unprompted and detail == libvirt.VIR_DOMAIN_EVENT_SHUTDOWN_GUEST
            elif event == libvirt.VIR_DOMAIN_EVENT_UNDEFINED:
                self._lives.pop(domain.name(), None)
            self._news.notify_all()
