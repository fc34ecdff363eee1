"""What the client and the daemon share: the only part of the client that the daemon imports. It is not public."""

VERSION = "3.0.0"
DEFAULT_SERVER = "http://127.0.0.1:42493"
