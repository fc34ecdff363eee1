"""What `record.py` asks of a release. A release that adds a method, a command or a kind of lease adds it here."""

import shlex
from datetime import UTC, datetime

from player import EPOCH

SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFbXbXsY3gdH8Ka5ySQh/AT0raWowEcKYClSTQ52INex alice"
USER_DATA = "#cloud-config\npackages: [git]\n"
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


def http(line, by="alice", **body):
    return {"http": line, "body": body or None, "by": by}


def image(name, size=1024):
    return {"id": name, "size": size}


def tokens():
    return [{"token": user} for user in ("alice", "bob", "root")]


DAILY = {"rule": "FREQ=DAILY;COUNT=2", "zone": "Europe/Paris"}
GROUPS = [{"vms": 1, "resources": {"cpu": 1, "memory": "1GiB"}}, {"vms": 1, "resources": {"memory": 512}}]

CALLS_ON_WHOLE_HOSTS = [
    serve("whole.yaml", "images.catalogue=[{id: debian, path: debian.img}]", "images.staging=none", "limits.vms=50"),
    *tokens(),
    call("system.listMethods"),
    call("system.methodHelp", "lease.create"),
    create(60, start="now", name="café <1>", request_id="first", ssh_key=SSH_KEY, user_data=USER_DATA),
    create(60, start="now", name="café <1>", request_id="first", ssh_key=SSH_KEY, user_data=USER_DATA),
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

ROSTER = "Username,Email\nben,ben@example.org\ncy,cy@example.org\n"
WEEKLY = {"rule": "FREQ=WEEKLY;COUNT=3", "zone": "UTC", "except": ["2040-01-08"], "skip_clashes": True}
NAMED_GROUPS = [{"name": "head", "vms": 1}, {"name": "worker", "vms": 2, "spread": "rack"}]

# People, a class and their work. Leases 1 and 2 are the class, and 3 to 8 are of physics.
SCHOOL = [
    serve("school.yaml"),
    *tokens(),
    call("user.add", name="ada", projects={"teaching": "student"}, email="ada@example.org") | {"token_of": "ada"},
    call("user.add", name="dee", projects=["physics"]) | {"token_of": "dee"},
    call("user.add_roster", roster=ROSTER, project="teaching"),
    call("user.update", email="bob@example.org", mail=["usable", "ending"], by="bob"),
    call("key.add", key=SSH_KEY, by="bob"),
    call("token.add", label="laptop", by="bob") | {"token_of": "bob's laptop"},
    call("token.add", feed=True, by="ada"),
    create("2h", name="lab", project="teaching", seats=["ada", "ben"], disks="lab-work", start=at(60), repeat=WEEKLY),
    create("1h", vms=2, disks="thesis", tags={"job": "nightly"}, on_poweroff="keep", start="now", by="bob"),
    create("1h", groups=NAMED_GROUPS, start="now", by="dee"),
    create("1h", project="physics", for_user="bob", where={"rack": "r2"}, exclusive=True, start="now"),
    call("lease.create", start=at(4000), end=at(7600), check_in="10m", together="rack", vms=2, by="bob"),
    create("1h", heartbeat="30m", start="now", by="dee"),
    create("10m", start="now", by="bob"),
    wait(100),
    call("lease.check_in", id=1, by="ada"),
    call("lease.credentials", id=1, by="ada"),
    call("lease.update", id=5, extend_by="10m", request_id="more", by="bob"),
    call("image.save", id=8, name="course", by="bob"),
    call("lease.end", id=8, by="bob"),
    call("lease.release", id=3, by="bob"),
    call("maintenance.add", hosts="node[1-2]", start=at(90000), end=at(95000), reason="firmware", by="root"),
    wait(5),
    create("1h", disks="thesis", vms=2, start=at(8000), by="bob"),
]

CALLS_AT_SCHOOL = [
    *SCHOOL,
    call("user.get", by="ada"),
    call("user.get", by="bob's laptop"),
    call("user.list", project="teaching"),
    call("key.list", by="bob"),
    call("key.remove", key=SSH_KEY, by="bob"),
    call("token.list", by="ada"),
    call("token.revoke", id=8, by="bob"),
    call("user.get", by="bob's laptop"),
    call("lease.get", id=1, by="ada"),
    call("lease.get", id=4, by="ada"),
    call("lease.list", tags={"job": "nightly"}, state="finished", user="bob", newest_first=True),
    call("lease.list", search="LAB", name="lab"),
    call("lease.list", at_risk=True),
    call("lease.heartbeat", id=7, by="dee"),
    call("lease.update", id=2, start=at(14 * 86400 + 3600), end=at(14 * 86400 + 9000), later=True),
    call("lease.end", id=4, by="bob"),
    call("lease.credentials", id=4, by="bob"),
    create("1h", by="ada"),
    create("1h", seats=["bob"], start="now", by="bob"),
    create("30h", vms=4, start=at(100000), by="bob"),
    create("1h", disks="thesis", vms=2, start=at(8100), by="bob"),
    call("machine.log", id=4, machine="head", by="dee"),
    call("machine.power", id=4, machine="worker2", action="off", by="dee"),
    call("seat.add", id=1, seats=["cy"]),
    call("seat.remove", id=2, seats=["cy"]),
    call("seat.reset", id=1, seat="ben"),
    call("disks.list"),
    call("disks.keep", id=8, name="results", by="bob"),
    call("disks.remove", name="results", by="bob"),
    call("disks.remove", name="thesis", by="bob"),
    call("site.images", by="bob"),
    call("image.publish", name="course", project="physics", by="root"),
    call("image.remove", name="course", project="physics", by="root"),
    call("maintenance.list"),
    call("site.hosts", where={"rack": "r1"}),
    call("maintenance.remove", id=1, by="root"),
    call("site.usage", {"start": at(0), "end": at(105), "by": ["user", "month"]}, by="root"),
    call("user.remove", name="cy"),
    call("events.since", after=0, lease=5),
    http("GET /api/v1/openapi.json"),
    http("POST /api/v1/leases", duration="1h", start=at(50000), tags={"via": "json"}, by="bob"),
    http("GET /api/v1/leases?tags[via]=json", by="bob"),
    http("PATCH /api/v1/leases/11", extend_by="5m", by="bob"),
    http("DELETE /api/v1/leases/11", by="bob"),
    http("GET /api/v1/leases/99"),
    http("GET /api/v1/me", by="a wrong token"),
    *(http(f"GET {path}") for path in ("/", "/healthz", "/metrics", "/calendar", "/calendar.json")),
    run("haizea disks --json"),
    run("haizea user --json"),
    run("haizea inventory 4", by="dee"),
    run("haizea end 7 --json", by="dee"),
]

CALLS = {"whole": CALLS_ON_WHOLE_HOSTS, "school": CALLS_AT_SCHOOL}

KINDS = {
    "reservation": lambda now: {"start": at(now + 120)},
    "immediate": lambda now: {"start": "now"},
    "best-effort": lambda now: {},
    "deadline": lambda now: {"deadline": at(now + 700)},
}


def each_kind(now, duration, **fields):
    return [create(duration, **terms(now), **fields) for terms in KINDS.values()]


CLASSES = create(600, start=at(19000), repeat=DAILY, request_id="class", ssh_key=SSH_KEY, user_data=USER_DATA)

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
        call("host.enable", name="node[1-4]", by="root"),  # they were set aside for failing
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
        create(60, start=at(3000), image=image("vast", "4TiB")),
        create(60, input_hosts="a" * 255),
        create(60, start=at(3000), bid=0.0001),
        create(300, deadline=at(9000), bid=5),
        wait(320),
        create(300, deadline=at(9000), bid=7),
    ],
    "school": [*SCHOOL, CLASSES],
    "failing": [
        serve("failing.yaml"),
        *tokens(),
        create(60),
        wait(300),
        CLASSES,
        call("lease.cancel", id=2, series=True),
    ],
}
KEPT_AT_THEIR_END = ["school", "failing"]


LOOK_AT_SCHOOL = [
    call("user.list", by="root"),
    call("user.get", by="bob's laptop"),
    call("token.list", by="ada"),
    call("key.list", by="bob"),
    call("lease.get", id=1, by="ada"),
    call("lease.credentials", id=1, by="ada"),
    call("lease.list", tags={"job": "nightly"}, state="all"),
    call("lease.update", id=5, extend_by="10m", request_id="more", by="bob"),
    call("disks.list"),
    call("site.images", by="bob"),
    call("maintenance.list"),
]


def look_at_store(config, now, lease_ids, events):
    """What a daemon is asked when it has opened a store, each with the fields of the reply that the store decides."""
    return [
        (serve(config), None),
        *((call("lease.get", id=key), _but_for_estimates) for key in lease_ids),
        (call("events.since", after=0, limit=events, by="root"), None),
        (call("site.hosts"), None),
        (call("site.statistics", by="root"), None),
        (call("site.usage", start=at(0), end=at(now - EPOCH), by="root"), None),
        *((step, None) for step in LOOK_AT_SCHOOL if config == "school.yaml"),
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
