# A reservation. Try: haizea request etc/leases/class.yaml
name: networks lab
start: tomorrow 2pm
duration: 2h
vms: 12
resources: {cpu: 2, memory: 4GiB}
