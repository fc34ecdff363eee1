#cloud-boothook
#!/bin/sh
# Runs once, in the copy of a VM that is to be an image. It takes out what made that VM itself, and powers off.

PATH=/usr/sbin:/usr/bin:/sbin:/bin

# Overwritten first, since a deleted file can still be read from the disk.
erase() {
    for path in "$@"; do
        [ -e "$path" ] || continue
        find "$path" -type f -exec sh -c 'for file; do
            dd if=/dev/zero of="$file" bs=4096 count=$(($(wc -c <"$file") / 4096 + 1)) conv=notrunc,fsync
        done' sh {} + 2>/dev/null
        rm -rf "$path"
    done
}

erase /etc/ssh/ssh_host_* /etc/ssh/haizea_host_key /root/.ssh /home/*/.ssh /etc/haizea /etc/profile.d/haizea.sh
erase /var/lib/cloud/instances /var/lib/cloud/instance /var/lib/cloud/data /var/log/cloud-init*
erase /var/lib/systemd/random-seed /var/lib/dbus/machine-id /var/lib/dhcp/* /root/.*_history /home/*/.*_history
[ -f /etc/machine-id ] && : >/etc/machine-id
sed -i '/ haizea-peer$/d' /etc/ssh/ssh_known_hosts 2>/dev/null
sed -i '/ # haizea$/d' /etc/hosts /etc/cloud/templates/hosts.*.tmpl 2>/dev/null
sync
fstrim / 2>/dev/null
# Read-only, so that nothing is written back and the file system is left clean.
echo u >/proc/sysrq-trigger
sleep 2
sync
echo 'haizea: this image is clean' | tee /dev/ttyS0 /dev/ttyAMA0 >/dev/console 2>&1
sleep 1
echo o >/proc/sysrq-trigger
sleep 5
poweroff -f
