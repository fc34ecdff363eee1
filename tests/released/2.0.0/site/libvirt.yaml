site:
  hosts:
    - {names: "node[1-2]"}
    - {names: [spare], resources: {cpu: 4}, uri: "qemu:///session", pool: /pool}
daemon:
  tls: {certificate: certificate.pem, key: key.pem}
users: {alice: {}}
enactment:
  driver: libvirt
  trust_local_users: false
  uri: "qemu+ssh://{name}/system"
  pool: /var/lib/libvirt/images/haizea
  template: domain.xml
  reserve: {cpu: 1, memory: 2GiB, disk: 10GiB}
  timeout: 20s
  lost_after: 2m
  poll_interval: 5s
images:
  catalogue: [{id: debian, path: debian.img}]
