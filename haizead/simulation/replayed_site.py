"""Repeats what happened to a site's hosts and disks, from the events that tell of it."""

from contextlib import suppress
from typing import Any

from haizead.formats.values import instant
from haizead.manager import DisksRefusedError, Manager
from haizead.model import hostnames
from haizead.model.booking import FOREVER
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.outage import Outage, Window
from haizead.store.events import Event


class ReplayedSite:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._windows: dict[int, Window] = {}  # by their stored ids

    def tell(self, event: Event) -> None:
        if event.type == "disks":
            self._tell_of_disks(event)
        elif hosts := self._hosts(event.details["host"]):
            if event.type == "host":
                self._tell_of_hosts(hosts, event.details)
            else:
                self._tell_of_window(hosts, event.details)

    def _hosts(self, names: str) -> HostSet:
        """Those of them that the site still has."""
        site, hosts = self._manager.site, NO_HOSTS
        for name in hostnames.expand(names):
            hosts |= site.names.find(name)
        return hosts & site.hosts

    def _tell_of_hosts(self, hosts: HostSet, details: dict[str, Any]) -> None:
        manager = self._manager
        match details["what"]:
            case "drained":
                manager.hosts.set_drain(hosts, _outage(hosts, details))
            case "enabled":
                manager.hosts.set_drain(hosts, None)
                if any(hosts & each for each in manager.hosts.reasons_set_aside):
                    manager.hosts.set_aside(hosts, None)
            case "set aside" | "passed a check":
                manager.hosts.set_aside(hosts, details.get("reason"))
            case "up" | "unreachable" | "lost" as health:
                manager.hosts.set_health(hosts, health)

    def _tell_of_window(self, hosts: HostSet, details: dict[str, Any]) -> None:
        if details["what"] == "added":
            window, _ = self._manager.hosts.add_window(_outage(hosts, details), details.get("reason") or "")
            self._windows[details["window"]] = window
        elif details["window"] in self._windows:
            self._manager.hosts.remove_window(self._windows.pop(details["window"]))

    def _tell_of_disks(self, event: Event) -> None:
        """The room that they took is free again."""
        disks = self._manager.disks.kept.named(event.project or "", event.details["name"])
        if disks and event.details["what"] == "removed":
            with suppress(DisksRefusedError):  # with another setting, a lease may still have them
                self._manager.disks.remove(disks)


def _outage(hosts: HostSet, details: dict[str, Any]) -> Outage:
    return Outage(hosts, instant(details["start"]), instant(details["end"]) if details.get("end") else FOREVER)
