"""`site.images`, and the `image.*` methods."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from haizea.common import replies
from haizea.common.faults import Fault, FaultCode
from haizead.contract.lease_view import View, image_view
from haizead.drivers.catalogue import inspect_image
from haizead.features.images.library import ImageLibrary, OwnImage
from haizead.features.leases.requests import NAMED_IN_A_PROJECT, require_project, the_one_named
from haizead.features.leases.views import LiveViews
from haizead.features.machines.methods import MACHINE_FIELDS, MachineApi, refusing, require_one
from haizead.features.users.access import AccessControl
from haizead.formats import values
from haizead.formats.validation import record
from haizead.model.identities import name_of
from haizead.runtime.caller import Caller
from haizead.runtime.engine import Engine
from haizead.runtime.method import Fields, method
from haizead.scheduler.placement.reasons import name_leases

_SAVE = record(MACHINE_FIELDS | {"name": values.name}, required=["id", "name"])


class ImageApi:
    def __init__(self, engine: Engine, library: ImageLibrary, access: AccessControl) -> None:
        self._engine = engine
        self._library = library
        self._access = access

    @method("site.images", "GET /images", returns=list[replies.Image])
    async def _list(self, _: Fields, caller: Caller) -> list[View]:
        """Returns the images that a lease may name, as {id, size}.
        One of a project's has {project, user, added, published} too, and sha256 if it was uploaded."""
        return await self._engine.in_slices(caller, self._views(caller))

    @method("image.save", "POST /leases/{id}/save-image", takes=_SAVE, returns=replies.Image)
    async def _save(self, fields: Fields, caller: Caller) -> View:
        """{id, machine, name}
        Makes an image for the lease's project from a VM, without its keys and user data, and returns it.
        The VM shuts down for that, and boots again. The call may take minutes."""
        engine, library, most = self._engine, self._library, self._access.limits.image_size
        lease, vm = await MachineApi(engine, LiveViews(engine, self._access.users)).find(
            fields, caller, must_be_active=True
        )
        require_project(caller, lease.request.project)
        require_one(lease, fields, caller)
        base = lease.request.setup_of(vm.group).image
        has_ssh = not base or base.id not in library.without_ssh
        with self._access.holding(caller, "streams"):
            async with library.drafting(engine, fields["name"], lease.request.project, caller.id, has_ssh) as draft:
                admit = partial(library.admit, engine, draft, most)
                admit(1)  # so that no VM is shut down for a project that has no room at all
                with refusing(lease, vm):
                    await engine.driver.save_image(vm, base, draft.path, admit)
                entry = await library.add(engine, draft, most)
        return await told(engine, entry, "saved", caller)

    @method("image.remove", "DELETE /images/{name}", takes=NAMED_IN_A_PROJECT, returns=replies.Image)
    async def _remove(self, fields: Fields, caller: Caller) -> View:
        """{name, project}
        Deletes an image of a project's, and returns it. Kept disks that were made from it go on working."""
        async with self._engine.command(caller, changes=True):
            entry = self._find(fields, caller)
            is_theirs = caller.owns(entry.user) or caller.manages(entry.project)
            if not caller.is_admin and (entry.is_published or not is_theirs):
                who = "admins" if entry.is_published else "its owner and its project's managers"
                raise Fault(FaultCode.NOT_ALLOWED, f"only {who} remove the image {entry.name}")
            if users := self._engine.manager.leases_needing(entry.image.id):
                raise Fault(FaultCode.CONFLICT, f"the image {entry.name} is needed by {name_leases(users)}")
        await self._library.remove(self._engine, entry)
        return await told(self._engine, entry, "removed", caller)

    @method(
        "image.publish", "POST /images/{name}/publish", takes=NAMED_IN_A_PROJECT, returns=replies.Image, for_admins=True
    )
    async def _publish(self, fields: Fields, caller: Caller) -> View:
        """{name, project}
        Lets every project name the image, and returns it."""
        entry = await self._library.publish(self._engine, self._find(fields, caller))
        return await told(self._engine, entry, "published", caller)

    def _find(self, fields: Fields, caller: Caller) -> OwnImage:
        own = self._library.own.values()
        if fields["name"] in self._library.catalogue and all(each.name != fields["name"] for each in own):
            raise Fault(FaultCode.NOT_ALLOWED, f"the image {fields['name']} is in the operator's catalogue")
        return the_one_named("image", (each for each in own if _is_for(caller, each)), fields, caller)

    def _views(self, caller: Caller) -> Iterator[View]:
        for image_id, path in self._library.catalogue.items():
            with suppress(OSError):
                yield image_view(inspect_image(image_id, path).image)
        own = sorted(self._library.own.values(), key=lambda each: (each.project, each.name))
        yield from (_view(each) for each in own if _is_for(caller, each))


async def told(engine: Engine, entry: OwnImage, what: str, caller: Caller) -> View:
    """Logs the event, and returns the image's view."""
    engine.record_event("image", name=entry.name, project=entry.project, what=what, by=caller.name)
    await engine.all_saved()
    return _view(entry)


def _is_for(caller: Caller, entry: OwnImage) -> bool:
    return entry.is_published or caller.may_use(entry.project)


def _view(entry: OwnImage) -> View:
    optional = {"user": name_of(entry.user), "sha256": entry.sha256}
    facts = {"project": entry.project, "added": values.iso_time(entry.added), "published": entry.is_published}
    return image_view(entry.image) | facts | {name: value for name, value in optional.items() if value}
