"""Gives a request the images that it names, or those that its disks were made from."""

import logging
from collections.abc import Sequence

from haizead.contract.request import request_of
from haizead.drivers.catalogue import MIB, inspect_image
from haizead.features.images.library import ImageLibrary
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, suggestion
from haizead.model.disks import NOWHERE, DiskSet
from haizead.model.request import SERIAL_MARK, Image, Request
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.method import Fields

log = logging.getLogger(__name__)


class RequestImages:
    def __init__(self, engine: Commands, library: ImageLibrary) -> None:
        self._engine = engine
        self._library = library

    def request_for(self, caller: Caller, fields: Fields) -> Request:
        project = caller.require_member(fields.get("project", caller.default_project))
        if "disks" in fields and (disks := self._engine.manager.kept_disks.named(project, fields["disks"])):
            caller.require_disks(disks)
            return _sized(_request_of(caller, _for_disks(fields, disks)), disks)
        disk_mib: dict[str, int] = {}  # what the disks of each image can grow to
        request = _request_of(caller, self._completed(fields, project, disk_mib))
        if not disk_mib:
            return request
        images = (request.setup_of(group).image for group in range(len(request.groups)))
        least = [disk_mib.get(image.id, image.size_mib) if image else 0 for image in images]
        return request._replace(disk_sizes=tuple(map(max, least, _asked_sizes(request))))

    def require_still_there(self, request: Request, needs_images: bool = False) -> None:
        """A call may have waited since it looked its images up. Kept disks bring their own, unless they are blank."""
        disks = self._engine.manager.kept_disks.named(request.project, request.disks or "")
        places = disks.with_seats(request.seats or ()).part_for(request).places if disks else ()
        for image in request.images() if needs_images or not places or NOWHERE in places else ():
            if SERIAL_MARK in image.id and image.id not in self._library.paths:
                raise InputError(f"image: {image.name} has been removed")

    def _completed(self, fields: Fields, project: str, disk_mib: dict[str, int]) -> Fields:
        """With a catalogue, every VM has an image, by default the first there, at the size that it really has."""
        catalogue = self._library.catalogue
        found: dict[str, Fields] = {}  # each file is looked at once, so that it has one size

        def real(asked: Fields, place: str) -> Fields:
            name = asked["id"]
            own = self._library.named(name, project)
            if not own and not catalogue and ("size" in asked or not self._names_for(project)):
                return {"image": asked}
            if name not in found:
                image, disk_mib[image.id] = self._inspect(own.image.id if own else name, project, place)
                found[name] = _as_fields(image)
            return {"image": found[name]}

        groups = [
            group | real(group["image"], f"groups[{number}].image") if "image" in group else group
            for number, group in enumerate(fields.get("groups", ()))
        ]
        if "image" in fields or (catalogue and not (groups and all("image" in group for group in groups))):
            fields = fields | real(fields.get("image") or {"id": next(iter(catalogue))}, "image")
        return fields | {"groups": groups} if groups else fields

    def _names_for(self, project: str) -> list[str]:
        own = (each.name for each in self._library.own.values() if each.is_published or each.project == project)
        return [*self._library.catalogue, *own]

    def _inspect(self, image_id: str, project: str, place: str) -> tuple[Image, int]:
        library, name = self._library, Image(image_id, 0).name
        own = library.named(name, project)
        if image_id not in library.catalogue and not (own and own.image.id == image_id):
            advice = suggestion(name, self._names_for(project))
            raise InputError(f"{place}: there is no image {quoted(image_id)}; {advice}")
        try:
            file = inspect_image(image_id, library.paths[image_id])
        except OSError as error:
            log.warning("The image %s cannot be used: %s", name, error)
            raise InputError(f"{place}: the file of {name} cannot be used; the daemon's log says why") from None
        return file.image, -(-file.disk_bytes // MIB)


def _request_of(caller: Caller, fields: Fields) -> Request:
    """`for_user` and `seats` have been checked, and are ids."""
    request = request_of({"project": caller.default_project} | fields)
    caller.require_member(request.project)
    own: Fields = {name: fields.get(name) for name in ("repeat", "end", "seats", "check_in", "heartbeat", "tags")}
    return request._replace(user=fields.get("for_user", caller.id), **own)


def _for_disks(fields: Fields, disks: DiskSet) -> Fields:
    """What it leaves out of the number of VMs and of their images is as the disks have it."""
    if bool(disks.seats) != ("seats" in fields):
        raise InputError(f"disks: {disks.name} are for a lease with{'' if disks.seats else 'out'} seats")
    groups: Sequence[Fields] = fields.get("groups") or [{"vms": disks.groups[0].vms} | fields]
    if not disks.seats and [group.get("vms", 1) for group in groups] != [group.vms for group in disks.groups]:
        counts = " + ".join(str(group.vms) for group in disks.groups)
        shape = f"groups of {counts} VMs" if len(disks.groups) > 1 else f"{counts} VM{'s' * (disks.vms > 1)}"
        raise InputError(f"disks: {disks.name} are for {shape}, so ask for the same")
    completed = []
    for group, (_, image, _) in zip(groups, disks.groups, strict=True):
        if (asked := group.get("image", fields.get("image"))) and asked["id"] != (image and image.name):
            origin = f"the image {image.name}" if image else "no image"
            raise InputError(
                f"image: the disks {disks.name} were made from {origin}; leave it out, or name other disks"
            )
        completed.append(group | ({"image": _as_fields(image)} if image else {}))
    if "groups" not in fields:
        return completed[0]
    return {name: value for name, value in fields.items() if name != "image"} | {"groups": completed}


def _sized(request: Request, disks: DiskSet) -> Request:
    for asked, group in zip(_asked_sizes(request), disks.groups, strict=True):
        if asked > group.size_mib:
            raise InputError(
                f"resources.disk: the disks {disks.name} have {group.size_mib:,} MiB each, and cannot grow"
            )
    return request._replace(disk_sizes=tuple(group.size_mib for group in disks.groups))


def _asked_sizes(request: Request) -> list[int]:
    return [dict(group.resources).get("disk", 0) for group in request.groups]


def _as_fields(image: Image) -> Fields:
    return {"id": image.id, "size": image.size_mib}
