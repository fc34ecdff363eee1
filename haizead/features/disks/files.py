"""Which file on which host is which disk. A file is stored here before it is made, so any other is not the store's."""

from collections.abc import Mapping
from contextlib import suppress

from twisted.internet.defer import DeferredLock

from haizead.drivers.naming import DiskId
from haizead.features.disks.tables import DiskFile, DiskFileRows
from haizead.runtime.storage import Storage


class DiskFiles:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._by_host: dict[str, dict[str, DiskFile]] = {}  # and by name
        self._copies: dict[DiskId, dict[str, str]] = {}  # the file's name, by host
        self._unsaved: dict[tuple[str, str], DiskFile | None] = {}
        self._saving = DeferredLock()
        with storage.explaining_damage():
            for (host, name), file in DiskFileRows(storage.reader).all().items():
                self._index(host, name, file)

    def on(self, host: str) -> Mapping[str, DiskFile]:
        return self._by_host.get(host, {})

    def name_of(self, disk: DiskId) -> str | None:
        return next(iter(self._copies.get(disk, {}).values()), None)

    def others_named(self, name: str) -> dict[str, DiskFile]:
        """By host."""
        return {host: files[name] for host, files in self._by_host.items() if name in files}

    def put(self, host: str, name: str, file: DiskFile) -> None:
        if (old := self.on(host).get(name)) != file:
            if old:
                self.forget(host, name)
            self._index(host, name, file)
            self._unsaved[host, name] = file

    def forget(self, host: str, name: str) -> None:
        disk = self._by_host[host].pop(name).disk
        self._copies[disk].pop(host, None)
        if not self._copies[disk]:
            del self._copies[disk]
        self._unsaved[host, name] = None

    async def save(self) -> bool:
        """False if the store is down. What could not be stored is tried again next time."""
        async with self._saving:
            if changes := dict(self._unsaved):
                with suppress(OSError):  # the engine tells of a failing disk
                    await self._storage.change(lambda store: DiskFileRows(store).write(changes))
                    self._unsaved = {key: new for key, new in self._unsaved.items() if changes.get(key, ...) != new}
                    return True
            return not changes

    def _index(self, host: str, name: str, file: DiskFile) -> None:
        self._by_host.setdefault(host, {})[name] = file
        self._copies.setdefault(file.disk, {})[host] = name
