"""The addresses that a guest has."""

from ipaddress import IPv4Network

# Each is a link between one guest and its own QEMU, so all guests have the same addresses there.
WAY_IN = IPv4Network("169.254.77.0/24")
WAY_OUT = IPv4Network("10.0.2.0/24")
RESERVED_SUBNETS = WAY_OUT, *map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"))
