"""Sign-in by a proxy that proves itself."""

import ssl
import urllib.error
import urllib.request
from base64 import b64encode

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.threads import deferToThread

from haizea import Client
from haizead.formats.errors import InputError
from tests.support.in_process_daemon import PROJECTS, USERS, WEBSOCKET, InProcessDaemon
from tests.support.nginx import ITS_USER, nginx

SECRET = "0123456789abcdef"


@ensureDeferred
async def test_a_name_counts_only_with_the_secret(serve, tmp_path):
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    site = serve(projects=PROJECTS, users=USERS, daemon={"proxy": {"secret_file": "secret"}})

    async def status(name, secret, user=None):
        headers = {"X-Remote-User": name} | ({} if secret is None else {"X-Haizea-Proxy-Secret": secret})
        return (await site.get("/api/v1/me", user, **headers))[0]

    assert [await status("Owner", SECRET), await status("owner", SECRET, "the organisation's password")] == [200, 200]
    assert {await status("owner", secret) for secret in (None, "", SECRET[:-1], SECRET + "0")} == {401}
    assert {await status(name, SECRET) for name in ("", "root", "owner,boss")} == {401}


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"daemon": {"proxy": {"header": "X-User"}}}, "needs a secret_file or a user"),
        ({"daemon": {"proxy": {"secret_file": "/dev/null"}}}, "at least 16 characters"),
        ({"daemon": {"proxy": {"user": "no such"}}}, "has no user"),
        ({"daemon": {"proxy": {"user": ITS_USER}}, "users": {}}, "needs users"),
    ],
)
def test_a_proxy_that_would_prove_nothing_is_refused(tmp_path, tree, message):
    with pytest.raises(InputError, match=message):
        InProcessDaemon(tmp_path, **{"users": {"alice": {}}} | tree)


@ensureDeferred
async def test_the_example_works_with_a_real_nginx(serve, tmp_path_factory):
    path = (folder := tmp_path_factory.mktemp("p")) / "s"
    site = serve(projects=PROJECTS, users=USERS, daemon={"socket": str(path), "proxy": {"user": ITS_USER}})
    feed = (await site.call("token.add", "owner", feed=True))["path"]
    await site.call("lease.create", "owner", duration=600)
    with nginx(folder / "nginx", path, {"owner": "sesame", "stranger": "sesame"}) as (url, certificate):

        def status(target, login=None, **headers):
            headers |= {"Authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {}
            context = ssl.create_default_context(cafile=certificate)
            opener = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
            )
            try:
                return opener.open(urllib.request.Request(url + target, headers=headers)).status
            except urllib.error.HTTPError as error:
                return error.code

        def statuses():
            assert Client(url, token=site.tokens["peer"], ca_file=certificate).user()["name"] == "peer"
            return [
                *(status("/api/v1/me", login) for login in ("owner:sesame", "owner:wrong", "stranger:sesame", None)),
                *(
                    status("/api/v1/me", Authorization=bad, **{"X-Remote-User": "boss"})
                    for bad in ("Bearer ", "Bearer x")
                ),
                status(feed),
                status("/streams/ssh?id=1", "owner:sesame", **WEBSOCKET),
            ]

        assert await deferToThread(statuses) == [200, 401, 401, 401, 401, 401, 200, 409]
