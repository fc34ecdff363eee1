"""Tests each host for what a first VM needs, and makes its pool if need be."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

import libvirt

from haizead.config.configuration import Config
from haizead.enactment.hypervisor.domain import read_template
from haizead.enactment.hypervisor.node import Facts, Node
from haizead.model.resources import in_user_units
from haizead.service.hypervisor.discovery import ask_each, disk_set_aside, nodes_of, sized_hosts, with_pool

_ADVICE = {
    "Failed to connect socket": "is libvirt installed and running there (libvirt-daemon-system)?",
    "Permission denied": "this user needs a key for that host, and a place in its group libvirt",
    "Host key verification failed": "add the host's key to this user's known_hosts",
    "Connection refused": "is its libvirt daemon, or its SSH server, running?",
}


class Finding(NamedTuple):
    subject: str
    text: str
    is_problem: bool = False


def check_hosts(config: Config) -> Iterator[Finding]:
    nodes, template = nodes_of(config), read_template(config.libvirt().template)
    answers, errors = ask_each(nodes, partial(_examine, template), config.libvirt().timeout)
    sizes = {
        host.names: host.resources for host in sized_hosts(config, {name: each[0] for name, each in answers.items()})
    }
    for node in nodes:
        if error := errors.get(node.name):
            advice = "".join(f"; {advice}" for symptom, advice in _ADVICE.items() if symptom in error)
            yield Finding(node.name, f"{node.uri}: {error}{advice}", is_problem=True)
            continue
        facts, lacks = answers[node.name]
        yield from (Finding(node.name, lack, is_problem=True) for lack in lacks)
        if node.name not in sizes:
            yield Finding(node.name, f"enactment.reserve leaves nothing of its {facts.memory_mib} MiB", is_problem=True)
            continue
        offered = in_user_units(sizes[node.name])
        speed = "KVM" if facts.has_kvm and template.get("type") != "qemu" else "emulation, which is slow"
        yield Finding(
            node.name, f"offers {', '.join(f'{name} {amount}' for name, amount in offered.items())}, with {speed}"
        )
        if (facts.free_disk_mib or 0) < (needed := disk_set_aside(config, int(offered["memory"]))):
            text = f"{node.pool_path} has {facts.free_disk_mib} MiB free, and scheduling.save_space and images.cache"
            yield Finding(node.name, f"{text} may need {needed}", is_problem=True)
    if len({facts.has_kvm for facts, _ in answers.values()}) > 1 and not template.get("type"):
        yield Finding("site", "only some hosts have KVM, and a VM saved with it cannot resume without", is_problem=True)


def _examine(template: Element, node: Node) -> tuple[Facts, list[str]]:
    facts, lacks = with_pool(node), []
    if machine := next((each.get("machine") for each in template.findall("os/type")), None):
        try:
            node.connection.getDomainCapabilities(machine=machine)
        except libvirt.libvirtError as error:
            lacks.append(f"the domain template's machine {machine}: {error}")
    for source in template.findall("devices/interface[@type='network']/source"):
        if (name := source.get("network")) not in node.connection.listNetworks():
            lacks.append(f"the network {name} is not active: virsh net-start {name}; virsh net-autostart {name}")
    if template.get("type") == "kvm" and not facts.has_kvm:
        lacks.append("the domain template asks for KVM, which it lacks")
    return facts, lacks
