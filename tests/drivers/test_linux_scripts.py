"""The manual's scripts that need real guests."""

import json

import pytest

from tests.docs.markdown import code_blocks
from tests.support.processes import BIN, ROOT, program, run

pytestmark = pytest.mark.guest


@pytest.mark.timeout(600)
def test_the_fixture_and_ansible_of_the_manual(linux_site):
    site, page = linux_site.start(), (ROOT / "docs/scripting.md").read_text()
    (folder := site.folder / "job").mkdir()
    files = {block.options.get("file"): block.text for block in code_blocks(page)}
    small = f'"resources": {json.dumps({"memory": site.memory})}, "name"'
    files["conftest.py"] = files["conftest.py"].replace('"name"', small)
    # The play shares the fixture's lease, since guests take long to boot.
    files["test_cluster.py"] += """
def test_play(cluster):
    import os, subprocess
    subprocess.run("sh -e play.sh > played", env=os.environ | {"HAIZEA_LEASE": str(cluster.id)}, shell=True, check=True)
"""
    for name in ("conftest.py", "test_cluster.py", "play.sh"):
        (folder / name).write_text(files[name])
    program("ansible")
    environment = site.environment() | {"HOME": str(folder), "LC_ALL": "C.UTF-8"}
    environment["PATH"] = f"{BIN}:{environment['PATH']}"
    done = run("pytest", "-q", cwd=folder, env=environment, input="", timeout=500)
    assert "3 passed" in done.stdout, done.stdout + done.stderr
    assert sorted(line for line in (folder / "played").read_text().split("\n") if line.startswith("worker")) == [
        *("worker1", "worker1 | CHANGED | rc=0 >>", "worker2", "worker2 | CHANGED | rc=0 >>")
    ]
    assert [lease["state"] for lease in site.client.leases(state="all")] == ["done"]
