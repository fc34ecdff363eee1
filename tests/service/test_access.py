"""Who may do what."""

import os
import pwd
import xmlrpc.client
from functools import partial
from itertools import count, product

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.threads import deferToThread

from haizea import Client, Fault, Unreachable
from tests.support.in_process_daemon import PROJECTS, USERS, WEBSOCKET, call
from tests.support.processes import make_certificate, run
from tests.support.qcow2 import BOOT_SECTOR

STRANGERS = {None, "haizea_wrong", "gone"}
ADMINS = {"boss"}
MANAGERS = ADMINS | {"teacher"}
OWNERS = MANAGERS | {"owner"}
CHANGERS = OWNERS | {"head", "peer"}
MEMBERS = CHANGERS | {"member"}
SEATED = MANAGERS | {"student"}
BOOKERS = MEMBERS | {"other", "dean"}
EVERYONE = BOOKERS | {"student", "neighbour"}
LATER = {"duration": 60, "start": "2099-01-01T00:00Z"}
ID = "the id of a running lease of the owner's"
CLASS = "the id of a running lease in which the student and the neighbour have a seat each"
COMING, ALONE = "the id of a coming series with those seats", "the id of a running lease with the student's seat alone"
ADDED, TOKEN = "the name of a user who was added to the project", "the id of a token of the caller's"
SERIALS = count()
KEY = "ssh-ed25519 AAAAC3"
NEW, DISKS, IMAGE = "a name that is free", "the name of the owner's idle disks", "the name of an image of the owner's"
WINDOW = "the number of a maintenance window"
TWICE = {"rule": "FREQ=DAILY;COUNT=2", "zone": "UTC"}
OLD_LEASE = """<lease><nodes><node-set numnodes="1"/></nodes><start/><duration time="00:01:00"/></lease>"""
METHODS = {
    "lease.create": (MEMBERS, LATER | {"project": "red"}),
    "lease.get": (MEMBERS, {"id": ID}),
    "lease.update": (CHANGERS, {"id": ID, "duration": 700}),
    "lease.update extending": (CHANGERS, {"id": ID, "extend_by": 60, "request_id": "k"}),
    "lease.release": (CHANGERS, {"id": ID}),
    "lease.cancel": (CHANGERS, {"id": ID}),
    "lease.credentials": (OWNERS, {"id": ID}),
    "machine.log": (OWNERS, {"id": ID, "machine": "vm1"}),
    "machine.power": (OWNERS, {"id": ID, "machine": 1, "action": "reboot"}),
    "lease.check_in": (OWNERS, {"id": ID}),
    "lease.create seats": (MANAGERS, LATER | {"project": "red", "seats": ["student"]}),
    "lease.create for another": (MANAGERS, LATER | {"project": "red", "for_user": "neighbour"}),
    "lease.get with a seat": (MEMBERS | {"student"}, {"id": ALONE}),
    "lease.update later ones": (CHANGERS, {"id": COMING, "duration": 50, "later": True}),
    "lease.cancel a class": (CHANGERS, {"id": COMING, "series": True}),
    "lease.check_in to a seat": (SEATED, {"id": ALONE}),
    "lease.credentials of a seat": (SEATED, {"id": ALONE}),
    "machine.log of a seat": (SEATED, {"id": CLASS, "machine": "student"}),
    "machine.power of a seat": (SEATED, {"id": CLASS, "machine": "vm1", "action": "reboot"}),
    "image.save from a seat": (MANAGERS, {"id": CLASS, "machine": 1, "name": NEW}),
    "disks.keep of a class": (MANAGERS, {"id": CLASS, "name": NEW}),
    "seat.add": (MANAGERS, {"id": COMING, "seats": ["member"]}),
    "seat.remove": (MANAGERS, {"id": COMING, "seats": ["student"]}),
    "seat.reset": (MANAGERS, {"id": CLASS, "seat": "student"}),
    "user.add": (MANAGERS, {"name": NEW, "projects": {"red": "manager"}}),
    "user.add_roster": (MANAGERS, {"roster": "ada", "project": "red"}),
    "user.remove": (MANAGERS, {"name": ADDED, "projects": ["red"]}),
    "user.list of a project": (MANAGERS, {"project": "red"}),
    "user.update": (EVERYONE, {"mail": []}),
    "token.add for another": (ADMINS, {"user": "ada"}),
    "token.list of another": (ADMINS, {"user": "ada"}),
    "token.revoke": (EVERYONE, {"id": TOKEN}),
    "key.add": (EVERYONE, {"key": KEY}),
    "key.remove": (EVERYONE, {"key": KEY}),
    **{name: (EVERYONE, {}) for name in ("user.get", "user.list", "token.add", "token.list", "key.list")},
    "disks.list": (EVERYONE, {}),
    "disks.keep": (OWNERS, {"id": ID, "name": NEW}),
    "disks.remove": (OWNERS, {"name": DISKS, "project": "red"}),
    "image.save": (OWNERS, {"id": ID, "name": NEW}),
    "image.remove": (OWNERS, {"name": IMAGE, "project": "red"}),
    "image.publish": (ADMINS, {"name": IMAGE, "project": "red"}),
    "lease.list": (EVERYONE, {}),
    "lease.queue": (EVERYONE, {}),
    "events.since": (EVERYONE, {}),
    "site.hosts": (EVERYONE, {}),
    "site.images": (EVERYONE, {}),
    "site.calendar": (EVERYONE, {}),
    "site.usage": (EVERYONE, {}),
    "site.availability": (MEMBERS, {"duration": 60, "project": "red"}),
    "site.rates": (ADMINS, {}),
    "site.statistics": (ADMINS, {}),
    "host.drain": (ADMINS, {"name": "node1", "start": "2098-01-01T00:00Z"}),
    "host.enable": (ADMINS, {"name": "node1"}),
    "maintenance.add": (ADMINS, {"where": {"host": "node[1-2]"}, "start": "2098-01-01T00:00Z"}),
    "maintenance.list": (EVERYONE, {}),
    "maintenance.remove": (ADMINS, {"id": WINDOW}),
    "create_lease": (BOOKERS, OLD_LEASE),
    "get_lease": (MEMBERS, ID),
    "cancel_lease": (CHANGERS, ID),
    **{name: (EVERYONE, {}) for name in ("test_func", "get_leases", "get_queue", "get_hosts", "system.listMethods")},
    "system.methodHelp": (EVERYONE, {"name": "lease.get"}),
}
PAGES = {"/healthz": EVERYONE | STRANGERS, "/metrics": EVERYONE, "/calendar": EVERYONE, "/calendar.json": EVERYONE}
PAGES["/feed.ics"] = set()  # no token but a feed's opens it
STREAMS = "/streams/ssh", "/streams/console"


@pytest.fixture
def site(serve):
    site = serve(hosts=200, projects=PROJECTS, users=USERS)
    site.tokens["gone"] = site.add_token("gone")[1]
    return site


def expected(role, allowed):
    return 200 if role in allowed else 401 if role in STRANGERS else 403


async def code_of(site, role, method, argument):
    url = site.url.replace("//", f"//x:{site.tokens.get(role, role)}@") if role else site.url
    try:
        answer = await call(url, method, argument)
    except xmlrpc.client.Fault as fault:
        return fault.faultCode
    return answer[0]["faultCode"] if method == "system.multicall" and isinstance(answer[0], dict) else 200


async def named(site, kind):
    name = f"n{next(SERIALS)}"
    if kind == DISKS:
        lease = await site.call("lease.create", "owner", duration=600, start="now", disks=name)
        await site.call("lease.cancel", "owner", id=lease["id"])
    elif kind == IMAGE:
        await site.put(f"/images?name={name}", BOOT_SECTOR, "owner")
    elif kind == ADDED:
        await site.call("user.add", "boss", name=name, projects=["red"])
    return name


async def numbered(site, role, kind):
    if kind == WINDOW:
        return (await site.call("maintenance.add", "boss", hosts="node1", start="2098-01-01T00:00Z"))["id"]
    if kind == TOKEN:
        return site.add_token(role or "owner")[0]
    if kind == ID:
        return (await site.call("lease.create", "owner", duration=600, start="now"))["id"]
    when = LATER | {"repeat": TWICE} if kind == COMING else {"duration": 600, "start": "now"}
    seats = ["student"] + ["neighbour"] * (kind != ALONE)
    return (await site.call("lease.create", "teacher", project="red", seats=seats, **when))["id"]


async def aim(site, role, fields):
    """Makes what the fields stand for."""
    if not isinstance(fields, dict):
        return await numbered(site, role, ID) if fields == ID else fields
    if "key" in fields and role in EVERYONE:
        await site.call("key.add", role, **fields)
    if fields.get("name") in (NEW, DISKS, IMAGE, ADDED):
        fields = fields | {"name": await named(site, fields["name"])}
    return fields | {"id": await numbered(site, role, fields["id"])} if "id" in fields else fields


@pytest.mark.parametrize("role", sorted(EVERYONE | STRANGERS, key=str))
@ensureDeferred
async def test_every_method_and_page_with_every_role(site, role):
    aimed = partial(aim, site, role)
    await site.call("user.add", "boss", name="ada", projects=["red"])
    assert set(await site.call("system.listMethods", "boss")) == {
        *(row.split()[0] for row in METHODS),
        "system.multicall",
    }
    assert {path.decode() for path in site.daemon.routes} == {*PAGES, *STREAMS, "/", "/RPC2", "/images"}
    for row, (allowed, fields) in METHODS.items():
        method = row.split()[0]
        direct = await code_of(site, role, method, await aimed(fields))
        nested = await code_of(
            site, role, "system.multicall", [{"methodName": method, "params": [await aimed(fields)]}]
        )
        assert (row, direct, nested) == (row, *[expected(role, allowed)] * 2)
    for path, allowed in PAGES.items():
        status, _ = await site.get(f"{path}?token={site.tokens.get(role)}" if not allowed else path, role)
        assert (path, status) == (path, expected(role, allowed) if allowed else 401)
    for path, (kind, allowed) in product(STREAMS, [(ID, OWNERS), (CLASS, SEATED)]):
        status, _ = await site.get(f"{path}?id={(await aimed({'id': kind}))['id']}&machine=1", role, **WEBSOCKET)
        assert (path, status) == (path, 409 if role in allowed else expected(role, allowed))  # they are simulated
    assert (await site.put("/images?name=last&project=red", BOOT_SECTOR, role))[0] == (
        201 if role in MEMBERS else expected(role, MEMBERS)
    )
    events = await deferToThread(list, Client(site.url, token=site.tokens["boss"]).events())
    changers = {each["by"] for each in events if "by" in each}
    assert changers == {"owner", "boss", "teacher"} | ({role} & (BOOKERS | {"student"}))


@ensureDeferred
async def test_nobody_sees_another_project_or_any_user_data(site):
    for start in ("now", None):
        await site.call("lease.create", "owner", vms=200, duration=600, start=start, name="secret", user_data="hush")
    await site.call("lease.create", "other", duration=600)
    views = [
        *[("lease.list", fields) for fields in ({}, {"state": "all"}, {"project": "red"})],
        *[("events.since", fields) for fields in ({}, {"lease": 1})],
        *[(method, {}) for method in ("lease.queue", "site.hosts", "site.usage", "get_leases", "site.calendar")],
        ("lease.get", {"id": 3}),
    ]
    seen = {user: str([await site.call(name, user, **fields) for name, fields in views]) for user in ("other", "boss")}
    seen["other"] += (await site.get("/metrics", "other"))[1].decode()
    words = ("secret", "'red'", "owner", "hush")
    assert [[word in text for word in words] for text in seen.values()] == [[False] * 4, [True, True, True, False]]


@ensureDeferred
async def test_request_ids_are_each_users_own_and_changes_say_who_made_them(site):
    first, second = [await site.call("lease.create", user, **LATER, request_id="k") for user in ("owner", "peer")]
    assert [(lease["id"], lease["project"]) for lease in (first, second)] == [(1, "red"), (2, "blue")]
    await site.call("lease.update", "head", id=1, duration=90)
    changes = (await site.call("lease.cancel", "boss", id=1))["changes"]
    assert [(each["by"], each["what"]) for each in changes] == [
        ("owner", "created"),
        ("head", "changed duration to 1m30s"),
        ("boss", "cancelled"),
    ]


@ensureDeferred
async def test_tokens_are_added_listed_and_revoked_while_it_runs_and_only_hashes_are_kept(serve):
    site = serve(users={"alice": {}})

    def token(*args):
        return run("haizead", "token", *args, "--config", site.path, "--state", site.state)

    secret = token("add", "alice", "--label", "laptop").stdout.strip()
    assert (await site.call("lease.create", secret, duration=60))["project"] == "alice"
    assert token("list").stdout.splitlines()[2].split()[::3] == ["2", "laptop"]
    assert not any(secret.encode() in path.read_bytes() for path in site.state.iterdir())
    assert [token("revoke", 2).returncode, token("revoke", 2).returncode] == [0, 1]
    assert [await site.code("lease.list", user) for user in (secret, "alice")] == [401, 200]
    assert "did you mean 'alice'" in token("add", "alise").stderr


@ensureDeferred
async def test_on_the_unix_socket_the_caller_is_their_unix_user(serve, tmp_path_factory):
    me, path = pwd.getpwuid(os.geteuid()).pw_name, tmp_path_factory.mktemp("s") / "s"
    serve(users={me: {"projects": "red"}}, daemon={"socket": str(path)})
    client = Client(f"unix:{path}")
    lease = await deferToThread(client.request, duration=60)
    assert (lease["project"], lease["changes"][0]["by"]) == ("red", me)
    with pytest.raises(Fault, match="for admins"):
        await deferToThread(client.drain, "node1")


def test_a_unix_user_who_is_not_listed_is_refused_unless_root(daemon_of):
    access = daemon_of(users={"alice": {}}).access
    assert access.identify(None, 0).is_admin
    with pytest.raises(Fault, match="uid 54321 is not one of this site's users"):
        access.identify(None, 54321)


@ensureDeferred
async def test_tls_is_verified_and_a_reload_takes_a_new_certificate(serve, tmp_path):
    old, new = make_certificate(tmp_path / "old"), make_certificate(tmp_path / "new")
    site = serve(users={"alice": {}}, daemon={"tls": old})

    def hosts(trusted):
        return deferToThread(Client(site.url, token=site.tokens["alice"], ca_file=trusted["certificate"]).hosts)

    assert len(await hosts(old)) == 2
    with pytest.raises(Unreachable, match="is not trusted"):
        await hosts(new)
    mismatched = site.tree["daemon"] | {"tls": new | {"key": old["key"]}}
    assert "is not the certificate's key" in await site.reload(daemon=mismatched)
    assert not await site.reload(daemon=site.tree["daemon"] | {"tls": new})
    assert len(await hosts(new)) == 2
