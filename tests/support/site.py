"""A daemon and its hosts, driven through the `haizea` command."""

import json

from haizea import Client
from tests.support.nodes import until
from tests.support.processes import run


class Site:
    def __init__(self, daemon, nodes=(), is_empty=lambda: True):
        self.daemon = daemon
        self.nodes = {node.name: node for node in nodes}
        self._is_empty = is_empty

    def start(self, *settings):
        self.daemon.start(*(word for setting in settings for word in ("--set", setting)))
        self.client = Client(self.daemon.url)
        return self

    def haizea(self, *args):
        return run("haizea", "--server", self.daemon.url, *args)

    def request(self, duration, *args):
        result = self.haizea("request", "--duration", duration, "--memory", 16, "--json", *args)
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout)["id"]

    def wait(self, lease_id, state):
        lease = self.client.wait(lease_id, state=state, timeout=60)
        assert state in [change["state"] for change in lease["history"]], lease
        return lease

    def machine(self, lease_id, **wanted):
        """The lease's one VM, once it is as wanted."""

        def find():
            machines = self.client.get(lease_id).get("machines", [])
            return next((machine for machine in machines if machine.items() >= wanted.items()), None)

        return until(find)

    def wait_for_host(self, name, state):
        return until(
            lambda: next((host for host in self.client.hosts() if (host["name"], host["state"]) == (name, state)), None)
        )

    def assert_nothing_is_left(self):
        until(lambda: not any(host["vms"] for host in self.client.hosts()))
        until(self._is_empty, seconds=15)
        until(lambda: not any(node.domains() or node.files() for node in self.nodes.values()), seconds=15)
