"""Real VMs on one machine, without root or KVM: for `make vms` and for the tests. It is not installed."""
