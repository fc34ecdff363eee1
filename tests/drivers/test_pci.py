"""PCI devices: which VM gets which, their XML, and the check of their IOMMU groups. No real device is used."""

from xml.etree.ElementTree import fromstring

import pytest

from haizead.drivers.host_driver import VmSpec
from haizead.formats.errors import InputError
from tests.support.fake_clock_daemon import FakeClockDaemon
from tests.support.scenarios import SteppedManager, config_of, simulate, timeline

CARD, OTHER, THIRD = "0000:3b:00.0+0000:3b:00.1", "0000:d8:00.0", "0000:d9:00.0"


def hosts(*devices, **resources):
    return [{"names": "gpu", "resources": {"cpu": 8, "memory": 8192} | resources, "devices": {"gpu": list(devices)}}]


def given(scheduler, lease_id):
    return [(device.vm, device.address) for device in scheduler.leases[lease_id].run.devices]


def test_no_two_vms_get_one_device_whether_one_is_slow_to_stop_or_the_daemon_restarts():
    scheduler = SteppedManager(hosts(CARD, OTHER, THIRD))
    scheduler.submit(duration=100, resources={"gpu": 1})
    scheduler.submit(duration=900, groups=[{"vms": 1}, {"resources": {"gpu": 1}}])
    scheduler.holding = {"stop"}
    scheduler.run_until(110)
    scheduler.restart(hosts(OTHER, CARD, THIRD))
    scheduler.submit(start=120, duration=100, resources={"gpu": 1})
    scheduler.run_until(120)
    assert [given(scheduler, lease_id) for lease_id in (1, 2, 3)] == [[(1, CARD)], [(2, OTHER)], [(1, THIRD)]]


def test_a_device_stays_with_a_vm_that_a_smaller_host_has_stranded_until_that_has_gone():
    scheduler = SteppedManager(hosts(CARD))
    scheduler.submit(start=0, duration=900, resources={"gpu": 1, "memory": 7000})
    scheduler.holding = {"stop"}
    scheduler.restart(hosts(CARD, memory=4096))
    scheduler.submit(start=10, duration=100, resources={"gpu": 1})
    scheduler.run_until(20)
    assert (given(scheduler, 1), given(scheduler, 2), scheduler.view(2)["at_risk"]) == ([(1, CARD)], [], True)
    scheduler.finish_held()
    assert given(scheduler, 2) == [(1, CARD)]


def test_a_vm_with_a_device_is_stopped_for_a_reservation_and_never_saved():
    gpu = {"resources": {"gpu": 1}}
    victim, _ = simulate([gpu | {"duration": 500}, gpu | {"arrival": 10, "start": 200, "duration": 100}], hosts(CARD))
    assert timeline(victim) == [("vm", 0, 200, "gpu"), ("vm", 300, 800, "gpu")]


def test_the_user_and_the_driver_are_told_the_same_addresses(tmp_path):
    daemon, orders = FakeClockDaemon(tmp_path, hosts(CARD, "D8:00.0")), []
    daemon.carry_out = lambda action, real=daemon.carry_out: (
        orders.append(daemon._supervisor.order_for(action)),
        real(action),
    )[1]
    daemon.call("lease.create", duration=100, resources={"gpu": 2})
    (machine,) = daemon.call("lease.get", id=1)["machines"]
    assert machine["devices"] == orders[0].pci_devices[1] == [*CARD.split("+"), OTHER]
    daemon.database.close()


@pytest.mark.parametrize(
    ("group", "complaint"),
    [
        (hosts("3b:00"), "must be a PCI address"),
        (hosts(CARD, "00000000:3B:00.1"), "0000:3b:00.1 is listed twice"),
        ([*hosts(CARD), {"names": "odd", "resources": {"cpu": 1, "memory": 9, "gpu": 1}}], "odd must list devices.gpu"),
        (hosts(CARD, gpu=2), "resources.gpu is 2, and devices.gpu lists only 1"),
        ([hosts()[0] | {"devices": {"memory": OTHER}}], "memory is not a resource that comes in devices"),
        ([hosts(CARD)[0] | {"labels": {"host": "x"}}], "is every host's own name already"),
    ],
)
def test_a_slip_in_the_configuration_is_named(group, complaint):
    with pytest.raises(InputError, match=complaint):
        config_of(group)


@pytest.mark.libvirt
def test_the_xml_passes_libvirts_schema(hypervisor):
    import libvirt

    from haizead.drivers.libvirt.domain import domain_xml, read_template

    spec = VmSpec("haizea-test-1-1", 1, "vm1", "", 1, 64, "disk", 0, "image", "raw", pci_devices=CARD.split("+"))
    xml = domain_xml(read_template(None), spec, False, "/pool/{}".format).replace('type="qemu"', 'type="test"', 1)
    connection = libvirt.open("test:///default")
    domain = connection.defineXMLFlags(xml, libvirt.VIR_DOMAIN_DEFINE_VALIDATE)
    found = fromstring(domain.XMLDesc()).findall("devices/hostdev[@managed='yes']/source/address")
    assert [(each.get("bus"), each.get("function")) for each in found] == [("0x3b", "0x0"), ("0x3b", "0x1")]
    domain.undefine()
    with pytest.raises(libvirt.libvirtError, match="validate"):
        connection.defineXMLFlags(xml.replace('managed="yes"', 'managd="yes"'), libvirt.VIR_DOMAIN_DEFINE_VALIDATE)


def node_device(bus, function, kind, group=()):
    members = "".join(f"<address domain='0' bus='{bus:#x}' slot='0' function='{function}'/>" for bus, function in group)
    place = f"<domain>0</domain><bus>{bus}</bus><slot>0</slot><function>{function}</function>"
    facts = f"<class>{kind}</class>{place}<product id='0x1'/><vendor id='0x1'/>"
    facts += f"<iommuGroup number='7'>{members}</iommuGroup>" * bool(group)
    return f"<device><name>pci_0000_{bus:02x}_00_{function}</name><capability type='pci'>{facts}</capability></device>"


@pytest.mark.libvirt
@pytest.mark.parametrize(
    ("device", "problem"),
    [
        (CARD, ""),
        ("0000:3b:00.0", f"0000:3b:00.0 shares IOMMU group 7 with 0000:3b:00.1; list it as {CARD} if"),
        (OTHER, f"{OTHER} is in no IOMMU group"),
        (THIRD, f"it has no PCI device {THIRD}"),
    ],
)
def test_a_device_must_be_alone_in_its_iommu_group_but_for_bridges(hypervisor, tmp_path, device, problem):
    import libvirt

    from haizead.drivers.libvirt.pci import problems_of

    group = (0x3A, 0), (0x3B, 0), (0x3B, 1)
    devices = [
        node_device(*place, kind, group)
        for place, kind in zip(group, ("0x060400", "0x030200", "0x040300"), strict=True)
    ]
    (tmp_path / "node.xml").write_text(f"<node>{''.join(devices)}{node_device(0xD8, 0, '0x030200')}</node>")
    found = list(problems_of(libvirt.open(f"test://{tmp_path}/node.xml"), [device.split("+")]))
    assert [each[: len(problem)] for each in found] == [problem] * bool(problem)
