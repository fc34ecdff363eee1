"""The XML of the original Haizea, which workloads and its XML-RPC methods have in common."""
