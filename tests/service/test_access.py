"""Who may do what."""

import os
import pwd
import xmlrpc.client
from itertools import count

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.threads import deferToThread

from haizea import Client, Fault, Unreachable
from haizead.config.sections import Limits
from haizead.config.users import User
from haizead.model.projects import Projects
from haizead.service.api.access import AccessControl
from tests.support.in_process_daemon import PROJECTS, USERS, WEBSOCKET, call
from tests.support.processes import make_certificate, run
from tests.support.qcow2 import BOOT_SECTOR

STRANGERS = {None, "haizea_wrong", "gone"}
ADMINS = {"boss"}
OWNERS = ADMINS | {"owner"}
MEMBERS = ADMINS | {"head", "owner", "peer"}
EVERYONE = MEMBERS | {"other"}
LATER = {"duration": 60, "start": "2099-01-01T00:00Z"}
ID = "the id of a running lease of the owner's"
NEW, DISKS, IMAGE = "a name that is free", "the name of the owner's idle disks", "the name of an image of the owner's"
WINDOW = "the number of a maintenance window"
OLD_LEASE = """<lease><nodes><node-set numnodes="1"/></nodes><start/><duration time="00:01:00"/></lease>"""
METHODS = {
    "lease.create": (MEMBERS, LATER | {"project": "red"}),
    "lease.get": (MEMBERS, {"id": ID}),
    "lease.update": (MEMBERS, {"id": ID, "duration": 700}),
    "lease.update extending": (MEMBERS, {"id": ID, "extend_by": 60, "request_id": "k"}),
    "lease.release": (MEMBERS, {"id": ID}),
    "lease.cancel": (MEMBERS, {"id": ID}),
    "lease.credentials": (OWNERS, {"id": ID}),
    "machine.log": (OWNERS, {"id": ID, "machine": "vm1"}),
    "machine.power": (OWNERS, {"id": ID, "machine": 1, "action": "reboot"}),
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
    "create_lease": (EVERYONE, OLD_LEASE),
    "get_lease": (MEMBERS, ID),
    "cancel_lease": (MEMBERS, ID),
    **{name: (EVERYONE, {}) for name in ("test_func", "get_leases", "get_queue", "get_hosts", "system.listMethods")},
    "system.methodHelp": (EVERYONE, {"name": "lease.get"}),
}
PAGES = {"/healthz": EVERYONE | STRANGERS, "/metrics": EVERYONE, "/calendar": EVERYONE, "/calendar.json": EVERYONE}
STREAMS = {"/streams/ssh": OWNERS, "/streams/console": OWNERS}


@pytest.fixture
def site(serve):
    site = serve(hosts=100, projects=PROJECTS, users=USERS)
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


@pytest.mark.parametrize("role", sorted(EVERYONE | STRANGERS, key=str))
@ensureDeferred
async def test_every_method_and_page_with_every_role(site, role):
    serials = count()

    async def named(kind, name):
        if kind == DISKS:
            lease = await site.call("lease.create", "owner", duration=600, start="now", disks=name)
            await site.call("lease.cancel", "owner", id=lease["id"])
        elif kind == IMAGE:
            await site.put(f"/images?name={name}", BOOT_SECTOR, "owner")
        return name

    async def aimed(fields):
        if isinstance(fields, dict) and fields.get("name") in (NEW, DISKS, IMAGE):
            fields = fields | {"name": await named(fields["name"], f"n{next(serials)}")}
        if WINDOW in str(fields):
            return {"id": (await site.call("maintenance.add", "boss", hosts="node1", start="2098-01-01T00:00Z"))["id"]}
        if ID not in str(fields):
            return fields
        lease_id = (await site.call("lease.create", "owner", duration=600, start="now"))["id"]
        return lease_id if fields == ID else fields | {"id": lease_id}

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
        assert (path, (await site.get(path, role))[0]) == (path, expected(role, allowed))
    for path, allowed in STREAMS.items():
        status, _ = await site.get(f"{path}?id={await aimed(ID)}", role, **WEBSOCKET)
        assert (path, status) == (path, 409 if role in allowed else expected(role, allowed))  # they are simulated
    assert (await site.put("/images?name=last&project=red", BOOT_SECTOR, role))[0] == (
        201 if role in MEMBERS else expected(role, MEMBERS)
    )
    changers = {each["by"] for each in (await site.call("events.since", "boss", limit=1000))["events"] if "by" in each}
    assert changers == {"owner", "boss"} | ({role} & EVERYONE)


@ensureDeferred
async def test_nobody_sees_another_project_or_any_user_data(site):
    for start in ("now", None):
        await site.call("lease.create", "owner", vms=100, duration=600, start=start, name="secret", user_data="hush")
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


def test_a_unix_user_who_is_not_listed_is_refused_unless_root():
    access = AccessControl(lambda _: None, lambda: 0)
    access.configure({"alice": User()}, Projects(), Limits())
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
