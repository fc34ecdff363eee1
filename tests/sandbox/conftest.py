"""Guests in plain QEMU, with the devices that the libvirt driver gives them."""

import os
import socket
import subprocess
from contextlib import suppress

import pytest

from haizead.drivers.addresses import LOGIN, SSH_ADDRESS, WAY_IN, WAY_IN_MAC, WAY_OUT_MAC
from haizead.drivers.host_driver import Peer, PrivateNetwork, SshKeys, VmSpec
from haizead.drivers.keys import LeaseKeys
from haizead.drivers.libvirt.seed import seed_disk
from sandbox import debian
from sandbox.nodes import until

LEASE, NAMES = LeaseKeys(b"secret"), ("head", "worker")
PEERS = [Peer(name, f"10.77.0.{number}", LEASE.host_key(number).public) for number, name in enumerate(NAMES, 1)]


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Guest:
    """VM 1 or 2 of a lease."""

    def __init__(self, folder, link, number, image, memory=128, **fields):
        self.folder, self.link, self.port = folder, link, free_port(socket.SOCK_STREAM)
        keys = SshKeys(LEASE.host_key(number), LEASE.login_key())
        network = PrivateNetwork(f"10.77.0.{number}/16", f"52:54:00:00:00:0{number}", PEERS, way_out=True)
        spec = VmSpec(f"haizea-s-1-{number}", 1, NAMES[number - 1], "", 1, memory, "", 0, "", "qcow2")
        self.spec = spec._replace(**{"keys": keys, "network": network} | fields)
        folder.mkdir()
        (folder / "seed").write_bytes(seed_disk(self.spec))
        (folder / "known_hosts").write_text(f"guest {keys.host.public}\n")
        debian.run("qemu-img", "create", "-f", "qcow2", "-b", image, "-F", "qcow2", folder / "disk")
        self.start()

    def start(self, *options):
        # Nothing leaves QEMU but the link to the other guest: the way out is restricted too.
        forward = f"hostfwd=tcp:127.0.0.1:{self.port}-{SSH_ADDRESS}:22"
        nics = {f"user,restrict=on,ipv6=off,net={WAY_IN},{forward}": WAY_IN_MAC}
        if self.spec.network:
            nics["socket,udp=127.0.0.1:{},localaddr=127.0.0.1:{}".format(*self.link)] = self.spec.network.mac
        nics["user,restrict=on,ipv6=off"] = WAY_OUT_MAC
        command = f"""qemu-system-x86_64 -nodefaults -display none -cpu max -m {self.spec.memory_mib} -monitor stdio
            -drive file=disk,if=virtio -drive file=seed,if=virtio,format=raw,readonly=on -device virtio-rng
            -chardev socket,id=console,path=console,server=on,wait=off,logfile=log,logappend=on -serial chardev:console
            -chardev socket,id=agent,path=agent,server=on,wait=off -device virtio-serial
            -device virtserialport,chardev=agent,name=org.qemu.guest_agent.0""".split()
        for number, (backend, mac) in enumerate(nics.items()):
            device = f"virtio-net,netdev=n{number},mac={mac},romfile=,addr={30 - number:x}"
            command += ["-netdev", f"{backend},id=n{number}", "-device", device]
        self.process = subprocess.Popen(
            [*command, *options], cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0
        )

    def monitor(self, *commands):
        self.process.stdin.write("".join(f"{command}\n" for command in commands).encode())

    def save(self):
        self.monitor("stop", 'migrate "exec:cat > memory"', "quit")
        self.process.communicate(timeout=120)

    def restore(self):
        self.start("-incoming", "exec:cat memory")
        until(lambda: self.monitor("cont") or self.has_banner(), 120)

    def log(self):
        with suppress(FileNotFoundError):
            return (self.folder / "log").read_text(errors="replace")
        return ""

    def has_banner(self):
        assert self.process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 3) as connection:
            return connection.recv(4) == b"SSH-"

    def wait(self, seconds=120):
        until(self.has_banner, seconds)
        return self

    def options(self, key=None):
        (self.folder / "key").touch(0o600)
        (self.folder / "key").write_text((key or LEASE.login_key()).private)
        settings = f"""Port={self.port} User={LOGIN} Hostname=127.0.0.1 HostKeyAlias=guest BatchMode=yes
            IdentityFile={self.folder}/key IdentityAgent=none UserKnownHostsFile={self.folder}/known_hosts"""
        return ["-F", "none", *(f"-o{setting}" for setting in settings.split())]

    def ssh(self, command, key=None):
        done = subprocess.run(["ssh", "-n", *self.options(key), "guest", command], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout.strip()


@pytest.fixture
def boot(tmp_path):
    guests, link = [], [free_port(socket.SOCK_DGRAM) for _ in NAMES]

    def boot(build, **fields):
        try:
            debian.require(["qemu-system-x86", "qemu-utils", "openssh-client"])
            image = build()
        except debian.SandboxError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
        number = len(guests) + 1
        guests.append(Guest(tmp_path / str(number), link[:: 1 if number == 1 else -1], number, image, **fields))
        return guests[-1]

    yield boot
    for guest in guests:
        guest.process.kill()
        guest.process.wait()
        guest.process.stdin.close()
        print(guest.log())
