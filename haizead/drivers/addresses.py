"""The addresses that a guest has."""

from ipaddress import IPv4Network
from zlib import crc32

# Each is a link between one guest and its own QEMU, so all guests have the same addresses there.
WAY_IN = IPv4Network("169.254.77.0/24")
WAY_OUT = IPv4Network("10.0.2.0/24")
RESERVED_SUBNETS = WAY_OUT, *map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"))

WAY_IN_MAC, WAY_OUT_MAC = "52:54:00:77:00:01", "52:54:00:77:00:02"
# QEMU's DHCP server does not give this one out, so SSH is reached only once the guest has been set up.
SSH_ADDRESS = WAY_IN[200]
# As QEMU has them.
WAY_OUT_GATEWAY, WAY_OUT_DNS, WAY_OUT_ADDRESS = WAY_OUT[2], WAY_OUT[3], WAY_OUT[15]
MULTICAST_MTU = 1450  # so that a frame, wrapped in UDP, still fits an Ethernet's 1,500 bytes
LOGIN = "haizea"

# etc/way-out.nft has these two as well. The ports are below those that Linux picks for a connection.
MULTICAST_GROUPS, MULTICAST_PORTS = IPv4Network("239.192.0.0/14"), range(20000, 30000)


def multicast_group(site: str, lease_id: int) -> str:
    """GROUP:PORT. No two leases of a site have both in common, and two sites on one LAN hardly ever do."""
    turn, group = divmod(crc32(site.encode()) + lease_id, MULTICAST_GROUPS.num_addresses)
    return f"{MULTICAST_GROUPS[group]}:{MULTICAST_PORTS[turn % len(MULTICAST_PORTS)]}"


def private_mac(lease_id: int, vm_number: int) -> str:
    return (b"\x02" + (lease_id % 2**16).to_bytes(2) + vm_number.to_bytes(3)).hex(":")
