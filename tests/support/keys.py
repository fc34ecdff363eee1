"""SSH public keys that are whole."""

from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


def public_key(seed):
    """The same seed gives the same one. It has no comment."""
    key = Ed25519PrivateKey.from_private_bytes(sha256(str(seed).encode()).digest())
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
