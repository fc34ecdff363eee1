"""Carries actions out on hosts, and owns what is known of them. Frozen values come in, and facts go out.

Nothing here touches the manager, the store or a lease. docs/drivers.md is the guide.
"""

# What `enactment.driver` may name besides `simulated`: each driver's class, and what to do if that cannot be imported.
HOST_DRIVERS = {
    "libvirt": (
        "haizead.drivers.libvirt.driver:LibvirtDriver",
        "in a clone of Haizea, with libvirt-dev, pkg-config and gcc, run pip install '.[libvirt]'",
    ),
}
