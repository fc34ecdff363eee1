"""`haizead report`."""

import os
from argparse import Namespace
from importlib.util import find_spec

from haizead.cli.output import output
from haizead.formats.errors import InputError
from haizead.formats.results import Results
from haizead.simulation.report import NEEDS_PLOTLY, report_page


def run(args: Namespace) -> int:
    if not find_spec("plotly"):
        raise InputError(NEEDS_PLOTLY)
    folders = [folder.resolve() for folder in args.results]
    common = os.path.commonpath([folder.parent for folder in folders])
    page = report_page(
        [(os.path.relpath(folder, common), Results(given)) for folder, given in zip(folders, args.results, strict=True)]
    )
    with output(args.out) as file:
        file.write(page)
    print(f"Open {args.out} in a browser.")
    return 0
