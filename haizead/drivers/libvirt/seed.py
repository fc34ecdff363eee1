"""The disk from which cloud-init's NoCloud source takes a VM's name, keys, network and user data."""

import json
import shlex
from base64 import b64encode
from io import BytesIO
from pathlib import Path

from pycdlib.pycdlib import PyCdlib

from haizead.drivers import addresses
from haizead.drivers.host_driver import KeyPair, PrivateNetwork, SshKeys, VmSpec

_BOOTHOOK = Path(__file__).with_name("boothook.sh").read_text()
_CLEANING = Path(__file__).with_name("clean.sh").read_text()
_NO_USER_DATA = "#cloud-config\n{}\n"
_NO_KEYS = SshKeys(KeyPair("", ""), KeyPair("", ""))


def seed_disk(spec: VmSpec) -> bytes:
    return _disk_of(_files(spec))


def cleaning_seed(name: str) -> bytes:
    files = {"meta-data": json.dumps({"instance-id": name}), "user-data": _NO_USER_DATA, "vendor-data": _CLEANING}
    return _disk_of(files | {"network-config": json.dumps({"version": 1, "config": []})})


def _disk_of(files: dict[str, str]) -> bytes:
    disk, output = PyCdlib(), BytesIO()
    disk.new(interchange_level=3, joliet=3, rock_ridge="1.09", vol_ident="cidata")
    for name, text in files.items():
        content = text.encode()
        short_name = f"/{name.replace('-', '_').upper()}.;1"
        disk.add_fp(BytesIO(content), len(content), short_name, rr_name=name, joliet_path=f"/{name}")
    disk.write_fp(output)
    disk.close()
    return output.getvalue()


def _files(spec: VmSpec) -> dict[str, str]:
    # All that is ours goes beside the user's data, so that it need not be parsed or merged.
    keys = {"public-keys": spec.ssh_key.splitlines()} if spec.ssh_key else {}
    metadata = json.dumps({"instance-id": spec.name, "local-hostname": spec.hostname} | keys, ensure_ascii=False)
    files = {"meta-data": metadata, "user-data": spec.user_data or _NO_USER_DATA}
    if spec.network:
        files["network-config"] = _network_config(spec.network)
    if spec.keys or spec.network:
        files["vendor-data"] = _vendor_data(spec)
    return files


def _network_config(network: PrivateNetwork) -> str:
    def nic(name: str, mac: str, **subnet: object) -> dict[str, object]:
        return {"type": "physical", "name": name, "mac_address": mac, "subnets": [{"type": "static"} | subnet]}

    mtu = {} if network.device else {"mtu": addresses.MULTICAST_MTU}
    nics = [nic("private0", network.mac, address=network.address) | mtu]
    if network.way_out:
        address = f"{addresses.WAY_OUT_ADDRESS}/{addresses.WAY_OUT.prefixlen}"
        gateway, dns = str(addresses.WAY_OUT_GATEWAY), str(addresses.WAY_OUT_DNS)
        nics.append(nic("out0", addresses.WAY_OUT_MAC, address=address, gateway=gateway, dns_nameservers=[dns]))
    return json.dumps({"version": 1, "config": nics})


def _vendor_data(spec: VmSpec) -> str:
    """A script, because the keys of a cloud-config would give way to the same keys of the user's."""
    keys, peers = spec.keys or _NO_KEYS, spec.network.peers if spec.network else ()
    authorized = "\n".join([keys.lease.public, *(spec.ssh_key or "").splitlines(), ""])
    variables = {
        "login": addresses.LOGIN,
        "own_name": spec.hostname,
        "way_in_mac": addresses.WAY_IN_MAC,
        "way_in_address": f"{addresses.SSH_ADDRESS}/{addresses.WAY_IN.prefixlen}",
        "host_key": keys.host.private,
        "lease_key": keys.lease.private,
        "lease_public_key": keys.lease.public,
        # Quoting would do for the shell, but cloud-init reads the script first, and looks for mail headers in it.
        "authorized_base64": b64encode(authorized.encode()).decode(),
        "notice_base64": b64encode("".join(f"{line}\n" for line in spec.notice.splitlines()).encode()).decode(),
        "peers": "\n".join(f"{peer.hostname} {peer.address} {peer.host_key}" for peer in peers),
    }
    settings = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    return f"#cloud-boothook\n#!/bin/sh\n{settings}{_BOOTHOOK}"
