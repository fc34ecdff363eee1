"""What is on the seed. tests/sandbox/test_guests.py boots guests from it."""

import json
import subprocess
from base64 import b64decode

import pytest
import yaml

from haizead.drivers.addresses import WAY_OUT_MAC
from haizead.drivers.host_driver import Peer, PrivateNetwork, SshKeys, VmSpec
from haizead.drivers.keys import LeaseKeys
from haizead.drivers.libvirt.seed import files_of, seed_disk

LEASE = LeaseKeys(b"secret")
KEYS = SshKeys(LEASE.host_key(1), LEASE.login_key())
NETWORK = PrivateNetwork("10.77.0.1/16", "52:54:00:12:34:56", [Peer("vm1", "10.77.0.1", KEYS.host.public)])


def seed(**fields):
    return files_of(seed_disk(VmSpec("haizea-s-1-1", 1, "vm1", "", 1, 128, "", 0, "image", "raw", **fields)))


@pytest.mark.parametrize(
    ("fields", "added"),
    [({}, set()), ({"keys": KEYS}, {"vendor-data"}), ({"network": NETWORK}, {"vendor-data", "network-config"})],
)
def test_keys_and_a_network_add_files_and_change_none(fields, added):
    own = {"ssh_key": "ssh-ed25519 AAAA me", "user_data": "#cloud-config\r\nusers: [é]"}
    files = seed(**own, **fields)
    assert files.keys() == {"meta-data", "user-data"} | added
    assert files["user-data"] == own["user_data"]
    assert json.loads(files["meta-data"]) == {
        "instance-id": "haizea-s-1-1",
        "local-hostname": "vm1",
        "public-keys": [own["ssh_key"]],
    }


def test_every_address_is_static_and_only_multicast_lowers_the_mtu():
    def nics(**fields):
        return yaml.safe_load(seed(network=NETWORK._replace(**fields))["network-config"])["config"]

    private, way_out = nics(multicast="239.1.1.1:5000", way_out=True)
    assert (private["mac_address"], private["mtu"], way_out["mac_address"]) == (NETWORK.mac, 1450, WAY_OUT_MAC)
    assert private["subnets"] == [{"type": "static", "address": "10.77.0.1/16"}]
    assert way_out["subnets"] == [
        {"type": "static", "address": "10.0.2.15/24", "gateway": "10.0.2.2", "dns_nameservers": ["10.0.2.3"]}
    ]
    (on_a_device,) = nics(device="vlan100")
    assert "mtu" not in on_a_device


def test_a_users_key_stays_text_in_the_script(tmp_path):
    key = "ssh-ed25519 AAAA '; touch a; $(touch b) `touch c` \\n é MIME-Version: 1\nssh-rsa AAAA END"
    script = seed(keys=KEYS, network=NETWORK, ssh_key=key)["vendor-data"]
    assert script.isascii()
    assert "mime-version" not in script.lower()
    subprocess.run(["sh", "-n"], input=script, text=True, check=True)
    variables = script[: script.index("\n# ")]
    printed = subprocess.check_output(["sh", "-c", f'{variables}\necho "$authorized_base64"'], cwd=tmp_path)
    assert b64decode(printed).decode() == f"{KEYS.lease.public}\n{key}\n"
    assert not list(tmp_path.iterdir())
