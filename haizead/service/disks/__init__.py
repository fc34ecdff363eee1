"""The daemon's side of disks: their files on the hosts, those that the store does not know, and what users are told."""
