"""Real VMs through libvirt. Every call here blocks, and is safe to repeat."""
