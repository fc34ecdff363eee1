"""Reads the files of `haizead simulate --out`, and writes them for other programs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from haizea.common.csv_text import write_csv
from haizead.formats.bars import Layout
from haizead.formats.errors import InputError
from haizead.formats.lines import opened
from haizead.model.hostnames import expand
from haizead.workloads.writing import SwfWriter

View = dict[str, Any]  # a lease or a part of one, as read from JSON

BATSIM_COLUMNS = (
    *("job_id", "workload_name", "submission_time", "requested_number_of_resources", "requested_time", "success"),
    *("starting_time", "execution_time", "finish_time", "waiting_time", "turnaround_time", "stretch"),
    "allocated_resources",
)


class Results:
    def __init__(self, folder: Path) -> None:
        if not (folder / "leases.jsonl").is_file():
            raise InputError(f"{folder}: not a directory that 'haizead simulate --out' has written")
        self.folder = folder
        site = self._read("site.json", "hosts")
        self._host_groups: dict[str, dict[str, float]] = site["hosts"]
        self.outages: list[View] = site.get("outages", [])

    def layout(self) -> Layout:
        return Layout((expand(names), size) for names, size in self._host_groups.items())

    @cached_property
    def summary(self) -> dict[str, Any]:
        return dict(self._read("summary.json", "leases"))

    @cached_property
    def figures(self) -> dict[str, float]:
        """The plain numbers of the summary, and two that follow from them."""
        figures = {name: value for name, value in self.summary.items() if type(value) in (int, float)}
        with self.explaining_damage():
            figures["unfinished"] = figures["leases"] - sum(figures[state] for state in ("done", "rejected", "failed"))
            if "useful_utilization" in figures:
                figures["lost_utilization"] = figures["utilization"] - figures["useful_utilization"]
        return figures

    def sources(self) -> list[Path]:
        """The files that the run was made from."""
        with self.explaining_damage():
            return [Path(each["path"]) for each in self.summary.get("provenance", {}).get("inputs", ())]

    def last_bids(self) -> dict[int, int]:
        """When each lease that waited in an auction was last in a round."""
        rounds = self._lines("rounds.jsonl") if (self.folder / "rounds.jsonl").exists() else ()
        return {bid["lease"]: each["time"] for each in rounds for bid in each["bids"]}

    @contextmanager
    def explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{self.folder}: its files are not as a simulation writes them ({error!r})") from None

    def leases(self) -> Iterator[View]:
        return self._lines("leases.jsonl")

    def _lines(self, name: str) -> Iterator[View]:
        with opened(path := self.folder / name, "rt", encoding="utf-8") as file:
            for number, line in enumerate(file, 1):
                yield _parsed(line, f"{path}, line {number}")

    def _read(self, name: str, key: str) -> Any:
        with opened(self.folder / name, "rt", encoding="utf-8") as file:
            content = _parsed(file.read(), str(self.folder / name))
        if not isinstance(content, dict) or key not in content:
            raise InputError(f"{self.folder / name}: has no {key}")
        return content


def has_lost_its_work(lease: View, step: View) -> bool:
    return bool(step.get("lost") or lease.get("lost_host") or lease["state"] == "failed")


def write_results_as_swf(results: Results, file: TextIO) -> None:
    """The wait is up to the first start, and the run time is the work that was kept."""
    swf = SwfWriter(file, len(results.layout().hosts))
    for lease in results.leases():
        work = sum(step["end"] - step["start"] for step in _runs(lease) if not step.get("lost"))
        wait = lease["start"] - lease["submitted"] if "start" in lease else -1
        swf.add(
            lease,
            lease["submitted"],
            wait,
            work or -1,
            1 if _has_succeeded(lease) else 0 if lease["state"] in ("done", "failed") else 5,
        )


def write_results_as_batsim(results: Results, file: TextIO) -> None:
    """A row is an unbroken run, so a lease that was preempted has several."""

    def job_rows() -> Iterator[tuple[object, ...]]:
        yield BATSIM_COLUMNS
        layout = results.layout()
        for lease in results.leases():
            name = lease["name"] or lease["id"]
            for number, run in enumerate(_runs(lease), 1):
                submitted, start, end = lease["submitted"], run["start"], run["end"]
                spans = sorted(span for hosts in run["hosts"] for span in layout.spans_of(hosts))
                yield (
                    *(f"{name}#{number}" if number > 1 else f"{name}", lease["project"], submitted),
                    *(lease["vms"], lease["duration"], int(_has_succeeded(lease) and not run.get("lost"))),
                    *(start, end - start, end, start - submitted, end - submitted),
                    round((end - submitted) / max(1, end - start), 6),
                    " ".join(f"{first}-{stop - 1}" if stop > first + 1 else str(first) for first, stop in spans),
                )

    write_csv(file, job_rows())


def _has_succeeded(lease: View) -> bool:
    return lease["state"] == "done" and not lease.get("cut_short") and not lease.get("lost_host")


def _runs(lease: View) -> list[View]:
    return [step for step in lease["reservations"] if step["type"] == "vm"]


def _parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{where}: not whole JSON") from None
