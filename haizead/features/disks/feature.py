"""How kept disks fit into the daemon."""

from haizead.feature import DISK_LEDGER, Feature, Runtime
from haizead.features.disks.found import FoundDisks
from haizead.features.disks.ledger import EngineDiskLedger
from haizead.features.disks.methods import DiskApi
from haizead.features.users.interface import USERS
from haizead.runtime.event_logger import line_for_a_thing


class DisksFeature(Feature):
    def __init__(self, runtime: Runtime) -> None:
        ledger = EngineDiskLedger(runtime.engine, runtime.lookup, runtime.storage)
        found = FoundDisks(runtime.engine, ledger, runtime.image_files.paths)
        self.apis = [DiskApi(runtime.engine, runtime.lookup, runtime.need(USERS), found)]
        runtime.event_logger.word("disks", line_for_a_thing)
        runtime.offer(DISK_LEDGER, ledger)
