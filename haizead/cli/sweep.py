"""`haizead sweep`."""

import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from haizead.cli.output import output, warn
from haizead.config.files import is_ini
from haizead.config.grid import SweepRun, read_grid
from haizead.config.original_multi import read_multi
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.results import Results
from haizead.formats.validation import validate
from haizead.simulation import sweep
from haizead.simulation.report import NEEDS_PLOTLY, report_page


def run(args: Namespace) -> int:
    found, usual = read_multi(args.grid) if is_ini(args.grid) else (read_grid(args.grid), None)
    if not (out := args.out or usual):
        raise InputError("name a directory for the results with --out")
    jobs = args.jobs and validate(values.whole_number(1, 10_000), args.jobs, "--jobs")
    out.mkdir(parents=True, exist_ok=True)
    planned = {out.absolute() / "runs" / sweep.folder_name(each): each for each in found}
    pending = {folder: each for folder, each in planned.items() if not (folder / "summary.json").exists()}
    print(f"Runs: {len(planned):,}, of which {len(planned) - len(pending):,} are finished already.", flush=True)
    outcomes = sweep.run_on_dask(pending, args.dask) if args.dask and pending else sweep.run_locally(pending, jobs)
    troubles: dict[Path, str] = {}
    for count, (folder, trouble) in enumerate(tqdm(outcomes, total=len(pending), disable=None, leave=False), 1):
        troubles |= {folder: trouble} if trouble else {}
        if trouble or not sys.stderr.isatty():
            tqdm.write(f"{count}/{len(pending)} {folder.name}: {trouble or 'done'}", sys.stderr)
    with output(out / "results.csv") as file:
        sweep.write_table(file, planned, troubles)
    done = {folder: each for folder, each in planned.items() if folder not in troubles}
    report = _write_report(out / "report.html", done)
    print(f"{len(done):,} done, {len(troubles):,} failed. See {out / 'results.csv'}{report}.")
    return int(bool(troubles))


def _write_report(path: Path, done: dict[Path, SweepRun]) -> str:
    if not done or not find_spec("plotly"):
        path.unlink(missing_ok=True)
        warn([NEEDS_PLOTLY] * bool(done))
        return ""
    first = next(iter(done.values())).labels
    varying = [key for key in first if any(each.labels[key] != first[key] for each in done.values())]
    runs = [
        (", ".join(_caption(key, each.labels[key]) for key in varying) or folder.name, Results(folder))
        for folder, each in done.items()
    ]
    with output(path) as file:
        file.write(report_page(runs))
    return f" and {path}"


def _caption(key: str, label: str) -> str:
    return label if key in ("workload", "profile", "trace") else f"{key.rpartition('.')[2]} {label or 'none'}"
