"""Single steps of the scheduler, in this process."""

import gc
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median, quantiles

from benchmarks.timing import Figure, compared
from haizead.config.configuration import Config
from haizead.config.files import load_config
from haizead.manager import Manager
from haizead.model.request import Request
from haizead.model.resources import DEFAULT_VM, Group
from haizead.simulation.generator import generate
from haizead.simulation.loop import Simulation
from haizead.workloads.options import Recipe

ENDS_TIMED = 300
HORIZON_S = 90 * 86400


def site_of(hosts: int) -> Config:
    return load_config(None).with_identical_hosts(hosts, DEFAULT_VM)


def reservation(random: Random, after: int) -> Request:
    """Of 1 to 64 VMs for 1 to 8 hours, within 90 days."""
    groups, start = (Group(int(65 ** random.random()), DEFAULT_VM),), after + random.randint(1, HORIZON_S)
    return Request("reservation", groups, random.randint(3600, 8 * 3600), preemptible=False, start=start)


def queue(_: Namespace, __: Path) -> Iterator[Figure]:
    def seconds_an_end(waiting: int) -> float:
        config = site_of(256)
        requests = generate(Recipe(leases=waiting + ENDS_TIMED, mix={"best_effort": 1}), 256, [])
        simulation = Simulation(Manager(config.site(), config.settings()), config.simulated_hosts())
        ends = simulation.run([(0, request) for _, request in requests])
        next(ends)
        began = time.perf_counter()
        count = len(list(islice(ends, ENDS_TIMED)))
        return (time.perf_counter() - began) / count

    long, short = (min(seconds_an_end(waiting) for _ in range(3)) for waiting in (10_000, 1000))
    yield compared("an event with 10,000 / 1,000 leases waiting", long, short, 3)


def admission(_: Namespace, __: Path) -> Iterator[Figure]:
    def times_with(booked: int) -> list[float]:
        config, random, times = site_of(10_000), Random(0), []
        manager = Manager(config.site(), config.settings())
        for _ in range(booked):
            manager.submit(reservation(random, 0))
        gc.collect()
        for request in [reservation(random, 0) for _ in range(2000)]:
            began = time.perf_counter()
            lease = manager.submit(request)
            times.append(time.perf_counter() - began)
            assert lease.state == "scheduled"
            manager.control.cancel(lease)
        return times

    many, few = times_with(100_000), times_with(1000)
    yield compared(
        "admitting a reservation on 10,000 hosts with 100,000 / 1,000 booked, median", median(many), median(few), 5
    )
    yield compared(
        "with 100,000 booked, its 99th percentile / its median", quantiles(many, n=100)[-1], median(many), 20
    )


PARTS = {part.__name__: part for part in (queue, admission)}
