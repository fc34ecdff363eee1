"""The driver for QEMU and KVM hosts. It touches only the domains and volumes that bear its site's id."""
