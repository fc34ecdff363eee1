"""The Haizea daemon and simulator. Everything here is private: programs use the `haizea` package or XML-RPC."""
