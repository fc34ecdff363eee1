"""The XML-RPC methods, and who may call them."""
