"""Leases on real hosts are apart by default, and VMs from before that keep the network that they booted with."""

import pytest

from haizead.config.files import load_config
from haizead.service.host_checks import who_reads_frames
from tests.support.nodes import TEMPLATE, assert_unbroken, counts, until
from tests.support.processes import ROOT, run

SHARED_MAC = "52:54:00:aa:bb:cc"
SHARED = f'<interface type="user"><mac address="{SHARED_MAC}"/><model type="virtio"/></interface></devices>'
REAL_HOSTS = ROOT / "etc/libvirt.yaml"


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ([], "multicast", "any machine on the hosts' Ethernet segment"),
        (["network.way_out=true"], "multicast", "anyone with an account on a host"),
        (["network.loopback=true"], "multicast", "anyone with an account on this machine"),
        (["network={kind: devices, devices: vlan1}"], "devices", "whatever carries"),
        (["network.kind=template"], "template", "leases are not kept apart"),
    ],
)
def test_real_hosts_have_private_networks_unless_told_otherwise_and_their_readers_are_named(settings, kind, words):
    network = load_config(REAL_HOSTS, ["network.kind=null", *settings]).network
    assert (network.kind, words in who_reads_frames(network)) == (kind, True)


@pytest.mark.libvirt
def test_running_and_saved_vms_keep_their_network_when_the_default_changes(libvirt_site, libvirt_bed, nodes):
    site = libvirt_site
    libvirt_bed.template.write_text(TEMPLATE.replace("</devices>", SHARED))

    def networks_of(lease_id):
        machine = site.machine(lease_id, state="running")
        xml = site.nodes[machine["host"]].domains()[machine["name"]].XMLDesc()
        return [name for name, mark in (("shared", SHARED_MAC), ("private", "mcast=")) if mark in xml]

    site.start("network.kind=template")
    saved = site.request("1h")
    name = site.machine(saved, host="node1", state="running")["name"]
    running = site.request("1h", "--no-preemptible", "--on-poweroff", "keep")
    site.wait(running, "active")
    reservation = site.request("1h", "--start", "+7s")
    site.wait(saved, "suspended")
    site.wait(reservation, "active")
    before = len(counts(nodes[0], name))

    site.daemon.kill()
    by_default = "network.kind=null", "network.loopback=true"
    site.start(*by_default)
    assert networks_of(running) == ["shared"]
    site.client.power(running, None, "off")
    site.client.power(running, None, "on")
    assert networks_of(running) == ["shared"]
    site.client.end(running)
    site.machine(saved, host="node2", state="running")
    until(lambda: len(counts(nodes[1], name)) > before + 5)
    assert_unbroken(counts(nodes[1], name))
    assert networks_of(saved) == ["shared"]
    site.client.end(reservation)
    assert networks_of(site.request("1h")) == ["private"]
    flags = [f"--set={setting}" for setting in by_default]
    assert (
        "ok       network: each lease" in run("haizead", "check-config", "--config", site.daemon.config, *flags).stdout
    )
