"""The libvirt driver: runs blocking calls off the reactor, and keeps watch over the hosts."""
