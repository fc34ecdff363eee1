"""Holds a request's image against the catalogue."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from haizead.drivers.catalogue import inspect_image
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, suggestion
from haizead.model.request import Image
from haizead.service.api.method import Fields

log = logging.getLogger(__name__)


class Images:
    def __init__(self, catalogue: Mapping[str, Path]) -> None:
        self._catalogue = catalogue

    def on_offer(self) -> list[Image]:
        images = []
        for image_id, path in self._catalogue.items():
            with suppress(OSError):
                images.append(inspect_image(image_id, path).image)
        return images

    def completed(self, fields: Fields) -> Fields:
        """With a catalogue, every VM has one of its images, by default the first, at the size that it really has."""
        if not self._catalogue:
            return fields
        image_id = fields["image"]["id"] if "image" in fields else next(iter(self._catalogue))
        found: dict[str, Fields] = {}  # each file is looked at once, so that it has one size

        def real(image_id: str, place: str) -> Fields:
            if image_id not in found:
                found[image_id] = self._inspect(image_id, place)
            return {"image": found[image_id]}

        groups = [
            group | real(group["image"]["id"], f"groups[{number}].image") if "image" in group else group
            for number, group in enumerate(fields.get("groups", ()))
        ]
        if "image" in fields or not groups or not all("image" in group for group in groups):
            fields = fields | real(image_id, "image")
        return fields | {"groups": groups} if groups else fields

    def _inspect(self, image_id: str, place: str) -> Fields:
        if image_id not in self._catalogue:
            raise InputError(f"{place}: there is no image {quoted(image_id)}; {suggestion(image_id, self._catalogue)}")
        try:
            image = inspect_image(image_id, self._catalogue[image_id]).image
        except OSError as error:
            log.warning("The image %s cannot be used: %s", image_id, error)
            raise InputError(f"{place}: the file of {image_id} cannot be used; the daemon's log says why") from None
        return {"id": image.id, "size": image.size_mib}
