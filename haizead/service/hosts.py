"""Finds out what the site's hosts are, and makes the driver for them."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from haizead.atomic_files import replacing
from haizead.config.configuration import Config
from haizead.enactment.catalogue import inspect_image
from haizead.formats.errors import InputError
from haizead.service.driver import Driver, SimulatedDriver

if TYPE_CHECKING:
    from haizead.enactment.hypervisor.node import Facts

SIZES_FILE = "hosts.json"  # what each host was last found to have, for when it is down at a restart
BRIEF_WAIT_S = 3

log = logging.getLogger(__name__)


def require_libvirt() -> None:
    try:
        import haizead.service.hypervisor.driver  # noqa: F401
    except ImportError as error:
        advice = "in a clone of Haizea, with libvirt-dev, pkg-config and gcc, run pip install '.[libvirt]'"
        raise InputError(f"the libvirt driver needs the module {error.name}: {advice}") from None


class Hosts:
    """Completes the configuration's site with what real hosts report."""

    def __init__(self, config: Config, state: Path) -> None:
        self.config = config
        self._sizes_path = state / SIZES_FILE
        if config.is_simulated:
            return
        require_libvirt()
        for image_id, path in config.catalogue().items():
            try:
                inspect_image(image_id, path)
            except OSError as error:
                log.warning("The image %s cannot be used: %s", image_id, error)
        self._discover()

    def driver(self, reactor: Any, site_id: str) -> Driver:
        """Call it with the state directory locked."""
        if self.config.is_simulated:
            return SimulatedDriver(reactor, self.config.simulated_hosts())
        from haizead.service.hypervisor.driver import LibvirtDriver

        self._keep_sizes()
        return LibvirtDriver(reactor, self.config, site_id, self._nodes, self._silent)

    def update(self, driver: Driver) -> None:
        """Gives these hosts to the driver that an earlier configuration made."""
        if self.config.is_simulated:
            return
        from haizead.service.hypervisor.driver import LibvirtDriver

        assert isinstance(driver, LibvirtDriver)
        driver.use_hosts(self._nodes, self._silent)
        with suppress(OSError):
            self._keep_sizes()

    def _keep_sizes(self) -> None:
        with replacing(self._sizes_path) as draft:
            draft.write_text(json.dumps({name: facts._asdict() for name, facts in self._facts.items()}))

    def _discover(self) -> None:
        from haizead.service.hypervisor.discovery import ask_each, nodes_of, remembered, sized_hosts, with_pool

        config, known = self.config, self._known_sizes()
        nodes = nodes_of(config)
        # Leases wait meanwhile, so a host that hangs is waited for only if its size is still to be learnt.
        all_known = all(node.name in known for node in nodes)
        found, self._silent = ask_each(
            nodes, with_pool, min(BRIEF_WAIT_S, config.libvirt().timeout) if all_known else config.libvirt().timeout
        )
        self._facts = remembered(known, found)
        hosts = sized_hosts(config, self._facts)
        sized = {host.names for host in hosts}
        self._nodes = [node for node in nodes if node.name in sized]
        for name in (node.name for node in nodes if node.name not in sized):
            cause = self._silent.get(name, "enactment.reserve leaves nothing of it")
            log.warning("%s is left out until the next start or reload, as its size is unknown: %s", name, cause)
        if not hosts:
            raise OSError("no host can be used; haizead check-config says what is missing")
        self.config = config.with_hosts(hosts)

    def _known_sizes(self) -> "dict[str, Facts]":
        from haizead.enactment.hypervisor.node import Facts

        try:
            return {name: Facts(**facts) for name, facts in json.loads(self._sizes_path.read_text()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            return {}
