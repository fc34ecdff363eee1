"""A checked configuration, and what is made from it."""

from collections.abc import Sequence
from os.path import expanduser
from pathlib import Path
from typing import Any, NamedTuple

from haizead.enactment.simulated import SimulatedHosts
from haizead.formats.errors import InputError
from haizead.formats.policies import load_policies
from haizead.formats.projects import projects_of, unknown_quotas
from haizead.formats.workloads.options import Options
from haizead.model import hostnames
from haizead.model.hostnames import HostNames
from haizead.model.resources import CORE, Resources, in_user_units, resources_of
from haizead.model.settings import UNLIMITED, Settings
from haizead.model.site import HostGroup, Site

_DEFAULT_HOSTS = [{"names": "node[1-4]", "resources": (("cpu", 8 * CORE), ("memory", 32 * 1024))}]
_OF_THE_SERVICE = ("daemon", "users", "limits")
_FILE_OPTIONS = ("files", "annotations", "images")
_FIXED_WHILE_RUNNING = ("enactment", "scheduling", "images", "pricing", "auction")
_FUTURE_BOOKINGS = {"off": 0, "aggressive": 1, "conservative": UNLIMITED}


class Libvirt(NamedTuple):
    uri: str
    pool: str
    template: Path | None
    reserve: Resources  # of each host, for the host itself
    timeout: int
    lost_after: int
    poll_interval: int


class Config:
    def __init__(self, values: dict[str, Any], warnings: Sequence[str] = (), folder: Path | None = None) -> None:
        self.values = values  # checked, with defaults filled in
        self.warnings = list(warnings)
        self.folder = folder

    @property
    def has_site(self) -> bool:
        return "hosts" in self.values["site"]

    @property
    def is_simulated(self) -> bool:
        return bool(self.values["enactment"]["driver"] == "simulated")

    def libvirt(self) -> Libvirt:
        given = self.values["enactment"]
        reserve = resources_of(given["reserve"] | {"cpu": round(given["reserve"]["cpu"] * CORE)})
        template = self._beside_the_file(given["template"]) if "template" in given else None
        times = given["timeout"], given["lost_after"], given["poll_interval"]
        return Libvirt(given["uri"], given["pool"], template, reserve, *times)

    def catalogue(self) -> dict[str, Path]:
        return {each["id"]: self._beside_the_file(each["path"]) for each in self.values["images"].get("catalogue", ())}

    def workload_files(self) -> list[Path]:
        return [self._beside_the_file(name) for name in self.values["workload"].get("files", ())]

    def workload_options(self) -> Options:
        given = {key: value for key, value in self.values["workload"].items() if key in Options._fields}
        given |= {key: self._beside_the_file(given[key]) for key in given.keys() & _FILE_OPTIONS}
        return Options(**given)

    def tls_files(self) -> tuple[Path, Path] | None:
        tls = self.values["daemon"].get("tls")
        return (self._beside_the_file(tls["certificate"]), self._beside_the_file(tls["key"])) if tls else None

    def socket_path(self) -> Path | None:
        path = self.values["daemon"].get("socket")
        return self._beside_the_file(path) if path else None

    def keep_what_needs_a_restart(self, running: "Config") -> list[str]:
        """Puts back the running daemon's values of the keys that a reload cannot change, and returns those keys."""
        if self.is_simulated != running.is_simulated or bool(self.tls_files()) != bool(running.tls_files()):
            raise InputError("changing enactment.driver, or turning daemon.tls on or off, takes a restart")
        kept = []
        for name in ("daemon", *_FIXED_WHILE_RUNNING):
            old, new = running.values[name], self.values[name]
            for key in ("listen", "socket", "state") if name == "daemon" else sorted(old.keys() | new.keys()):
                if old.get(key) != new.get(key):
                    kept.append(f"{name}.{key}")
                    new.pop(key, None)
                    new.update({key: old[key]} if key in old else {})
        return kept

    def use_plain_hosts(self, count: int, resources: Resources) -> None:
        self.values["site"]["hosts"] = [{"names": f"node[1-{count}]", "resources": resources}]

    def site(self, names: HostNames | None = None) -> Site:
        hosts = (HostGroup(hostnames.expand(group["names"]), group["resources"]) for group in self._hosts())
        site = Site(hosts, projects_of(self.values["projects"]), self.values["scheduling"]["io_overbooking"], names)
        if problems := unknown_quotas(site.projects, site.totals):
            raise InputError("\n".join(problems[:20]))
        return site

    def settings(self) -> Settings:
        chosen = self.values["scheduling"] | self.values["images"]
        chosen["future_bookings"] = _FUTURE_BOOKINGS.get(chosen["backfilling"], chosen["backfilling"])
        chosen |= {"rate": self.values["pricing"]["rate"], "auction_round": self.values["auction"]["round"]}
        chosen["policies"] = load_policies(self.values, self.folder)
        return Settings(**{name: chosen[name] for name in Settings._fields if name in chosen})

    def simulated_hosts(self) -> SimulatedHosts:
        enactment = self.values["enactment"]
        return SimulatedHosts(enactment.get("delays", {}), enactment.get("failure_rates", {}), enactment.get("seed", 0))

    def in_force(self) -> dict[str, Any]:
        """What decides a schedule, in a form that can be read back as a configuration."""
        hosts = [{"names": group["names"], "resources": in_user_units(group["resources"])} for group in self._hosts()]
        sections = {name: section for name, section in self.values.items() if name not in _OF_THE_SERVICE}
        reading = {key: value for key, value in self.values["workload"].items() if key not in _FILE_OPTIONS}
        return sections | {"site": {"hosts": hosts}, "workload": reading}

    def for_simulations(self) -> dict[str, Any]:
        """What the daemon keeps with its state, so that a backup is enough to simulate it."""
        settings: dict[str, Any] = self.in_force() | {
            "workload": {},
            "enactment": self.values["enactment"] if self.is_simulated else {},
        }
        return {"settings": settings, "folder": self.folder and str(self.folder)}

    def _beside_the_file(self, path: str) -> Path:
        return (self.folder or Path()) / Path(expanduser(path))

    def _hosts(self) -> list[dict[str, Any]]:
        hosts: list[dict[str, Any]] = self.values["site"].get("hosts", _DEFAULT_HOSTS)
        return hosts
