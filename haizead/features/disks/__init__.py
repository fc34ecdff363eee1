"""The daemon's side of kept disks: their methods, their files on the hosts, and those that the store does not know."""
