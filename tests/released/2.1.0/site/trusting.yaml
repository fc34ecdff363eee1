site:
  hosts: [{names: node1}]
enactment: {driver: libvirt, trust_local_users: true}
images:
  catalogue: [{id: debian, path: debian.img}]
users: {alice: {}}
