"""Synthetic workloads, from a seed."""

from collections.abc import Mapping
from itertools import accumulate
from math import ceil, log
from random import Random
from typing import Any

from haizead.formats.errors import InputError
from haizead.model.request import Kind, Request
from haizead.model.resources import DEFAULT_VM, Group
from haizead.workloads.options import Recipe
from haizead.workloads.workload import Arrival

USUAL_MIX: dict[str, float] = {"best_effort": 70, "reservation": 10, "immediate": 5, "deadline": 15}
SPREAD = 1.0  # the standard deviation of the logarithm of a duration
MOST_INJECTED = 1_000_000


def generate(recipe: Recipe, room: int, trace: list[Arrival]) -> list[Arrival]:
    """`room` is how many VMs the site holds. With a `trace`, they are spread over its period, and go with it."""
    maker = _Maker(recipe, room, recipe.mix or ({"reservation": 1.0} if trace else USUAL_MIX))
    random, rate = maker.random, (recipe.load or (0.1 if trace else 0.8)) * room
    if trace:
        first, period, requests, work = trace[0][0], trace[-1][0] - trace[0][0], list[Request](), 0
        while work < rate * period:
            requests.append(maker.request(f"injected-{len(requests) + 1}"))
            work += _work(requests[-1])
            if len(requests) > MOST_INJECTED:
                raise InputError(f"that load would take more than {MOST_INJECTED:,} leases; make them longer")
    else:
        requests = [maker.request(str(number)) for number in range(1, recipe.leases + 1)]
        first, period = 0, round(sum(map(_work, requests)) / rate)
    *moments, whole = accumulate(random.expovariate(1) for _ in range(len(requests) + 1))
    return [
        maker.arriving(each, first + int(period * moment / whole))
        for each, moment in zip(requests, moments, strict=True)
    ]


def _work(request: Request) -> int:
    return request.groups[0].vms * (request.runtime or request.duration)


class _Maker:
    def __init__(self, recipe: Recipe, room: int, mix: Mapping[str, float]) -> None:
        if not room or not any(mix.values()):
            raise InputError(
                "the mix has no lease in it" if room else "the site has no room for a VM of 1 CPU and 1 GiB"
            )
        self.random = Random(recipe.seed)
        self._recipe = recipe
        self._kinds: list[Any] = [kind.replace("_", "-") for kind in sorted(mix)]
        self._weights = list(accumulate(mix[kind] for kind in sorted(mix)))
        self._widest = min(room, recipe.most_vms or ceil(room / 4))

    def request(self, name: str) -> Request:
        random, recipe = self.random, self._recipe
        kind: Kind = random.choices(self._kinds, cum_weights=self._weights)[0]
        vms = min(self._widest, int((self._widest + 1) ** random.random()))
        needed = ceil(min(random.lognormvariate(log(recipe.duration), SPREAD), 24 * recipe.duration))
        # People ask for more time than their jobs need.
        is_flexible = kind in ("best-effort", "deadline")
        duration = ceil(needed * random.uniform(1, 3 if kind == "best-effort" else 1) / 60) * 60
        project = f"p{random.randint(1, recipe.projects)}" if recipe.projects else "default"
        bid = None if recipe.bid is None else round(recipe.bid * random.uniform(0.5, 1.5) * vms * duration / 3600, 4)
        runtime = needed if kind == "best-effort" else None
        return Request(
            kind=kind,
            groups=(Group(vms, DEFAULT_VM),),
            duration=duration,
            name=name,
            runtime=runtime,
            preemptible=is_flexible,
            project=project,
            bid=bid,
        )

    def arriving(self, request: Request, time: int) -> Arrival:
        if request.kind == "reservation":
            return time, request._replace(start=time + self._recipe.notice)
        if request.kind == "deadline":
            return time, request._replace(deadline=time + int(request.duration * self.random.uniform(1.5, 6)))
        return time, request
