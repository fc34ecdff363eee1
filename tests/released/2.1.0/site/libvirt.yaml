site:
  hosts:
    - {names: "node[1-2]"}
    - {names: [spare], resources: {cpu: 4}, uri: "qemu:///session", pool: /pool, devices: {gpu: ["0000:3b:00.0"]}}
daemon:
  tls: {certificate: certificate.pem, key: key.pem}
  proxy: {header: X-User, user: root, secret_file: proxy-secret}
users: {alice: {}}
enactment:
  driver: libvirt
  grace: 1d
  log_pool: /var/log/libvirt/qemu/haizea
  boot_timeout: 5m
  uri: "qemu+ssh://{name}/system"
  pool: /var/lib/libvirt/images/haizea
  template: domain.xml
  reserve: {cpu: 1, memory: 2GiB, disk: 10GiB}
  timeout: 20s
  lost_after: 2m
  poll_interval: 5s
images:
  catalogue: [{id: debian, path: debian.img}, {id: router, path: debian.img, ssh: false}]
  cache: unlimited
network: {kind: devices, devices: "vlan[100-199]", subnet: 10.77.0.0/16, way_out: true, loopback: false}
mail: {server: "smtp.example.org:587", sender: haizea@example.org, security: starttls, user: haizea, password_file: smtp-password}
