# Try: haizead sweep etc/sweep.yaml --out study

workloads:
  - workloads/week.swf
settings:
  scheduling.backfilling: [off, aggressive, conservative]
  workload.generate.load: [0.1, 0.2]   # reservations, as a share of the site's time
seeds: [1, 2]
