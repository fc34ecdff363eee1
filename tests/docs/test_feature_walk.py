"""The walk in CONTRIBUTING.md that adds a method with a table of its own, taken on a copy of the source."""

import json
import shutil
import subprocess
import sys
import xmlrpc.client
from urllib.request import Request, urlopen

import pytest

from tests.docs.markdown import code_blocks
from tests.support.processes import ROOT, run

FOLDER = "haizead/features/notices/"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "haizead", clone / "haizead")
    walk = (ROOT / "CONTRIBUTING.md").read_text().partition("## Adding a method with")[2].partition("\n## ")[0]
    blocks = list(code_blocks(walk))
    (clone / FOLDER).mkdir()
    for block in blocks:
        if block.language == "python":
            comment, _, source = block.text.partition("\n")
            assert comment.startswith(f"# {FOLDER}")
            (clone / comment.removeprefix("# ")).write_text(source)
    (diff,) = (block.text for block in blocks if block.language == "diff")
    before, added = (line[1:] for line in diff.splitlines(keepends=True))
    names = clone / "haizead/features/__init__.py"
    names.write_text(names.read_text().replace(before, before + added))
    return clone


@pytest.fixture
def restart(clone, daemon_process):
    daemon_process.program = [sys.executable, "-m", "haizead"]

    def with_projects(*names):
        daemon_process.kill()
        daemon_process.config.write_text(json.dumps({"projects": {name: {} for name in names}}))
        return daemon_process.start(cwd=clone)

    return with_projects


def over_json(url, body=None):
    request = Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request, timeout=60) as reply:
        return json.load(reply)


def test_the_methods_are_in_every_api_and_the_table_is_in_a_backup(clone, restart, daemon_process, tmp_path):
    rpc, first = restart(), {"id": 1, "text": "Exam on Friday"}
    assert over_json(f"{daemon_process.url}/api/v1/notices/default", {"text": first["text"]}) == first
    assert rpc.notice.list({"project": "default"}) == [first]
    described = over_json(f"{daemon_process.url}/api/v1/openapi.json")
    assert described["paths"]["/notices/{project}"]["post"]["operationId"] == "notice.add"
    assert set(described["components"]["schemas"]["Notice"]["properties"]) == {"id", "text"}

    backup = ["backup", tmp_path / "copy.db", "--state", daemon_process.state, "--config", daemon_process.config]
    subprocess.run([*daemon_process.program, *backup], cwd=clone, check=True)
    lost = rpc.notice.add({"project": "default", "text": "After the backup"})
    daemon_process.kill()
    shutil.rmtree(daemon_process.state)
    refusal = run("haizead", *backup, "--restore")
    assert (refusal.returncode, "newer Haizea (format 1 of notices; this one reads 0)" in refusal.stderr) == (1, True)
    subprocess.run([*daemon_process.program, *backup, "--restore"], cwd=clone, check=True)
    rpc = restart()
    assert rpc.notice.list({"project": "default"}) == [first]
    assert rpc.notice.add({"project": "default", "text": "After the restore"})["id"] > lost["id"]


def test_the_rows_follow_their_project_unless_they_would_clash(restart):
    rpc = restart("red", "blue", "green")
    old = {name: rpc.notice.add({"project": name, "text": "Hello"}) for name in ("red", "blue")}
    restart("green")
    rpc = restart("red", "blue", "green")
    assert [rpc.notice.list({"project": name}) for name in old] == [[], []]
    new = rpc.notice.add({"project": "blue", "text": "Hello"})
    rpc.former.hand_back({"id": "red"})
    with pytest.raises(xmlrpc.client.Fault, match=r"409.*have notices that clash"):
        rpc.former.hand_back({"id": "blue"})
    assert [rpc.notice.list({"project": name}) for name in old] == [[old["red"]], [new]]
