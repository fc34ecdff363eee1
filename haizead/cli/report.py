"""`haizead report`."""

from argparse import Namespace
from importlib.util import find_spec

from haizead.cli.output import output
from haizead.formats.errors import InputError
from haizead.formats.overwriting import refuse_overwriting
from haizead.simulation.report.page import NEEDS_PLOTLY, report_page
from haizead.simulation.variants import files_behind, set_baseline, variants_in


def run(args: Namespace) -> int:
    if not find_spec("plotly"):
        raise InputError(NEEDS_PLOTLY)
    variants = variants_in(args.results)
    refuse_overwriting([args.out], files_behind(variants))
    if args.baseline:
        set_baseline(variants, args.baseline)
    page = report_page(variants)
    with output(args.out) as file:
        file.write(page)
    print(f"Open {args.out} in a browser.")
    return 0
