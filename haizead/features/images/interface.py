"""What other features may ask of images."""

from typing import Protocol

from haizead.contract import replies
from haizead.contract.calls import NewLease
from haizead.drivers.naming import Vm
from haizead.feature import Interface
from haizead.model.lease import Lease
from haizead.model.request import Request
from haizead.runtime.caller import Caller


class ImagesForRequests(Protocol):
    def request_for(self, caller: Caller, fields: NewLease) -> Request:
        """With the images that it names, or those that its disks were made from."""

    def require_still_there(self, request: Request, needs_images: bool = False) -> None: ...


class ImageSaving(Protocol):
    async def save(self, lease: Lease, vm: Vm, name: str, caller: Caller) -> replies.Image:
        """Makes an image for the lease's project from that VM, and returns its view."""


IMAGES_FOR_REQUESTS = Interface[ImagesForRequests]("images for requests")
IMAGE_SAVING = Interface[ImageSaving]("the saving of images")
