"""A Python client for Haizea, the lease manager for clusters of virtual machines."""

from haizea._client import Client
from haizea._errors import Fault, FaultCode, HaizeaError, Unreachable
from haizea._types import Event, Host, Lease

__all__ = ["Client", "Event", "Fault", "FaultCode", "HaizeaError", "Host", "Lease", "Unreachable"]
__version__ = "2.0.0"
