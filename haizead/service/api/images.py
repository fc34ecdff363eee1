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
        """With a catalogue, every lease has one of its images, by default the first, at the size that it really has."""
        if not self._catalogue:
            return fields
        image_id = fields["image"]["id"] if "image" in fields else next(iter(self._catalogue))
        if image_id not in self._catalogue:
            raise InputError(f"image: there is no image {quoted(image_id)}; {suggestion(image_id, self._catalogue)}")
        try:
            image = inspect_image(image_id, self._catalogue[image_id]).image
        except OSError as error:
            log.warning("The image %s cannot be used: %s", image_id, error)
            raise InputError(f"image: the file of {image_id} cannot be used; the daemon's log says why") from None
        return fields | {"image": {"id": image.id, "size": image.size_mib}}
