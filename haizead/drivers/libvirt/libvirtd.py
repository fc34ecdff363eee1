"""A connection to one host's libvirt daemon, and the storage pool that Haizea has there."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import libvirt

from haizead.drivers.catalogue import MIB, digest
from haizead.drivers.host_driver import HostError, HostSettings

CHUNK = 262120  # the most that libvirt's protocol carries in one message
DOWNLOAD_RANGE = 32 * MIB
KEEPALIVE_PROBES = 3
IDLE_CONNECTIONS = 3


@contextmanager
def tolerating(*codes: int) -> Iterator[None]:
    """For errors that mean that there is nothing left to do."""
    try:
        yield
    except libvirt.libvirtError as error:
        if error.get_error_code() not in codes:
            raise


class _BorrowedConnection:
    """A connection that goes back among the idle ones when its thread ends."""

    def __init__(self, connection: Any, idle: deque[Any]) -> None:
        self.connection = connection
        self._idle = idle

    def __del__(self) -> None:
        if self.connection.isAlive():
            self._idle.append(self.connection)


class Libvirtd:
    """May be used from several threads at once."""

    def __init__(self, host: HostSettings) -> None:
        self._host = host
        self._thread = threading.local()
        self._idle: deque[Any] = deque(maxlen=IDLE_CONNECTIONS)
        self._has_kvm: bool | None = None
        # libvirt refuses to rescan a pool while it is making a volume there.
        self._pool_lock = threading.RLock()

    def connect(self) -> None:
        """Gives this thread a connection that works. On a frozen daemon this hangs with no time-out."""
        borrowed = getattr(self._thread, "borrowed", None)
        while not borrowed or not borrowed.connection.isAlive():
            try:
                connection = self._idle.pop()
            except IndexError:
                _run_event_loop()
                connection, self._has_kvm = libvirt.open(self._host.uri), None
                connection.setKeepAlive(max(1, self._host.timeout // (KEEPALIVE_PROBES + 1)), KEEPALIVE_PROBES)
            borrowed = self._thread.borrowed = _BorrowedConnection(connection, self._idle)

    @property
    def connection(self) -> Any:
        """No two threads share one: libvirt 9's client can hang or crash when such a connection breaks."""
        if not hasattr(self._thread, "borrowed"):
            self.connect()
        return self._thread.borrowed.connection

    def has_kvm(self) -> bool:
        if self._has_kvm is None:
            capabilities = fromstring(self.connection.getCapabilities())
            native = f"guest/arch[@name='{capabilities.findtext('host/cpu/arch')}']"
            if capabilities.find(f"{native}/domain[@type='qemu']") is None:
                raise HostError("libvirt finds no QEMU there; install qemu-system")
            self._has_kvm = capabilities.find(f"{native}/domain[@type='kvm']") is not None
        return self._has_kvm

    def path(self, volume: str) -> str:
        return f"{self._host.pool}/{volume}"

    def _find_pool(self) -> Any:
        for pool in self.connection.listAllStoragePools():
            if (fromstring(pool.XMLDesc()).findtext("target/path") or "").rstrip("/") == self._host.pool:
                return pool
        return None

    def pool(self) -> Any:
        """Makes and starts the pool if need be."""
        with self._pool_lock:
            pool = self._find_pool()
            if pool is None:
                root = Element("pool", type="dir")
                SubElement(root, "name").text = f"haizea-{digest(self._host.pool)[:6]}"
                SubElement(SubElement(root, "target"), "path").text = self._host.pool
                pool = self.connection.storagePoolDefineXML(tostring(root, "unicode"))
                pool.setAutostart(True)
            if not pool.isActive():
                pool.create(libvirt.VIR_STORAGE_POOL_CREATE_WITH_BUILD)
            return pool

    def volumes(self) -> dict[str, Any]:
        """Files that QEMU writes, and those that are deleted by hand, are noticed only in a rescan."""
        with self._pool_lock:
            pool = self.pool()
            pool.refresh()
            return {volume.name(): volume for volume in pool.listAllVolumes()}

    def delete(self, names: Iterable[str]) -> None:
        with self._pool_lock:
            volumes = self.volumes()
            for name in names:
                if name in volumes:
                    with tolerating(libvirt.VIR_ERR_NO_STORAGE_VOL):
                        volumes[name].delete()

    def create(self, name: str, capacity: int = 0, backing: tuple[str, str] | None = None) -> Any:
        """Replaces any volume of that name. With `backing`, a volume and its format, it is an overlay on that."""
        root = Element("volume")
        SubElement(root, "name").text = name
        SubElement(root, "capacity").text = str(capacity)
        target = SubElement(root, "target")
        SubElement(target, "format", type="qcow2" if backing else "raw")
        if backing:
            SubElement(target, "compat").text = "1.1"
            store = SubElement(root, "backingStore")
            SubElement(store, "path").text = self.path(backing[0])
            SubElement(store, "format", type=backing[1])
        with self._pool_lock:
            self.delete([name])
            return self.pool().createXML(tostring(root, "unicode"))

    def upload(self, name: str, chunks: Iterable[bytes], size: int) -> None:
        volume = self.create(name)
        with self._stream() as stream:
            volume.upload(stream, 0, 0)
            for chunk in chunks:
                while chunk:
                    chunk = chunk[stream.send(chunk) :]
        if (arrived := self.size(name)) != size:
            raise HostError(f"{arrived} of the {size} bytes of {name} arrived")

    def download(self, name: str) -> Iterator[bytes]:
        """In ranges, because libvirt reads ahead without limit while the receiver is slow."""
        volume = self._volume(name)
        for offset in range(0, self.size(name), DOWNLOAD_RANGE):
            with self._stream() as stream:
                volume.download(stream, offset, DOWNLOAD_RANGE)
                while chunk := stream.recv(CHUNK):
                    yield chunk

    def copy_from(self, source: "Libvirtd", name: str) -> int:
        size = source.size(name)
        self.upload(name, source.download(name), size)
        return size

    def size(self, name: str) -> int:
        size: int = self._volume(name).infoFlags(libvirt.VIR_STORAGE_VOL_GET_PHYSICAL)[2]
        return size

    def _volume(self, name: str) -> Any:
        if (volume := self.volumes().get(name)) is None:
            raise HostError(f"{name} is missing from {self._host.name}")
        return volume

    @contextmanager
    def _stream(self) -> Iterator[Any]:
        stream = self.connection.newStream()
        try:
            yield stream
        except BaseException:
            with suppress(libvirt.libvirtError):
                stream.abort()
            raise
        stream.finish()


_EVENT_LOOP_LOCK = threading.Lock()


def _run_event_loop() -> None:
    with _EVENT_LOOP_LOCK:
        _start_event_loop()


@cache
def _start_event_loop() -> None:
    """Without it libvirt sends no keep-alive probes, and a call to a frozen host never returns."""

    def loop() -> None:
        while True:
            libvirt.virEventRunDefaultImpl()

    libvirt.registerErrorHandler(lambda *_: None, None)  # errors are raised, and need not be printed too
    libvirt.virEventRegisterDefaultImpl()
    threading.Thread(target=loop, name="libvirt events", daemon=True).start()
