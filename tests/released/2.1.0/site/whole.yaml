site:
  hosts: [{names: "node[1-4]", resources: {cpu: 1, memory: 1024}}]
users:
  alice: {projects: [teaching, physics]}
  bob: {projects: teaching}
  root: {admin: true}
scheduling: {boot_time: 10, shutdown_time: 10}
enactment: {grace: 0}
images: {staging: multicast, cache: 4GiB}
pricing: {policy: fair, rate: 1}
