"""Carries out a sweep's runs, each in a process and a directory of its own."""

import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, TextIO

from haizea.common import VERSION
from haizea.common.csv_text import write_csv
from haizead.config.grid import SweepRun
from haizead.formats.errors import InputError
from haizead.formats.result_folder import files_in
from haizead.simulation.result_reading import Results

PATIENCE_S = 20  # with a Dask scheduler that does not answer


def folder_name(run: SweepRun, sha256: Callable[[Path], str | None]) -> str:
    """It changes with what is known beforehand to change the result."""
    inputs = [(str(path), sha256(path)) for path in run.inputs]
    digest = hashlib.sha256(json.dumps([VERSION, run.arguments, run.ini, run.labels, inputs]).encode())
    words = re.sub(r"[^A-Za-z0-9.+]+", "-", "_".join(Path(label).name for label in run.labels.values())).strip("-.")
    return f"{words[:80] or 'run'}-{digest.hexdigest()[:10]}"


def is_finished(folder: Path, sha256: Callable[[Path], str | None]) -> bool:
    """With inputs that are still the same, among which are the modules that its policies turned out to import."""
    try:
        return all(
            sha256(Path(each["path"])) == each["sha256"] for each in Results(folder).summary["provenance"]["inputs"]
        )
    except (InputError, KeyError):
        return False


def files_of_run(folder: Path) -> list[Path]:
    return [*files_in(folder), folder / "haizea.conf", folder / "log.txt"]


def carry_out(run: SweepRun, folder: Path) -> str:
    """Returns what went wrong, if anything did."""
    folder.mkdir(parents=True, exist_ok=True)
    arguments = [*run.arguments, f"--out={folder}"]
    if run.ini:
        (folder / "haizea.conf").write_text(run.ini)
        arguments.append(f"--config={folder / 'haizea.conf'}")
    command = [sys.executable, "-Pm", "haizead", "simulate", *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
    (folder / "log.txt").write_text(finished.stderr + finished.stdout)
    last_words = (finished.stderr.splitlines() or [f"it ended with status {finished.returncode}"])[-1]
    return last_words.removeprefix("haizead: ") if finished.returncode else ""


def run_locally(runs: dict[Path, SweepRun], jobs: int | None) -> Iterator[tuple[Path, str]]:
    pool = ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
    try:
        folders = {pool.submit(carry_out, run, folder): folder for folder, run in runs.items()}
        yield from ((folders[future], _outcome(future)) for future in as_completed(folders))
    finally:
        pool.shutdown(cancel_futures=True)


def run_on_dask(runs: dict[Path, SweepRun], address: str) -> Iterator[tuple[Path, str]]:
    try:
        import distributed
    except ImportError:
        raise InputError("--dask needs Dask: in a clone of Haizea, run pip install '.[dask]'") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=PATIENCE_S)
    except ValueError as error:
        raise InputError(f"--dask: {error}") from None
    with client:
        folders = {client.submit(carry_out, run, folder, pure=False): folder for folder, run in runs.items()}
        for future in dask.as_completed(folders):
            folder, trouble = folders[future], _outcome(future)
            is_here = trouble or (folder / "summary.json").exists()
            yield folder, trouble if is_here else "the worker does not share this file system"


def write_table(file: TextIO, runs: dict[Path, SweepRun], troubles: dict[Path, str]) -> None:
    table = []
    for folder, run in runs.items():
        figures = {} if folder in troubles else Results(folder).summary
        numbers = {name: value for name, value in figures.items() if type(value) in (int, float)}
        table.append({"run": folder.name, **run.labels, "error": troubles.get(folder, ""), **numbers})
    write_rows(file, table)


def write_rows(file: TextIO, rows: Iterable[Mapping[str, object]]) -> None:
    table = [{name: cell for name, cell in row.items() if cell is not None} for row in rows]
    columns = list(dict.fromkeys(name for row in table for name in row))
    write_csv(file, [columns, *([row.get(name, "") for name in columns] for row in table)])


def _outcome(future: Any) -> str:
    try:
        return str(future.result())
    except Exception as error:  # one lost run must not end the others
        return " ".join(str(error).split())[:300] or type(error).__name__
