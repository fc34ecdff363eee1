# A full lab: three generations of hosts, 2,528 cores in all, each shared by many VMs. week.csv is its work.

site:
  hosts:
    - names: old[01-20]
      resources: {cpu: 24, memory: 96GiB}
    - names: mid[01-16]
      resources: {cpu: 64, memory: 384GiB}
    - names: new[1-8]
      resources: {cpu: 128, memory: 768GiB}

projects:
  courses: {}
  chemistry: {quota: {cpu: 1500}}
  genomics: {quota: {cpu: 1500}}
  vision: {quota: {cpu: 1500}}

images:
  bandwidth: 25000  # Mbit/s, for migrations too

scheduling:
  suspend_rate: 1000
  resume_rate: 1000
