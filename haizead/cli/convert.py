"""`haizead convert`."""

from argparse import Namespace
from pathlib import Path

import yaml

from haizead.cli.output import output, warn
from haizead.cli.workloads import config_for, workload_for, write_as
from haizead.config.files import is_ini, load_config
from haizead.config.inputs import files_of
from haizead.config.original_ini import translate_ini
from haizead.formats.errors import InputError
from haizead.formats.overwriting import refuse_overwriting
from haizead.formats.result_folder import files_in
from haizead.simulation.result_reading import Results, write_results_as_batsim, write_results_as_swf
from haizead.workloads.options import Options
from haizead.workloads.reading import format_by_name


def run(args: Namespace) -> int:
    inputs: list[Path] = args.workloads
    kind = args.to or (args.out and format_by_name(args.out))
    has_options = args.set or any(getattr(args, key, None) for key in Options._fields)
    if len(inputs) > 1 and not args.out and not inputs[-1].exists():
        raise InputError(f"{inputs[-1]}: there is no such file; name the one to write with --out")
    refuse_overwriting([args.out], [*inputs, args.config])
    if len(inputs) == 1 and is_ini(inputs[0]):
        args.config, inputs = inputs[0], []
    if not inputs and not kind and args.config and is_ini(args.config):
        if has_options:
            raise InputError("a configuration is converted as it is, without --set or the options of workloads")
        _convert_configuration(args.config, args.out)
    elif len(inputs) == 1 and inputs[0].is_dir():
        if kind not in ("swf", "csv"):
            raise InputError("results are written as swf or csv; say which with --to, or by the name in --out")
        results = Results(inputs[0])
        refuse_overwriting([args.out], files_in(results.folder))
        if has_options:
            warn(["results are converted whole, so --set and the options of workloads have no effect"])
        with output(args.out) as file:
            (write_results_as_swf if kind == "swf" else write_results_as_batsim)(results, file)
    else:
        config = config_for(args)
        refuse_overwriting([args.out], [*(inputs or config.workload.files), *files_of(config)])
        workload = workload_for(inputs, config)
        write_as(workload, args.to, args.out)
        if kind in (None, "jsonl", "csv") and (workload.hosts or workload.site):
            where = f"--hosts {workload.hosts}" if workload.hosts else "a site in --config"
            warn([f"this format cannot name a site, so simulate it with {where}"])
    return 0


def _convert_configuration(path: Path, out: Path | None) -> None:
    config = load_config(path)
    refuse_overwriting([out], files_of(config))
    warn(config.warnings)
    with output(out) as file:
        yaml.safe_dump(translate_ini(path).tree, file, sort_keys=False)
