users: {alice: {}}
workload:
  format: sacct
  columns: [JobID, Submit, Elapsed, NNodes]
  processors_per_vm: 4
  memory: trace
  projects: users
  queues: [batch]
  start: 1h
  end: 30d
  load: 1.5
  annotations: notes.xml
  images: images.txt
  generate:
    leases: 10
    load: 0.5
    mix: {best_effort: 4, reservation: 3, immediate: 2, deadline: 1}
    duration: 1h
    most_vms: 2
    notice: 1d
    projects: 2
    bid: 1
    seed: 1
  failures: {mtbf: 30d, repair: 2h}
