site:
  hosts: [{names: "node[1-4]", resources: {cpu: 1, memory: 1024}}]
users:
  alice: {projects: [teaching]}
  bob: {projects: teaching}
  root: {admin: true}
enactment: {grace: 0, failure_rates: {start: 1}}
pricing: {policy: fair, rate: 1}
