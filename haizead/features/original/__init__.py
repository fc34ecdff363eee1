"""The original Haizea's XML-RPC methods."""
