"""Small sites with rules, and whether any placement at all would hold their reservations."""

from collections import Counter
from itertools import combinations_with_replacement, product
from random import Random

from tests.support import checker
from tests.support.scenarios import SteppedManager

SIZES = [(2, 2048), (4, 4096), (4, 8192), (8, 8192)]
SHAPES = [(1, 1024), (2, 1024), (2, 4096), (4, 2048)]
REQUESTS = 5


def draw_case(seed):
    """Hosts, and reservations that overlap."""
    random, hosts = Random(seed), []
    for number in range(random.randint(3, 5)):
        labels = {"rack": random.choice(["r1", "r2", "r3"]), "ssd": random.choice(["yes", "no"])}
        resources = dict(zip(("cpu", "memory"), random.choice(SIZES), strict=True))
        hosts.append({"names": f"node{number}", "resources": resources, "labels": labels})

    def rules(chance):
        kinds = [{"where": {label: value}} for label, value in random.choice(hosts)["labels"].items()]
        kinds += [{rule: label} for rule in ("spread", "together") for label in ("rack", "host")] + [
            {"exclusive": True}
        ]
        return {
            key: value for kind in random.sample(kinds, 2) if random.random() < chance for key, value in kind.items()
        }

    def group(most):
        return {
            "vms": random.randint(1, most),
            "resources": dict(zip(("cpu", "memory"), random.choice(SHAPES), strict=True)),
        }

    def request():
        size = {"groups": [group(2) | rules(0.3), group(2) | rules(0.3)]} if random.random() < 0.3 else group(3)
        return size | rules(0.5) | {"start": random.choice([100, 200, 300]), "duration": random.choice([100, 200])}

    return hosts, [request() for _ in range(REQUESTS)]


def can_all_fit(hosts, requests):
    """Any of them may have any hosts."""
    labels, capacity = checker.labels_of(hosts), {host["names"]: host["resources"] for host in hosts}

    def ways(request):
        groups = request.get("groups", [request])
        for chosen in product(*(combinations_with_replacement(capacity, group["vms"]) for group in groups)):
            use, alone = Counter(), checker.exclusive_hosts(request, chosen)
            for group, on in zip(groups, chosen, strict=True):
                for host, (name, amount) in product(on, group["resources"].items()):
                    use[host, name] += amount
            if all(use[host, name] <= capacity[host][name] for host, name in use) and not checker.broken_rule(
                request, chosen, labels
            ):
                use = {(host, name): capacity[host][name] if host in alone else use[host, name] for host, name in use}
                times = range(request["start"], request["start"] + request["duration"], 100)
                yield frozenset(((time, *key), amount) for time in times for key, amount in use.items())

    def extend(options, taken):
        if not options:
            return True
        first, *rest = sorted(options, key=len)
        for way in first:
            after = taken + Counter(dict(way))
            left = [
                [each for each in ways if all(after[key] + amount <= capacity[key[1]][key[2]] for key, amount in each)]
                for ways in rest
            ]
            if all(left) and extend(left, after):
                return True
        return False

    return extend([set(ways(request)) for request in requests], Counter())


def verdicts(seed):
    """For each request in turn: whether it is accepted, and whether it could be, beside those that were."""
    hosts, requests = draw_case(seed)
    scheduler, accepted, found = SteppedManager(hosts), [], []
    for request in requests:
        is_accepted = scheduler.submit(**request)["state"] != "rejected"
        found.append((is_accepted, can_all_fit(hosts, [*accepted, request])))
        accepted += [request] * is_accepted
    scheduler.run_until(600)
    checker.assert_sound([*map(scheduler.view, scheduler.leases)], hosts)
    return found
