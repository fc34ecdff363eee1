"""Writes a run's result files. An earlier run's files are replaced only when this one is complete."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from haizea._atomic_files import replacing
from haizead.formats.fast_lease_json import FastLeaseEncoder
from haizead.formats.lease_view import LeaseViewer
from haizead.model.lease import Lease
from haizead.model.resources import in_user_units
from haizead.model.site import Site

_NAMES = ("summary.json", "site.json", "leases.jsonl")  # the first is put in place last, and marks a finished run


class ResultFiles:
    def __init__(self, folder: Path, site: Site, origin: int, stack: ExitStack) -> None:
        """The files appear when the stack is left without an error."""
        folder.mkdir(parents=True, exist_ok=True)
        self._site = site
        self._drafts = {name: stack.enter_context(replacing(folder / name)) for name in _NAMES}
        self._viewer = LeaseViewer(site.names, (lambda time: time - origin) if origin else int)
        self._fast_line = FastLeaseEncoder(site.names, origin).line_of
        self._encode = json.JSONEncoder(check_circular=False).encode
        self._leases = stack.enter_context(self._drafts["leases.jsonl"].open("w"))
        self._next_id = 1
        self._early: dict[int, str] = {}  # leases that settled before one with a lower id

    def add(self, lease: Lease) -> None:
        self._early[lease.id] = self._fast_line(lease) or self._encode(self._viewer.view(lease)) + "\n"
        while line := self._early.pop(self._next_id, None):
            self._leases.write(line)
            self._next_id += 1

    def finish(self, summary: dict[str, Any]) -> None:
        self._leases.writelines(line for _, line in sorted(self._early.items()))  # a backup's ids have gaps
        hosts = {self._site.names.format(kind.hosts): in_user_units(kind.resources) for kind in self._site.classes}
        self._drafts["site.json"].write_text(json.dumps({"hosts": hosts}, indent=2) + "\n")
        self._drafts["summary.json"].write_text(json.dumps(summary, indent=2) + "\n")
