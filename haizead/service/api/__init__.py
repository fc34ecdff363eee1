"""The XML-RPC methods. It owns who may call them and how often, and reaches leases through the engine."""
