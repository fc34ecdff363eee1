"""The disk from which cloud-init's NoCloud source takes a VM's name, key and user data."""

import json
from io import BytesIO

from pycdlib.pycdlib import PyCdlib

from haizead.drivers.host_driver import VmSpec


def seed_disk(spec: VmSpec) -> bytes:
    # The key goes with the metadata, so that the user's data need not be parsed or merged.
    keys = {"public-keys": spec.ssh_key.splitlines()} if spec.ssh_key else {}
    metadata = json.dumps({"instance-id": spec.name, "local-hostname": spec.hostname} | keys, ensure_ascii=False)
    disk, output = PyCdlib(), BytesIO()
    disk.new(interchange_level=3, joliet=3, rock_ridge="1.09", vol_ident="cidata")
    for name, text in {"meta-data": metadata, "user-data": spec.user_data or "#cloud-config\n{}\n"}.items():
        content = text.encode()
        short_name = f"/{name.replace('-', '_').upper()}.;1"
        disk.add_fp(BytesIO(content), len(content), short_name, rr_name=name, joliet_path=f"/{name}")
    disk.write_fp(output)
    disk.close()
    return output.getvalue()
