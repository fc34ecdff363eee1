site:
  hosts:
    - {names: "node[1-2]", resources: {cpu: 8, memory: 32GiB}, labels: {rack: r1}}
    - {names: "node[3-4]", resources: {cpu: 8, memory: 32GiB}, labels: {rack: r2}}
users:
  alice: {projects: {teaching: manager, physics: manager}, email: alice@example.org}
  bob: {projects: {physics: member}}
  root: {admin: true}
projects:
  teaching: {budget: {cpu_hours: 500, charges: 100, from: 2040-01-01, until: 2040-06-30}, check_in: 15m}
  physics: {budget: {cpu_hours: 100}, quota: {kept_disks: 1TiB, own_images: 1TiB}}
enactment: {grace: 1d}
pricing: {rates: {cpu: 0.5, memory: 0.25}, refund: 0.5}
