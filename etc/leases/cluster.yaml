# VMs of two shapes that run together, whenever there is room.
name: database benchmark
duration: 45m
groups:
  - {vms: 1, resources: {cpu: 8, memory: 24GiB}}
  - {vms: 6, resources: {cpu: 1, memory: 2GiB}}
