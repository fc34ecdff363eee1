# Real VMs on two hosts. docs/real-hosts.md goes from a bare Debian host to the first one.

site:
  hosts:
    - names: node[1-2]           # CPU, memory and disk are discovered

enactment:
  driver: libvirt
  uri: qemu+ssh://haizea-libvirt@{name}/system
  trust_local_users: true        # every user of this machine may then run VMs on the hosts
  grace: 1h                      # in which an ended lease's disks can still be claimed

network:
  kind: multicast                # a private network for each lease, which follows its VMs when they move

images:
  catalogue:                     # the first is the default
    - {id: debian, path: /srv/haizea/debian-12-genericcloud-amd64.qcow2}
  bandwidth: 800                 # Mbit/s; compare with `haizea rates`
