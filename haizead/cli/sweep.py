"""`haizead sweep`."""

import sys
from argparse import Namespace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from haizead.cli.output import output, warn
from haizead.config.files import is_ini
from haizead.config.grid import read_grid
from haizead.config.original_multi import read_multi
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.overwriting import refuse_overwriting
from haizead.formats.validation import validate
from haizead.simulation import sweep
from haizead.simulation.provenance import sha256_of
from haizead.simulation.report.page import NEEDS_PLOTLY, report_page
from haizead.simulation.variants import ALIKE, Variant, means_table, variants_of_sweep


def run(args: Namespace) -> int:
    found, usual = read_multi(args.grid) if is_ini(args.grid) else (read_grid(args.grid), None)
    if not (out := args.out or usual):
        raise InputError("name a directory for the results with --out")
    jobs = args.jobs and validate(values.whole_number(1, 10_000), args.jobs, "--jobs")
    if unseeded := sum("seed" in each.labels and not each.has_chance for each in found):
        advice = "give them workload.generate, workload.failures, or a policy with a seed among its options"
        warn([f"seeds have no effect on {unseeded:,} of the runs, in which nothing is random; {advice}"])
    sha256 = cache(sha256_of)
    planned = {out.absolute() / "runs" / sweep.folder_name(each, sha256): each for each in found}
    written = [out / name for name in ("results.csv", "means.csv", "report.html")]
    written += [path for folder in planned for path in sweep.files_of_run(folder)]
    refuse_overwriting(written, {args.grid, *(path for each in found for path in each.inputs)})
    out.mkdir(parents=True, exist_ok=True)
    pending = {folder: each for folder, each in planned.items() if not sweep.is_finished(folder, sha256)}
    print(f"Runs: {len(planned):,}, of which {len(planned) - len(pending):,} are finished already.", flush=True)
    outcomes = sweep.run_on_dask(pending, args.dask) if args.dask and pending else sweep.run_locally(pending, jobs)
    troubles: dict[Path, str] = {}
    for count, (folder, trouble) in enumerate(tqdm(outcomes, total=len(pending), disable=None, leave=False), 1):
        if trouble:
            troubles[folder] = trouble
        if trouble or not sys.stderr.isatty():
            tqdm.write(f"{count}/{len(pending)} {folder.name}: {trouble or 'done'}", sys.stderr)
    with output(out / "results.csv") as file:
        sweep.write_table(file, planned, troubles)
    variants = variants_of_sweep(out)
    with output(out / "means.csv") as file:
        sweep.write_rows(file, means_table(variants))
    if alike := sum(each.runs_are_alike for each in variants):
        warn([f"{alike:,} of the {len(variants):,} rows of means.csv have no interval: {ALIKE}"])
    report = _write_report(out / "report.html", variants)
    print(f"{len(planned) - len(troubles):,} done, {len(troubles):,} failed. See {out / 'results.csv'}{report}.")
    return int(bool(troubles))


def _write_report(path: Path, variants: list[Variant]) -> str:
    if not (has_runs := any(each.runs for each in variants)) or not find_spec("plotly"):
        path.unlink(missing_ok=True)
        if has_runs:
            warn([NEEDS_PLOTLY])
        return ""
    with output(path) as file:
        file.write(report_page(variants))
    return f" and {path}"
