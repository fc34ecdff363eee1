"""With real hosts and no users, only root and the daemon's own Unix user get in."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from haizea import Fault
from haizead.feature import AUTHENTICATOR
from haizead.web.peers import loopback_peer
from tests.support.processes import program

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as another user")


def curl(daemon, path, *options, uid=None):
    command = [program("curl"), "-qs", "--noproxy", "*", "-w", "%{http_code}", *options, daemon.url.rstrip("/") + path]
    printed = subprocess.run(command, user=uid, cwd="/", capture_output=True, text=True, check=True).stdout
    return int(printed[-3:]), printed[:-3]


def start_with_real_hosts(daemon, folder, /, **tree):
    (folder / "image").write_bytes(bytes(2**20))
    tree["site"] = {"hosts": [{"names": "node1", "resources": {"cpu": 1, "memory": 1024, "disk": 99}}]}
    tree["enactment"] = {"driver": "test", "pool": str(folder / "pool")}
    tree["images"] = {"catalogue": [{"id": "blank", "path": str(folder / "image")}]}
    daemon.program = [sys.executable, "-m", "tests.support.with_driver", "tests.drivers.folder_driver:FolderDriver"]
    daemon.config.write_text(json.dumps(tree))
    daemon.start()


@needs_root
def test_another_local_user_is_refused_on_the_port_and_on_the_socket(daemon_process, tmp_path):
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)
        start_with_real_hosts(daemon_process, tmp_path, daemon={"socket": f"{folder}/s"})
        for way in ([], ["--unix-socket", f"{folder}/s"], ["-H", "Authorization: Bearer any"]):
            assert curl(daemon_process, "/api/v1/hosts", *way)[0] == 200
            status, text = curl(daemon_process, "/api/v1/hosts", *way, uid=NOBODY)
            assert (status, "lets in only root, and you are nobody" in text) == (401, True)
    book = "--json", '{"duration": 60}'
    assert curl(daemon_process, "/api/v1/leases", *book, uid=NOBODY)[0] == 401
    assert [curl(daemon_process, path, uid=NOBODY)[0] for path in ("/metrics", "/healthz")] == [401, 200]
    assert "under users" in json.loads(curl(daemon_process, "/session.json", uid=NOBODY)[1])["refusal"]
    assert json.loads(curl(daemon_process, "/session.json")[1])["user"]["admin"]


@needs_root
def test_a_simulated_site_with_no_users_is_open_on_loopback(daemon_process):
    daemon_process.start()
    assert curl(daemon_process, "/api/v1/hosts", uid=NOBODY)[0] == 200


def test_the_daemons_own_user_gets_in_and_one_who_cannot_be_told_does_not(daemon_of, monkeypatch):
    access = daemon_of().runtime.need(AUTHENTICATOR)
    access.configure(proxy=None, has_real_hosts=True)
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert [access.identify(None, None, (), uid).is_admin for uid in (0, 54321)] == [True, True]
    for uid, words in ((54322, "you are uid 54322"), (None, "cannot tell who you are")):
        with pytest.raises(Fault, match=f"only root and uid 54321, and .*{words}"):
            access.identify(None, None, (), uid)


def test_a_caller_who_has_hung_up_is_not_taken_for_root():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as caller:
            ends, accepted = (caller.getsockname(), caller.getpeername()), listener.accept()[0]
            assert loopback_peer(*ends) == os.geteuid()
        with accepted:
            assert loopback_peer(*ends) is None
        assert loopback_peer(listener.getsockname(), ends[0]) is None  # a listener is nobody's end of a connection
