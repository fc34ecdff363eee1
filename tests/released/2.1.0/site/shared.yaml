site:
  hosts:
    - {names: "small[1-2]", resources: {cpu: 2, memory: 4GiB, disk_bandwidth: 10, network_bandwidth: 10}}
    - {names: big, resources: {cpu: 8, memory: 16GiB, disk_bandwidth: 10, network_bandwidth: 10, gpu: 2, x_bandwidth: 1}}
users:
  alice: {projects: [teaching, physics]}
  bob: {projects: teaching}
  root: {admin: true}
projects:
  teaching: {weight: 2}
  physics: {quota: {cpu: 8}}
enactment: {grace: 0}
scheduling: {queue_order: auction, io_overbooking: 2}
pricing: {policy: adaptive, rate: 1}
