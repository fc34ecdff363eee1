"""What is taken for a whole disk image that refers to nothing outside itself."""

import os
import subprocess
from contextlib import suppress
from random import Random

import pytest

from haizead.drivers.image_check import BadImageError, check_image
from tests.support.qcow2 import CLUSTER, qcow2


@pytest.fixture
def convert(hypervisor, tmp_path):
    def make(*options):
        (tmp_path / "raw").write_bytes(Random(0).randbytes(2**18) + bytes(2**20) + b"text" * 2**17)
        subprocess.run(["qemu-img", "convert", "-f", "raw", *options, "raw", "made"], cwd=tmp_path, check=True)
        return tmp_path / "made"

    return make


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-c",
        "-c -o compression_type=zstd",
        "-o compat=0.10",
        "-o cluster_size=512",
        "-o cluster_size=2M",
        "-o extended_l2=on",
        "-o preallocation=metadata",
        "-o lazy_refcounts=on",
    ],
)
def test_what_qemu_writes_is_taken_whole_and_refused_when_cut_short(convert, options):
    check_image(path := convert("-O", "qcow2", *options.split()), 64)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(BadImageError, match="corrupt or cut short"):
        check_image(path, 64)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("-O qcow2 -B raw -F raw", "backing file"),
        ("-O qcow2 -o data_file=outside", "external file"),
        ("-O qcow", "header is corrupt"),
        ("-O vmdk", "VMDK; convert it"),
        ("-O vmdk -o subformat=monolithicFlat", "VMDK; convert it"),
        ("-O vdi", "VDI; convert it"),
        ("-O vpc", "VHD; convert it"),
        ("-O vhdx", "VHD; convert it"),
        ("-O qed", "QED; convert it"),
    ],
)
def test_what_leans_on_other_files_or_is_of_another_format_is_refused(convert, options, complaint):
    with pytest.raises(BadImageError, match=complaint):
        check_image(convert(*options.split()), 64)


@pytest.mark.parametrize(
    ("flaw", "complaint"),
    [
        ({"encryption": 2}, "encrypted"),
        ({"version": 4}, "header is corrupt"),
        ({"features": 2}, "header is corrupt"),
        ({"data_at": 6 * CLUSTER}, "point outside"),
        ({"disk_bytes": 2**40}, "its disk has 1,048,576 MiB"),
    ],
)
def test_each_flaw_is_named(tmp_path, flaw, complaint):
    (path := tmp_path / "image").write_bytes(qcow2())
    check_image(path, 64)
    path.write_bytes(qcow2(**flaw))
    with pytest.raises(BadImageError, match=complaint):
        check_image(path, 64)


def test_no_damage_gives_any_other_error(tmp_path):
    random, passed = Random(0), 0
    for _ in range(500):
        content = bytearray(qcow2())
        content[random.choice([4, 4, 4, CLUSTER, 3 * CLUSTER, 4 * CLUSTER]) + random.randrange(76)] ^= random.randrange(
            256
        )
        (path := tmp_path / "image").write_bytes(content)
        with suppress(BadImageError):
            check_image(path, 64)
            passed += 1
    assert 0 < passed < 400
