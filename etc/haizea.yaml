# Haizea's configuration, with every value at its default. docs/configuration.md lists all the keys.

site:
  hosts:
    - names: node[1-4]
      resources: {cpu: 8, memory: 32GiB}

daemon:
  listen: 127.0.0.1:42493

enactment:
  driver: simulated

scheduling:
  backfilling: aggressive   # off, aggressive, conservative, or a number of future bookings
