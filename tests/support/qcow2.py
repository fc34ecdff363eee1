"""A small qcow2 file with one cluster of data, and any one thing wrong with it."""

import struct

CLUSTER = 4096
BOOT_SECTOR = bytes(510) + b"\x55\xaa"  # the least that is taken for a raw disk


def qcow2(disk_bytes=2**20, backing_file=b"", features=0, encryption=0, version=3, data_at=5 * CLUSTER):
    backing = 512 * bool(backing_file), len(backing_file)
    tables = -(-disk_bytes // (CLUSTER * CLUSTER // 8)), 3 * CLUSTER, CLUSTER, 1, 0, 0
    header = struct.pack(
        ">4sIQIIQIIQQIIQQQQII",
        b"QFI\xfb",
        version,
        *backing,
        12,
        disk_bytes,
        encryption,
        *tables,
        features,
        0,
        0,
        4,
        104,
    )
    pointers = [struct.pack(">Q", each) for each in (2 * CLUSTER, 1 << 63 | 4 * CLUSTER, 1 << 63 | data_at)]
    clusters = header.ljust(512, b"\0") + backing_file, pointers[0], b"\0\1" * 6, *pointers[1:], b"data"
    return b"".join(each.ljust(CLUSTER, b"\0") for each in clusters)
