"""A daemon with two nodes and the small guest, in a temporary folder."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from haizea._servers import DEFAULT_SERVER
from sandbox.nodes import LibvirtNode
from sandbox.small_guest import small_guest

_WHAT_TO_TYPE = """\
haizead is listening on {url}, with two hosts. Their files are in {folder}.

In another terminal, in this directory:
  . .venv/bin/activate{export}
  haizea request --vms 2 --duration 30m
  haizea wait 1 --usable
  haizea ssh 1
Ctrl-C stops the VMs and the daemons, and removes their files.
"""


def _configuration(nodes: list[LibvirtNode], image: Path) -> str:
    resources = {"cpu": 4, "memory": "4GiB"}
    hosts = [{"names": node.name, "uri": node.uri, "pool": str(node.pool), "resources": resources} for node in nodes]
    times = {"boot_time": 10, "shutdown_time": 10, "suspend_time": 10, "resume_time": 10, "threshold": 30}
    catalogue = [{"id": "small", "path": str(image)}]
    tree = {
        "site": {"hosts": hosts},
        "enactment": {"driver": "libvirt", "poll_interval": 2},
        "network": {"kind": "multicast", "loopback": True},
        "scheduling": times | {"migration": "memory+disk"},
        "images": {"staging": "unicast", "bandwidth": 400, "cache": "1GiB", "catalogue": catalogue},
    }
    return json.dumps(tree, indent=2)


def serve(arguments: list[str]) -> int:
    """Returns the daemon's exit status, if it ends by itself."""
    os.environ["LIBVIRT_AUTOSTART"] = "0"  # or a client that comes too early starts a libvirtd of its own
    print("Preparing the guest's image and the hosts...", flush=True)
    image = small_guest()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hz", dir="/tmp")))
        folder.chmod(0o711)  # root runs the nodes as another user
        nodes = [LibvirtNode(name, folder) for name in ("node1", "node2")]
        for node in nodes:
            stack.callback(node.stop)
            node.start()
        (folder / "haizea.yaml").write_text(_configuration(nodes, image))
        # It ends with us even if we are killed.
        command = ["setpriv", "--pdeathsig=KILL", sys.executable, "-m", "haizead", "serve"]
        command += [f"--config={folder}/haizea.yaml", f"--state={folder}/state", *arguments]
        daemon = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
        )
        stack.callback(daemon.kill)
        assert daemon.stdout
        if (banner := daemon.stdout.readline()).startswith("haizead is listening"):
            url = banner.split()[-1]
            export = f"\n  export HAIZEA_SERVER={url}" * (url != DEFAULT_SERVER)
            print(_WHAT_TO_TYPE.format(url=url, folder=folder, export=export), flush=True)
        return daemon.wait()
