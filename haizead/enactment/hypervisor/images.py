"""Base images in a host's pool."""

from functools import partial

from haizead.enactment.catalogue import ImageFile
from haizead.enactment.hypervisor.naming import COMPLETE
from haizead.enactment.hypervisor.node import CHUNK, Node


def stage(node: Node, base: str, file: ImageFile) -> int:
    """Returns the number of bytes that it had to send."""
    if _has(node, base):
        return 0
    with file.path.open("rb") as content:
        node.upload(base, iter(partial(content.read, CHUNK), b""), file.bytes)
    node.create(base + COMPLETE)
    return file.bytes


def stage_from(node: Node, base: str, source: Node) -> int:
    """A VM that moves needs the very version that it booted from, which the catalogue may no longer have."""
    if _has(node, base):
        return 0
    sent = copy(source, node, base)
    node.create(base + COMPLETE)
    return sent


def copy(source: Node, destination: Node, name: str) -> int:
    size = source.size(name)
    destination.upload(name, source.download(name), size)
    return size


def evict(node: Node, base: str) -> None:
    node.delete([base + COMPLETE, base])


def _has(node: Node, base: str) -> bool:
    if {base, base + COMPLETE} <= node.volumes().keys():
        return True
    node.delete([base + COMPLETE])
    return False
