import json
import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.nodes import SYSTEM_PATH, TEMPLATE, LibvirtNode, build_guest
from tests.support.site import Site


@pytest.fixture(scope="session")
def libvirt_nodes():
    missing = [
        name
        for name in ("libvirtd", "qemu-system-x86_64", "qemu-img", "as")
        if not shutil.which(name, path=SYSTEM_PATH)
    ]
    if missing := missing + [name for name in ("libvirt", "pycdlib") if not find_spec(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}: see docs/architecture.md")
    # Not under pytest's folder, which other users cannot enter and whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="hz", dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIBVIRT_AUTOSTART", "0")
        Path(folder).chmod(0o711)
        nodes = [LibvirtNode(name, Path(folder)) for name in ("node1", "node2")]
        try:
            for node in nodes:
                node.start()
            yield nodes
        finally:
            for node in nodes:
                if node.reapers:
                    node.stop()


@pytest.fixture
def nodes(libvirt_nodes):
    yield libvirt_nodes
    for node in libvirt_nodes:
        node.clear()


@pytest.fixture
def guests(libvirt_nodes, tmp_path):
    kinds = {"counter": {"POLITE": 1}, "stubborn": {}, "brief": {"LAST": 20}}
    return {name: build_guest(tmp_path / f"{name}.img", **symbols) for name, symbols in kinds.items()}


def configuration(enactment, hosts, catalogue):
    times = {"boot_time": 2, "shutdown_time": 3, "command_time": 0, "suspend_time": 2, "resume_time": 2, "threshold": 6}
    images = {"staging": "unicast", "bandwidth": 100, "cache": 0, "catalogue": catalogue}
    scheduling = times | {"migration": "memory+disk"}
    return json.dumps({"site": {"hosts": hosts}, "enactment": enactment, "scheduling": scheduling, "images": images})


@pytest.fixture
def real_site(nodes, guests, daemon_process, tmp_path):
    (tmp_path / "domain.xml").write_text(TEMPLATE)
    parent = nodes[0].home.parent
    enactment = {"driver": "libvirt", "trust_local_users": True, "template": "domain.xml"}
    enactment |= {"timeout": 4, "lost_after": 6, "poll_interval": 1}
    host = {"names": "node[1-2]", "resources": {"cpu": 1, "memory": 64, "disk": 99}, "pool": f"{parent}/{{name}}/pool"}
    host["uri"] = nodes[0].uri.replace("node1", "{name}")
    catalogue = [{"id": name, "path": path.name} for name, path in guests.items()]
    daemon_process.config.write_text(configuration(enactment, [host], catalogue))
    yield Site(daemon_process, nodes)
    print(daemon_process.log.read_text() if daemon_process.log.exists() else "")


@pytest.fixture
def simulated_site(daemon_process, tmp_path):
    (tmp_path / "image").write_bytes(bytes(2**20))
    host = {"names": "node[1-2]", "resources": {"cpu": 1, "memory": 64}}
    daemon_process.config.write_text(configuration({}, [host], [{"id": "counter", "path": "image"}]))
    return Site(daemon_process, [])


@pytest.fixture(params=["simulated_site", pytest.param("real_site", marks=pytest.mark.libvirt)])
def any_site(request):
    return request.getfixturevalue(request.param).start()
