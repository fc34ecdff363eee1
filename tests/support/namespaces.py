"""Network namespaces on one switch, which stand for a lab's machines. It takes root."""

import os
import subprocess


class Lab:
    """Machine n has the address 172.30.0.n. Nothing leads out of the namespaces."""

    def __init__(self, *names):
        self._made = []
        self._add("switch", "link add lan type bridge mcast_snooping 0", "link set lan up")
        for number, name in enumerate(names, 1):
            cable = f"link add eth0 type veth peer name port{number} netns {self._full('switch')}"
            self._add(name, cable, f"address add 172.30.0.{number}/24 dev eth0", "link set eth0 up")
            self.ip("switch", f"link set port{number} master lan up")
            self.ip(name, "route add default dev eth0")

    def inside(self, name):
        return ["ip", "netns", "exec", self._full(name)]

    def ip(self, name, *commands):
        subprocess.run(
            ["ip", "-netns", self._full(name), "-batch", "-"], input="\n".join(commands), text=True, check=True
        )

    def close(self):
        for name in self._made:
            subprocess.run(["ip", "netns", "delete", self._full(name)], check=True)

    def _add(self, name, *commands):
        subprocess.run(["ip", "netns", "add", self._full(name)], check=True)
        self._made.append(name)
        self.ip(name, "link set lo up", *commands)

    def _full(self, name):
        return f"haizea{os.getpid()}-{name}"
