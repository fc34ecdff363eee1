"""Puts a simulation's site and workload together."""

from operator import itemgetter

from haizead.formats.config import Config
from haizead.formats.errors import InputError
from haizead.formats.validation import validate
from haizead.formats.values import whole_number
from haizead.formats.workloads.workload import Arrival, Workload
from haizead.model import hostset
from haizead.model.hostnames import MAX_HOSTS
from haizead.model.resources import DEFAULT_VM


def choose_site(config: Config, workload: Workload, hosts: str | None) -> None:
    host_count, site = whole_number(1, MAX_HOSTS), config.values["site"]
    if hosts is not None:
        config.use_plain_hosts(validate(host_count, hosts, "--hosts"), workload.plain_host)
    elif config.has_site:
        if not all({"cpu", "memory"} <= dict(each.get("resources", ())).keys() for each in site["hosts"]):
            raise InputError("site.hosts: a simulation discovers nothing, so give every host its cpu and memory")
    elif workload.site:
        site["hosts"] = workload.site
    elif workload.hosts:
        count = validate(host_count, workload.hosts, "the size of site in the trace's header")
        config.use_plain_hosts(count, workload.plain_host)
    elif workload.needs_site:
        raise InputError(
            "the workload names no site (in SWF, MaxProcs or MaxNodes): give --hosts N, or a site in --config"
        )
    if config.has_site and workload.is_original:
        from haizead.formats.original.lwf import with_implied_resources

        site["hosts"] = with_implied_resources(site["hosts"], workload)


def generated(config: Config, trace: list[Arrival]) -> list[Arrival]:
    from haizead.simulation.generator import generate

    room = sum(
        hostset.size(kind.hosts) * min(dict(kind.resources)[name] // amount for name, amount in DEFAULT_VM)
        for kind in config.site().classes
    )
    return generate(config.values["workload"].get("generate", {}), room, trace)


def add_generated(config: Config, workload: Workload) -> None:
    if "generate" in config.values["workload"]:
        workload.arrivals = sorted(workload.arrivals + generated(config, workload.arrivals), key=itemgetter(0))
