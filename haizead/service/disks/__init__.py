"""The daemon's side of disks: their files on the hosts, and those that the store does not know."""
