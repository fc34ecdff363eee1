"""Getting into a lease's VMs: SSH, the console and the power button."""
