"""What a driver for real hosts implements. docs/drivers.md has the rules in full."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

from haizead.drivers.catalogue import ImageFile

VmState = Literal["running", "saved", "off", "gone"]


class HostError(Exception):
    """A host could not do what it was asked to."""


class HostSettings(NamedTuple):
    name: str
    uri: str
    pool: str
    template: Path | None
    timeout: int
    lost_after: int
    poll_interval: int


class HostFacts(NamedTuple):
    cpus: int
    memory_mib: int
    free_disk_mib: int | None
    has_kvm: bool


class HostCheck(NamedTuple):
    problems: Sequence[str] = ()
    domain_type: str | None = None  # "kvm" or "qemu", if the operator has chosen one for all hosts


class Survey(NamedTuple):
    vms: dict[str, VmState]  # those of which only files are left too
    images: set[str]
    images_in_use: set[str]


class VmSpec(NamedTuple):
    name: str
    boot: int  # the number of the lease's run that boots it
    hostname: str
    description: str
    vcpus: int
    memory_mib: int
    disk_bytes: int
    image: str
    image_format: str
    ssh_key: str | None = None
    user_data: str | None = None


class HostDriver(ABC):
    """Drives one host. Its calls block, come on several threads at once, and must be safe to repeat."""

    ADVICE: ClassVar[Mapping[str, str]] = {}  # for the operator, by a part of an error's text

    def __init__(self, host: HostSettings) -> None:
        self.host = host

    @abstractmethod
    def fingerprint(self) -> HostFacts: ...

    @abstractmethod
    def survey(self, prefix: str) -> Survey: ...

    @abstractmethod
    def upload_image(self, image: str, file: ImageFile) -> int: ...

    @abstractmethod
    def fetch_image(self, image: str, source: Self) -> int: ...

    @abstractmethod
    def remove_image(self, image: str) -> None: ...

    @abstractmethod
    def start(self, spec: VmSpec) -> None: ...

    @abstractmethod
    def suspend(self, vm: str) -> bool: ...

    @abstractmethod
    def resume(self, vm: str) -> bool: ...

    @abstractmethod
    def image_of(self, vm: str) -> str: ...

    @abstractmethod
    def fetch(self, vm: str, source: Self) -> int: ...

    @abstractmethod
    def shut_down(self, vm: str) -> bool: ...

    @abstractmethod
    def kill(self, vm: str) -> None: ...

    @abstractmethod
    def remove(self, vm: str) -> None: ...

    def limit_io(self, vm: str, mib_per_s: Mapping[str, float]) -> None:
        raise HostError("its driver cannot do that")

    def address(self, vm: str) -> str | None:
        return None

    def check(self) -> HostCheck:
        return HostCheck()
