# A lab with three kinds of host, each shared by several VMs.

site:
  hosts:
    - names: cpu[01-08]
      resources: {cpu: 8, memory: 32GiB, disk: 500GiB}
    - names: fat[1-2]
      resources: {cpu: 32, memory: 512GiB, disk: 4TiB}
    - names: gpu[1-2]
      resources: {cpu: 16, memory: 128GiB, disk: 2TiB, gpu: 4}

scheduling:
  backfilling: 4
