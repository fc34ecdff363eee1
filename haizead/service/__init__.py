"""The daemon as a process: it finds the hosts, opens the store and the sockets, and makes each feature."""
