"""Asks the hosts what they have, all at once, before the site is made."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from haizead.config.configuration import Config
from haizead.enactment.hypervisor.node import Facts, Node
from haizead.formats.hosts import HostEntry
from haizead.model import hostnames
from haizead.model.resources import CORE, resources_of

T = TypeVar("T")


def nodes_of(config: Config) -> list[Node]:
    options = config.libvirt()
    return [
        Node(
            name,
            (group.uri or options.uri).replace("{name}", name),
            (group.pool or options.pool).replace("{name}", name),
            options.timeout,
        )
        for group in config.hosts
        for name in hostnames.expand(group.names)
    ]


def ask_each(nodes: list[Node], question: Callable[[Node], T], seconds: float) -> tuple[dict[str, T], dict[str, str]]:
    """Returns the answers, and for the other hosts what went wrong."""
    answers: dict[str, T] = {}
    errors: dict[str, str] = {}

    def ask(node: Node) -> None:
        try:
            node.connect()
            answers[node.name] = question(node)
        except Exception as error:
            errors[node.name] = str(error)

    threads = [threading.Thread(target=ask, args=[node], daemon=True) for node in nodes]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    in_time = answers.copy()
    silence = f"no answer in {seconds:g} s"
    return in_time, {node.name: errors.get(node.name, silence) for node in nodes if node.name not in in_time}


def with_pool(node: Node) -> Facts:
    node.pool()
    return node.facts()


def remembered(known: Mapping[str, Facts], found: Mapping[str, Facts]) -> dict[str, Facts]:
    """The VMs' own files take from the free disk, so the most that has been seen counts."""
    return dict(known) | {
        name: facts._replace(free_disk_mib=max(facts.free_disk_mib or 0, known.get(name, facts).free_disk_mib or 0))
        for name, facts in found.items()
    }


def sized_hosts(config: Config, facts: Mapping[str, Facts]) -> list[HostEntry]:
    """The site's hosts with their resources filled in. One whose size is neither known nor given is left out."""
    hosts = []
    for group in config.hosts:
        for name in hostnames.expand(group.names):
            given = dict(group.resources)
            amounts = (_offered(config, facts[name], given) if name in facts else {}) | given
            if amounts.get("cpu", 0) > 0 and amounts.get("memory", 0) > 0:
                hosts.append(group._replace(names=name, resources=resources_of(amounts)))
    return hosts


def disk_set_aside(config: Config, memory_mib: int) -> int:
    """For saved VMs and the image cache."""
    settings = config.settings()
    saves = 0 if settings.suspension == "none" else int((settings.save_space or 0) * memory_mib)
    return saves + settings.cache


def _offered(config: Config, facts: Facts, given: dict[str, int]) -> dict[str, int]:
    reserve = config.libvirt().reserve
    amounts = {
        "cpu": max(CORE, facts.cpus * CORE - round(reserve.cpu * CORE)),
        "memory": facts.memory_mib - reserve.memory,
    }
    memory = given.get("memory", amounts["memory"])
    disk = (facts.free_disk_mib or 0) - reserve.disk - disk_set_aside(config, memory)
    # In whole GiB, so that like hosts stay alike.
    return amounts | ({"disk": disk // 1024 * 1024} if disk >= 1024 else {})
