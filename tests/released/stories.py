"""What `record.py` asks of a release. A release that adds a method, a command or a kind of lease adds it here."""

import shlex
from datetime import UTC, datetime

from player import EPOCH

SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample alice"
LEASE_XML = """<lease preemptible="true"><nodes><node-set numnodes="1"><res amount="100" type="CPU"/>
<res amount="512" type="Memory"/></node-set></nodes><start/><duration time="00:10:00.00"/></lease>"""


def at(seconds):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).isoformat()


def serve(config, *settings):
    return {"serve": ["--config", config, *(word for setting in settings for word in ("--set", setting))]}


def wait(seconds):
    return {"wait": seconds}


def call(method, *params, by="alice", **fields):
    return {"call": method, "params": [fields] if fields else list(params), "by": by}


def create(duration, **fields):
    return call("lease.create", duration=duration, **fields)


def run(line, by="alice"):
    return {"run": shlex.split(line), "by": by}


def image(name, size=1024):
    return {"id": name, "size": size}


def tokens():
    return [{"token": user} for user in ("alice", "bob", "root")]


DAILY = {"rule": "FREQ=DAILY;COUNT=2", "zone": "Europe/Paris"}
GROUPS = [{"vms": 1, "resources": {"cpu": 1, "memory": "1GiB"}}, {"vms": 1, "resources": {"memory": 512}}]

CALLS = [
    serve("whole.yaml", "images.catalogue=[{id: debian, path: debian.img}]", "images.staging=none", "limits.vms=50"),
    *tokens(),
    call("system.listMethods"),
    call("system.methodHelp", "lease.create"),
    create(60, start="now", name="café <1>", request_id="first", ssh_key=SSH_KEY, user_data="#cloud-config"),
    create(60, start="now", name="café <1>", request_id="first", ssh_key=SSH_KEY, user_data="#cloud-config"),
    create("1h", vms=3, resources={"cpu": 1, "memory": "1GiB"}, image="debian", project="physics", bid=20),
    create("10m", vms=4, start=at(900), dry_run=True),
    create("10m", vms=4, start=at(900)),
    create("10m", vms=4, start=at(1000)),
    create("00:05:00", groups=GROUPS, deadline=at(9000), preemptible=False),
    create("20m", vms=4, input_hosts=["node1", "node2"]),
    create("20m", vms=4, dry_run=True),
    create("1h", start=at(86400), repeat=DAILY),
    create("1h", start=at(20000), bid=0.01),
    create("1h", vms=9),
    wait(100),
    call("lease.get", id=1),
    call("lease.get", id="2"),
    call("lease.list"),
    call("lease.list", state="all", after=2, limit=2),
    call("lease.list", project="physics", state="active"),
    call("lease.list", series=7),
    call("lease.queue", limit=5),
    call("lease.update", id=7, duration="90m", start=at(87000), vms=2),
    call("lease.update", id=3, duration="11m", max=True),
    call("lease.update", id=6, bid=5),
    call("site.hosts"),
    call("site.images"),
    call("site.rates", by="root"),
    call("site.availability", duration="10m", vms=4, after=at(800)),
    call("site.availability", duration="10m", vms=5),
    call("site.calendar", start=at(0), end=at(1600)),
    call("host.drain", name="node4", start=at(86000), end=at(95000), dry_run=True, by="root"),
    call("host.drain", name="node1", start=at(86000), end=at(95000), by="root"),
    call("host.enable", name="node1", by="root"),
    call("system.multicall", [{"methodName": "lease.get", "params": [{"id": key}]} for key in (4, 99)]),
    call("test_func"),
    call("create_lease", LEASE_XML),
    call("get_lease", 3),
    call("get_leases"),
    call("get_queue"),
    call("get_hosts"),
    call("cancel_lease", 11),
    wait(900),
    call("lease.get", id=2),
    call("lease.release", id=3),
    call("lease.cancel", id=6),
    call("lease.cancel", id=8, series=True),
    call("events.since", after=0, lease=2, limit=8),
    call("events.since", last=3, wait=0),
    call("site.statistics", by="root"),
    call("site.usage", start=at(0), end=at(1000)),
    call("no.such_method"),
    create("soon"),
    create(60, colour="red"),
    create(60, start=at(-5000)),
    create(60, by=None),
    create(60, by="a wrong token"),
    create(60, project="physics", by="bob"),
    call("host.drain", name="node1"),
    call("lease.get", id=99),
    call("host.enable", name="node9", by="root"),
    create(61, request_id="first"),
    call("lease.cancel", id=1),
    call("lease.update", id=2, vms=9),
    create(60, vms=51),
    call("get_lease", 99),
    run(f"haizea request --vms 2 --duration 1h --start {at(30000)} --name class --json"),
    run("haizea request --vms 9 --duration 1h --json"),
    run("haizea request --duration soon"),
    run("haizea extend 12 30m --json"),
    run("haizea show 99"),
    run("haizea list --state scheduled --json"),
    run("haizea hosts --json"),
    run("haizea wait 1 --json"),
    run("haizea cancel 12 --json"),
    run("haizea-request-lease -t '2040-01-03 09:00:00' -d 01:00:00 -n 1 -c 1 -m 1024"),
    run("haizea-list-leases"),
    run("haizea-list-hosts"),
    run("haizea-show-queue"),
    run("haizea-cancel-lease -l 14"),
]

KINDS = {
    "reservation": lambda now: {"start": at(now + 120)},
    "immediate": lambda now: {"start": "now"},
    "best-effort": lambda now: {},
    "deadline": lambda now: {"deadline": at(now + 700)},
}


def each_kind(now, duration, **fields):
    return [create(duration, **terms(now), **fields) for terms in KINDS.values()]


CLASSES = create(600, start=at(19000), repeat=DAILY, request_id="class", ssh_key=SSH_KEY, user_data="#cloud-config")

# Stores are kept at as many moments of each story as it takes to have every kind of lease in every state.
STORES = {
    "whole": [
        serve("whole.yaml", "enactment.failure_rates={start: 1}"),
        *tokens(),
        CLASSES,
        call("lease.update", id=2, duration="11m", start=at(20000)),
        *each_kind(0, 60, name="failed"),
        wait(1000),
        serve("whole.yaml"),
        *each_kind(1000, 60, name="rejected", vms=9),
        *each_kind(1000, 60, name="cancelled"),
        *(call("lease.cancel", id=key) for key in range(11, 15)),
        call("host.drain", name="node4", start=at(19000), end=at(19500), by="root"),
        *each_kind(1000, 60, name="done", image=image("small", 512)),
        wait(1000),
        create(1000, name="café <1>", project="physics", image=image("solver")),
        create(1000, deadline=at(6000), image=image("solver")),
        wait(200),
        create(200, vms=4, start=at(2600)),
        *(call("host.drain", name=name, start=at(2810), end=at(7000), by="root") for name in ("node1", "node2")),
        create(500, vms=4, preemptible=False),
        wait(1000),
    ],
    "shared": [
        serve("shared.yaml"),
        *tokens(),
        CLASSES,
        create(900, groups=GROUPS, input_hosts="big , small1", project="physics"),
        create(600, vms=3, resources={"cpu": 0.5, "disk_bandwidth": 8}),
        create(600, start="now", resources={"cpu": 2, "gpu": 1, "x_bandwidth": 1}, bid=9),
        create(600, vms=2, start=at(2000), input_hosts="big", resources={"disk_bandwidth": 2, "network_bandwidth": 2}),
        create(60, start=at(3000), image=image("vast", "1000000TiB")),
        create(60, input_hosts="a" * 4000),
        create(60, start=at(3000), bid=0.0001),
        create(300, deadline=at(9000), bid=5),
        wait(320),
        create(300, deadline=at(9000), bid=7),
    ],
}


def look_at_store(config, now, lease_ids, events):
    """What a daemon is asked when it has opened a store, each with the fields of the reply that the store decides."""
    return [
        (serve(config), None),
        *((call("lease.get", id=key), _but_for_estimates) for key in lease_ids),
        (call("events.since", after=0, limit=events, by="root"), None),
        (call("site.hosts"), None),
        (call("site.statistics", by="root"), None),
        (call("site.usage", start=at(0), end=at(now - EPOCH), by="root"), None),
        (CLASSES, lambda lease: {"id": lease["id"]}),
        (create(60, start=at(50000), image=image("small", 512), dry_run=True), _price_and_steps),
        (wait(9000), None),
        (call("lease.list", state="all", by="root"), lambda page: {"leases": list(map(_promised, page["leases"]))}),
    ]


def _but_for_estimates(lease):
    return {name: value for name, value in lease.items() if name != "expected_start"}


def _price_and_steps(lease):
    """They show what the pricing policy has learnt, and whether the image is known to be in a cache."""
    return {"price": lease["price"], "reservations": [{"type": step["type"]} for step in lease["reservations"]]}


def _promised(lease):
    """Which hosts it gets, and when a lease with no start runs, is up to each release."""
    times = ("start", "end") if lease["kind"] == "reservation" else ()
    return {name: lease[name] for name in ("id", "state", "late_by", *times) if name in lease}
