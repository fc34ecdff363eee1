"""Drives a whole manager through a random life, derived from one seed, and checks the invariants at every step."""

from heapq import heappop, heappush
from itertools import count
from random import Random

from haizead.formats.lease_view import LeaseViewer
from haizead.manager import Manager
from haizead.model import hostset
from haizead.model.booking import FOREVER, hosts_of
from haizead.model.outage import Outage
from haizead.model.request import InvalidRequestError
from haizead.model.states import FINAL
from haizead.scheduler.admitting.amender import ChangeRefusedError, resized
from haizead.simulation.loop import exit_time
from haizead.store.records import Codec
from tests.support import checker
from tests.support.lab import ask, config_of, plain_hosts
from tests.support.world import World, use_of, vms_in

REQUESTS = 40
IMAGE_SIZES = {"tiny": 100, "web": 500, "science": 1000}
MIXED_HOSTS = [
    {"names": "small[1-3]", "resources": {"cpu": 2, "memory": 4096}},
    {"names": "big[1-2]", "resources": {"cpu": 8, "memory": 8192}},
    {"names": "gpu", "resources": {"cpu": 4, "memory": 8192, "gpu": 2}},
]
IO_HOSTS = plain_hosts(4, cpu=2, memory=4096, disk_bandwidth=12, network_bandwidth=12)
PROJECTS = {
    "lab": {"quota": {"vms": 5, "book_ahead": 350}},
    "red": {"parent": "lab", "weight": 2, "quota": {"cpu": 4}},
    "blue": {"parent": "lab", "quota": {"memory": 3072, "longest_lease": 400}},
    "free": {},
}
SCHEDULING = {
    "backfilling": ["off", "aggressive", "aggressive", "conservative", 3],
    "backfill_order": ["arrival", "shortest"],
    "preemption": ["none", "reservations", "reservations", "reservations"],
    "suspension": ["none", "serial-only", "all", "all"],
    "migration": ["none", "free", "memory", "memory+disk"],
    "exclusion": ["local", "local", "global"],
    "suspend_rate": [64, 256],
    "resume_rate": [128, 512],
    "threshold_factor": [0, 1, 2.5],
    "suspend_time": [None] * 6 + [0, 3],
    "resume_time": [None] * 6 + [0, 3],
    "threshold": [None] * 4 + [0, 30],
    "boot_time": [0, 0, 4],
    "shutdown_time": [0, 0, 2, 15],
    "command_time": [0, 0, 1],
    "runtime_overhead": [0, 0, 5],
    "host_selection": ["tight", "tight", "first", "greedy", "locality"],
    "queue_order": [
        "fifo",
        "fifo",
        "auction",
        "fair",
        {"use": "drf", "options": {"depth": 2}},
        "packing",
        "tests.support.policies:Shuffle",
    ],
    "io_overbooking": [1, 1.5, 3],
    "half_life": [100, 10_000],
    "slack_threshold": [2, 2, 0, 10],
    "safety_margin": [0, 0, 25],
    "save_space": [None, None, 1],
}
IMAGES = {
    "staging": ["none", "unicast", "multicast"],
    "bandwidth": [400, 2000],
    "cache": [0, 600, 4096],
    "transfer_time": [None] * 4 + [6],
}


class Chaos:
    def __init__(self, seed, faulty, plain=False):
        """A `plain` life has neither bandwidth nor changes to leases."""
        self.plain = plain
        self.random = random = Random(seed)
        self.faulty = faulty
        self.hosts = random.choice(
            [plain_hosts(2), plain_hosts(6), plain_hosts(4, cpu=4, memory=4096), MIXED_HOSTS, *[IO_HOSTS] * (not plain)]
        )
        self.projects = random.choice([{}, PROJECTS])
        self.config = config_of(self.hosts, projects=self.projects, **self.random_settings())
        self.capacity = checker.capacity_of(self.hosts, self.config.in_force())
        self.manager = Manager(self.config.site(), self.config.settings())
        self.has_outages = faulty and random.random() < 0.5
        self.share_of_deadlines = random.choice([0, 0.3, 0.7])
        self.health = {}
        self.stored = {}
        self.world = World(self.capacity, self.config.settings())
        self.promised = {}
        self.under_way = []
        self.order = count()
        self.to_submit = REQUESTS

    def random_settings(self):
        settings = {name: self.random.choice(values) for name, values in SCHEDULING.items()}
        settings["pricing"] = {"policy": self.random.choice(["free", "fair", "random", "adaptive"]), "rate": 1}
        settings["auction"] = {"ranking": self.random.choice(["lookahead", "tsra", "k-tsra", "gvmpac"]), "round": 20}
        return settings | {"images": {name: self.random.choice(values) for name, values in IMAGES.items()}}

    def random_request(self):
        random, now = self.random, self.manager.now
        fields = {"duration": random.choice([1, 5, 20, 60, 150, 400, 400, 900])}
        if random.random() < 0.15:
            fields["groups"] = [self.random_group() for _ in range(random.randint(1, 3))]
        else:
            fields |= self.random_group()
        if random.random() < 0.35:
            fields["start"] = random.choice(["now", now, now + random.randint(1, 400), now + random.randint(1, 60)])
        elif random.random() < 0.15:
            fields["preemptible"] = False
        if random.random() < self.share_of_deadlines:
            first = now if fields.get("start", "now") == "now" else fields["start"]
            fields["deadline"] = (
                first + int(fields["duration"] * random.choice([1, 1.5, 3, 8])) + random.choice([0, 50, 900])
            )
        if random.random() < 0.3:
            fields["bid"] = random.choice([0, 0.1, 5, 100])
        if random.random() < 0.7:
            fields["image"] = random.choice([{"id": name, "size": size} for name, size in IMAGE_SIZES.items()])
        if random.random() < 0.3:
            fields["runtime"] = random.randint(1, fields["duration"])
        if self.hosts is IO_HOSTS and random.random() < 0.5:
            fields["input_hosts"] = random.choice(["node1", "node[2-3]", "node[1,4]"])
        return ask(**fields, project=random.choice(list(PROJECTS)))

    def random_group(self):
        largest = self.hosts[0]["resources"]["cpu"]
        resources = {"cpu": self.random.choice([largest] * 4 + [1, 0.5]), "memory": self.random.choice([256, 1024])}
        if self.hosts is MIXED_HOSTS and self.random.random() < 0.2:
            resources["gpu"] = 1
        for device in ("disk_bandwidth", "network_bandwidth") if self.hosts is IO_HOSTS else ():
            resources |= self.random.choice([{}, {device: 3}, {device: 7}])
        return {"vms": self.random.choice([1, 1, 1, 2, 2, 3, 4, 6]), "resources": resources}

    def run(self):
        """Returns every lease as it ended."""
        next_move = 0
        for _ in range(100_000):
            times = [self.manager.next_wakeup(), *(entry[0] for entry in self.under_way[:1]), *self.exits().values()]
            times = [time for time in times if time is not None] + [next_move] * bool(self.to_submit)
            if not times:
                return self.final_check()
            self.catch_up(max(min(times), self.manager.now))
            if self.to_submit and self.manager.now >= next_move:
                self.make_a_move()
                next_move = self.manager.now + self.random.choice([0, 0, 1, 3, 10, 40, 90])
                if not self.to_submit and self.has_outages:
                    self.end_outages()
            self.manager.serve_queue(self.random.choice([2, 1000]))
            self.act()
            self.check_plan()
        raise AssertionError("it never came to rest")

    def catch_up(self, now):
        exited = [self.manager.leases[lease_id] for lease_id, time in self.exits().items() if time <= now]
        for lease in exited:
            self.world.exit(lease.id)
        self.manager.advance(now, exited)
        while self.under_way and self.under_way[0][0] <= now:
            self.conclude(*heappop(self.under_way)[2:])
        self.act()

    def exits(self):
        return {lease.id: time for lease in self.manager.leases.values() if (time := exit_time(lease)) is not None}

    def make_a_move(self):
        dice, manager = self.random.random(), self.manager
        if dice < 0.1 and manager.leases:
            # By state first, or the brief ones would hardly ever be hit.
            state = self.random.choice(sorted({lease.state for lease in manager.leases.values()}))
            manager.cancel(self.random.choice([lease for lease in manager.leases.values() if lease.state == state]))
        elif dice < 0.2:
            self.restart()
        elif dice < 0.3:
            self.check_forecast()
        elif dice < 0.45 and self.has_outages:
            self.make_an_outage()
        elif (
            dice > 0.8
            and not self.plain
            and (unfinished := [lease for lease in manager.leases.values() if lease.state not in FINAL])
        ):
            state = self.random.choice(sorted({lease.state for lease in unfinished}))
            self.change(self.random.choice([lease for lease in unfinished if lease.state == state]))
        else:
            self.submit(self.random_request())

    def change(self, lease):
        random, wanted, before = self.random, lease.request, self.records()
        if random.random() < 0.7:
            wanted = wanted._replace(duration=max(1, int(wanted.duration * random.choice([0.5, 0.9, 1.1, 2, 5]))))
        if random.random() < 0.3 and wanted.kind in ("reservation", "deadline"):
            wanted = wanted._replace(start=self.manager.now + random.randint(0, 200))
        if random.random() < 0.2 and not wanted.written_as_groups:
            wanted = resized(wanted, random.randint(1, 4))
        try:
            self.manager.amend(lease, wanted)
        except ChangeRefusedError as error:
            longest = error.longest if error.longest != lease.request.duration else None
        except InvalidRequestError:
            assert wanted.deadline < self.manager.now
            longest = None
        else:
            longest = None
        if lease.request is not wanted:
            assert self.records() == before, "a refused change changed something"
        if longest:
            self.manager.amend(lease, wanted._replace(duration=longest))
        if lease.id in self.promised:
            self.promised[lease.id] = lease.request.start, lease.request.start + lease.request.duration
        if lease.state == "done":
            self.promised.pop(lease.id, None)

    def make_an_outage(self):
        random, manager = self.random, self.manager
        host = 1 << random.randrange(manager.site.hosts.bit_count())
        if random.random() < 0.5:
            self.set_health(host, random.choice(["up", "up", "unreachable", "lost"]))
            return
        start = manager.now + random.choice([0, 0, 20, 200])
        drain = random.choice([None, Outage(host, start, FOREVER), Outage(host, start, start + 300)])
        before = self.records()
        foreseen = manager.rehearsal().set_drain(host, drain)
        assert self.records() == before, "a preview changed something"
        assert manager.set_drain(host, drain).keys() == foreseen.keys()

    def set_health(self, hosts, health):
        self.health |= dict.fromkeys(hostset.positions(hosts), health)
        self.manager.set_health(hosts, health)

    def end_outages(self):
        self.set_health(self.manager.site.hosts, "up")
        self.manager.set_drain(self.manager.site.hosts, None)

    def submit(self, request):
        manager = self.manager
        self.to_submit -= 1
        before = self.records()
        preview = manager.preview(request)
        assert self.records() == before, "a dry run changed something"
        assert not manager.take_changes()
        lease = manager.submit(request)
        assert (lease.history[2], lease.earliest_start) == (preview.history[2], preview.earliest_start)
        assert lease.price == preview.price
        if lease.state == "rejected":
            assert self.records() == before, "a rejected request changed another lease"
            if lease.earliest_start is not None:
                again = request._replace(kind="reservation", start=lease.earliest_start, deadline=None, bid=None)
                assert manager.preview(again).state != "rejected", "the earliest start does not fit"
        elif request.kind == "reservation":
            self.promised[lease.id] = (request.start, request.start + request.duration)

    def restart(self):
        self.save()
        old, site = self.manager, self.config.site()
        leases = [lease for lease in map(Codec(site).decode, self.stored.values()) if not lease.settled]
        before = self.records()
        memory = Codec(site).decode_memory(Codec(old.site).encode_memory(old.memory))
        self.manager = Manager.restore(site, self.config.settings(), memory, leases)
        assert self.manager.memory == old.memory
        assert self.has_outages or self.records() == before, "a restart changed a lease"
        for host, health in self.health.items():
            self.manager.set_health(1 << host, health)
        self.under_way = []
        self.catch_up(old.now + (self.random.choice([0, 2, 100]) if self.faulty else 0))

    def act(self):
        while actions := self.manager.take_actions():
            for action in actions:
                self.begin(action)
        self.save()

    def begin(self, action):
        self.world.begin(action, self.manager)
        slow = self.faulty and self.to_submit and self.random.random() < 0.25
        error = "it broke" if self.faulty and self.to_submit and self.random.random() < 0.25 else ""
        end = max(action.until, self.manager.now) + (self.random.choice([-5, 1, 3, 30]) if slow else 0)
        if end > self.manager.now:
            heappush(self.under_way, (end, next(self.order), action, error))
        else:
            self.conclude(action, error)

    def conclude(self, action, error):
        if not error:
            self.world.finish(action)
        self.manager.report(action, error)

    def save(self):
        codec = Codec(self.manager.site)
        self.stored |= {lease.id: codec.encode(lease) for lease in self.manager.take_changes()}

    def records(self):
        codec = Codec(self.manager.site)
        return {lease.id: codec.encode(lease) for lease in self.manager.leases.values()}

    def check_plan(self):
        now, claims, names, table = self.manager.now, [], self.manager.site.names.names, self.manager._plan.table
        assert self.records().items() <= self.stored.items(), "a change was not reported"
        for lease in self.manager.leases.values():
            run = lease.run
            for booking in filter(
                None,
                [
                    run and run.booking in table and run.booking,
                    lease.future_booking,
                    *(each.booking for each in lease.later_runs),
                ],
            ):
                use = use_of(lease, vms_in(booking.placement), names)
                claims.append(
                    (
                        max(now, booking.start),
                        booking.end,
                        checker.with_quotas(use, lease.request.project, self.projects),
                    )
                )
            if run and run.phase == "planned" and run.booking in table:
                closed = table.closed(run.booking.start, run.booking.end)
                assert not hosts_of(run.booking.placement) & closed, "a run is planned on a host that is out of use"
            elif run and run.phase == "planned":
                assert lease.reason.startswith("At risk" if self.has_outages else "never"), "a planned run has no room"
            if run and lease.request.deadline and lease.state not in FINAL and not self.faulty:
                last = (lease.later_runs or [run])[-1]
                assert (last.ending, last.end <= lease.request.deadline) == ("finish", True), "a deadline is not secure"
            if run and lease.id in self.promised:
                start, end = self.promised[lease.id]
                assert run.end == end, "a reservation's end was moved"
                assert run.start == start or lease.late_by, "a reservation was moved in time"
        checker.assert_within_capacity(claims, self.capacity)

    def check_forecast(self):
        forecast = self.manager.forecast()
        for lease in (lease for lease in self.manager.queue if lease.request.kind == "best-effort"):
            assert forecast.work_towards(lease.id, 1000)
            assert forecast.starts.get(lease.id, FOREVER if self.has_outages else -1) >= self.manager.now
            assert self.manager.why_waiting(lease).endswith(".")

    def final_check(self):
        assert not self.manager.leases, "a lease never finished"
        assert self.world.is_empty(), "VMs were left behind"
        site = self.manager.site
        leases = [
            LeaseViewer(site.names, int).view_with_history(Codec(site).decode(text)) for text in self.stored.values()
        ]
        assert len(leases) == REQUESTS, "a lease was lost"
        if self.faulty:
            for lease in leases:
                checker.assert_promise_kept(lease, faulty=True)
        else:
            checker.assert_sound(leases, self.hosts, self.config.in_force())
        return leases
