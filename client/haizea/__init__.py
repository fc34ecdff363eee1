"""A Python client for Haizea, the lease manager for clusters of virtual machines."""

from haizea._client import Client
from haizea._cluster import Cluster, Vm
from haizea.common import VERSION
from haizea.common.faults import Fault, FaultCode, HaizeaError, LeaseError, Unreachable
from haizea.common.replies import Event, Host, Lease

__all__ = [
    "Client", "Cluster", "Event", "Fault", "FaultCode", "HaizeaError", "Host", "Lease", "LeaseError", "Unreachable",
    "Vm",
]  # fmt: skip
__version__ = VERSION
