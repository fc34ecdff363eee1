# With the other files here, every key of the release.
site:
  hosts:
    - names: "node[1-4]"
      resources: {cpu: 1, memory: 1GiB, disk: 1TiB}
      labels: {rack: r1}
      power: {idle: 100, full: 300}
daemon:
  listen: 127.0.0.1:0
  socket: haizea.sock
  state: state
  retention: 90d
  warning: 2m
  hook: "true --quiet"
  hook_timeout: 10s
limits:
  {vms: 100, leases: 100, calls_per_second: 100, waits: 10, connections: 100, idle_time: 2m, effort: 30s, streams: 10, image_size: 8GiB}
users:
  alice: {admin: true, projects: [physics], email: alice@example.org}
projects:
  science: {weight: 2, quota: {vms: 100, cpu: 100, memory: 1TiB, longest_lease: 7d, book_ahead: 30d, kept_disks: 1TiB, own_images: 1TiB}}
  physics: {parent: science}
enactment:
  driver: simulated
  delays: {transfer: 0, start: 0, suspend: 0, migrate: 0, resume: 0, stop: 1s, relocate: 0}
  failure_rates: {transfer: 0, start: 0, suspend: 0, migrate: 0, resume: 0, stop: 0}
  seed: 1
  grace: 0
scheduling:
  backfilling: 2
  backfill_order: shortest
  preemption: reservations
  suspension: all
  migration: memory
  suspend_rate: 64
  resume_rate: 64
  exclusion: global
  threshold_factor: 2
  suspend_time: 10s
  resume_time: 10s
  threshold: 1m
  boot_time: 5
  shutdown_time: 5
  command_time: 1
  safety_margin: 10
  save_space: 4
  keep_space: 100GiB
  io_overbooking: 1.5
  half_life: 1d
  runtime_overhead: 5
  slack_threshold: 1.5
  admission: {use: "own_policies:Admission", options: {most_vms: 4}}
  queue_order: own_policies:QueueOrder
  host_selection: own_policies:HostSelection
  victim_selection: own_policies:VictimSelection
  prediction: own_policies:Prediction
images:
  staging: unicast
  bandwidth: 1000
  cache: 4GiB
  transfer_time: 10s
  catalogue: [{id: debian, path: debian.img}]
pricing: {policy: "own_policies:Pricing", rate: 1, refund: 1}
auction: {ranking: "own_policies:Ranking", round: 1m}
workload:
  files: [workload.jsonl]
  warmup: 5s
