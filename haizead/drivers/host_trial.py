"""Tries on one host, with a blank VM, all that a lease needs of it."""

from pathlib import Path
from tempfile import NamedTemporaryFile

from haizead.drivers.catalogue import MIB, inspect_image
from haizead.drivers.host_driver import HostDriver
from haizead.drivers.keys import LeaseKeys
from haizead.drivers.naming import Naming, Vm, VmId
from haizead.drivers.protocol import Order
from haizead.drivers.specs import GuestSettings, vm_spec
from haizead.model.outage import NO_LEASE
from haizead.model.request import Request
from haizead.model.resources import CORE, Group

TRIAL_VM = VmId(NO_LEASE, 1)
MEMORY_MIB = 128  # from the host's reserve; UEFI needs about that


def trial_image(naming: Naming) -> str:
    return f"{naming.prefix}image-trial"


def try_host(driver: HostDriver, naming: Naming, settings: GuestSettings) -> None:
    """It blocks, and leaves the clearing up to the reconciler."""
    request = Request("immediate", (Group(1, (("cpu", CORE), ("memory", MEMORY_MIB))),), 1, name="a check of the host")
    order = Order(request, LeaseKeys(bytes(32)), device=None, hosts=[], vms=[])
    vm = Vm(TRIAL_VM, 0, driver.host.name)
    with NamedTemporaryFile() as blank:
        blank.truncate(MIB)
        file = inspect_image("trial", Path(blank.name))
        spec = vm_spec(settings, naming, order, vm, 1, file)._replace(image=trial_image(naming), keys=None)
        driver.remove(spec.name)
        driver.upload_image(spec.image, file)
    driver.start(spec)
    driver.suspend(spec.name)
    driver.resume(spec.name)
    driver.kill(spec.name)
