"""`haizead generate`."""

from argparse import Namespace

from haizead.cli.workloads import config_for, given_flags, workload_for, write_as
from haizead.config.inputs import files_of
from haizead.formats.errors import InputError
from haizead.formats.overwriting import refuse_overwriting
from haizead.simulation.setup import generated, with_site
from haizead.workloads.options import Recipe
from haizead.workloads.workload import Workload


def run(args: Namespace) -> int:
    config = config_for(Namespace(config=args.config, set=args.set, hosts=args.hosts))
    config = config.with_keys("workload", generate=given_flags(args, Recipe))
    refuse_overwriting([args.out], [args.into, *files_of(config)])
    trace = workload_for([args.into], config) if args.into else Workload()
    if args.into and (args.leases or not trace.arrivals):
        raise InputError("--into: takes a trace with leases in it, whose period and --load decide how many are made")
    config = with_site(config, trace, args.hosts)
    workload = Workload(generated(config, trace.arrivals), hosts=args.hosts and int(float(args.hosts)))
    write_as(workload, args.to, args.out)
    return 0
