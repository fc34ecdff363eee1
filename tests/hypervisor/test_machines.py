"""Each call on a host, after an earlier one that was cut off or whose outcome was never heard."""

import os
import shutil
import subprocess
from random import Random
from xml.etree.ElementTree import fromstring

import pytest

from haizead.enactment.catalogue import inspect_image
from tests.support.nodes import TEMPLATE, assert_unbroken, counts, until

pytestmark = pytest.mark.libvirt


class Rig:
    """One VM, made by hand on the first of two hosts."""

    def __init__(self, nodes, image):
        from haizead.enactment.hypervisor import images
        from haizead.enactment.hypervisor.domain import Spec, Tag
        from haizead.enactment.hypervisor.machines import Machines
        from haizead.enactment.hypervisor.naming import Naming, VmId
        from haizead.enactment.hypervisor.node import Node

        naming, self.images, self.vm = Naming("test"), images, VmId(1, 1)
        self.here, self.there = (Machines(Node(node.name, node.uri, str(node.pool), 8), naming) for node in nodes)
        self.file, self.name = inspect_image("guest", image), naming.vm(self.vm)
        self.base, self.save_file = naming.base(self.file), nodes[0].pool / f"{self.name}.save"
        self.spec = Spec(
            self.name, Tag("test", 1, self.base), "", 1, 16, self.file.disk_bytes, self.file.format, b"seed"
        )
        self.node = nodes[0]
        self.here.survey()
        self.there.survey()

    def start(self):
        self.images.stage(self.here.node, self.base, self.file)
        self.here.start(self.vm, self.spec, fromstring(TEMPLATE))
        self.counts_on()

    def counts_on(self, node=None):
        before = len(counts(node or self.node, self.name))
        until(lambda: len(counts(node or self.node, self.name)) > before + 2)
        assert_unbroken(counts(node or self.node, self.name))


@pytest.fixture
def rig(nodes, guests):
    return Rig(nodes, guests["counter"])


def test_every_call_can_be_made_twice(rig, nodes):
    for _ in range(2):
        rig.start()
    assert [rig.here.suspend(rig.vm) for _ in range(2)] == [True, False]
    assert [rig.images.stage_from(rig.there.node, rig.base, rig.here.node) for _ in range(2)] == [2**20, 0]
    for call in (lambda: rig.there.fetch(rig.vm, rig.here), lambda: rig.here.remove(rig.vm)):
        call()
        call()
    rig.images.evict(rig.here.node, rig.base)
    assert nodes[0].files() == []
    assert [rig.there.resume(rig.vm) for _ in range(2)] == [True, False]
    rig.counts_on(nodes[1])


def test_a_guest_never_runs_while_its_save_file_exists(rig, monkeypatch):
    rig.start()
    rig.here.suspend(rig.vm)
    with monkeypatch.context() as patch:
        patch.setattr(rig.here.node, "delete", lambda names: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            rig.here.resume(rig.vm)
    assert (rig.save_file.exists(), rig.node.domains()[rig.name].state()[0]) == (True, 3)  # paused
    rig.here.resume(rig.vm)
    assert not rig.save_file.exists()
    rig.counts_on()


def test_a_stale_save_file_is_not_restored(rig, tmp_path):
    rig.start()
    rig.here.suspend(rig.vm)
    shutil.copy(rig.save_file, tmp_path / "old")
    rig.here.resume(rig.vm)
    rig.counts_on()
    while rig.here.ask_to_stop(rig.vm):
        pass
    shutil.copy(tmp_path / "old", rig.save_file)
    shutil.chown(rig.save_file, rig.node.user.pw_uid)
    assert rig.here.resume(rig.vm) is False
    assert (rig.here.survey().vms, rig.save_file.exists()) == ({rig.vm: "off"}, False)


def test_a_guest_that_powered_off_stays_off_through_a_restart_and_a_move(rig, nodes):
    rig.start()
    while rig.here.ask_to_stop(rig.vm):
        pass
    rig.here.suspend(rig.vm)
    nodes[0].kill()
    nodes[0].start()
    until(lambda: not rig.here.node.connection.isAlive())
    assert rig.here.survey().vms == {rig.vm: "off"}
    rig.there.fetch(rig.vm, rig.here)
    assert (rig.there.resume(rig.vm), rig.there.survey().vms) == (False, {rig.vm: "off"})


class BrokenSave:
    """A domain whose save fails. If its guest ends meanwhile, libvirt still shows it active for the next few looks."""

    def __init__(self, domain, end_guest, state):
        self._domain, self._end_guest, self._state, self._stale_looks = domain, end_guest, state, 0

    def __getattr__(self, name):
        return getattr(self._domain, name)

    def save(self, path):
        import libvirt

        self._end_guest()
        self._stale_looks = 3
        raise libvirt.libvirtError("internal error: End of file from qemu monitor")

    def isActive(self):  # noqa: N802
        self._stale_looks -= 1
        return self._stale_looks >= 0 or self._domain.isActive()

    def state(self):
        return [self._state, 0] if self._stale_looks > 0 else self._domain.state()


def suspend_with_a_broken_save(rig, monkeypatch, end_guest, state):
    domain, tag = rig.here._require(rig.vm)
    monkeypatch.setattr(rig.here, "_require", lambda _: (BrokenSave(domain, lambda: end_guest(domain), state), tag))
    rig.here.suspend(rig.vm)
    return rig.here.survey().vms[rig.vm]


def test_a_guest_that_ends_during_its_save_is_off_or_gone_and_one_that_lives_is_an_error(rig, monkeypatch):
    import libvirt

    def power_off(domain):
        domain.shutdown()
        until(lambda: not domain.isActive())

    rig.start()
    with monkeypatch.context() as patch, pytest.raises(libvirt.libvirtError, match="End of file"):
        suspend_with_a_broken_save(rig, patch, lambda _: None, libvirt.VIR_DOMAIN_RUNNING)
    with monkeypatch.context() as patch:
        assert suspend_with_a_broken_save(rig, patch, power_off, libvirt.VIR_DOMAIN_SHUTDOWN) == "off"
    rig.here.remove(rig.vm)
    rig.start()
    assert (
        suspend_with_a_broken_save(rig, monkeypatch, lambda domain: domain.destroy(), libvirt.VIR_DOMAIN_PAUSED)
        == "gone"
    )


def test_a_short_upload_is_noticed_and_made_again(rig):
    from haizead.enactment.hypervisor.node import HostError

    with pytest.raises(HostError, match="1048576 of the 2097152 bytes"):
        rig.images.stage(rig.here.node, rig.base, rig.file._replace(bytes=2**21))
    (rig.node.pool / rig.base).write_bytes(b"the beginning")
    rig.start()


def test_a_save_that_was_cut_off_is_not_taken_for_done(rig):
    import libvirt

    rig.start()
    rig.here.suspend(rig.vm)
    os.truncate(rig.save_file, 10)
    with pytest.raises(libvirt.libvirtError):
        rig.here.suspend(rig.vm)


def test_a_guest_that_crashed_does_not_hold_up_its_leases_suspend(rig):
    rig.start()
    rig.node.domains()[rig.name].destroy()
    rig.here.suspend(rig.vm)
    rig.there.fetch(rig.vm, rig.here)
    assert (rig.there.resume(rig.vm), rig.there.survey().vms) == (False, {rig.vm: "gone"})


def test_a_file_of_several_download_ranges_is_copied_whole(rig, nodes):
    content = Random(1).randbytes(70 * 2**20 + 1)
    rig.here.node.upload("big", [content[at : at + 2**16] for at in range(0, len(content), 2**16)], len(content))
    rig.images.copy(rig.here.node, rig.there.node, "big")
    assert (nodes[1].pool / "big").read_bytes() == content


def test_a_qcow2_image(nodes, guests, tmp_path):
    subprocess.run(["qemu-img", "convert", "-O", "qcow2", guests["counter"], tmp_path / "guest"], check=True)
    rig = Rig(nodes, tmp_path / "guest")
    rig.start()
    assert (rig.file.format, rig.file.disk_bytes) == ("qcow2", 2**20)
