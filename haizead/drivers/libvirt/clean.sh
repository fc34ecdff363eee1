# Runs once, in the copy of a VM that is to be an image. It takes out what made that VM itself, and powers off.
# seed.py puts the variables ahead of this.
# shellcheck shell=sh disable=SC2154

PATH=/usr/sbin:/usr/bin:/sbin:/bin
spare_mounts=/run/haizea-clean

# Says why the image must not be used, and ends the script.
refuse() {
    power_off "haizea: this image is not clean: $1"
}

power_off() {
    sync
    # Read-only, so that nothing is written back and the file systems are left clean.
    echo u >/proc/sysrq-trigger
    sleep 2
    sync
    echo "$1" | tee /dev/ttyS0 /dev/ttyAMA0 >/dev/console 2>&1
    sleep 1
    echo o >/proc/sysrq-trigger
    sleep 5
    poweroff -f
    exit
}

# Overwritten first, since a deleted file can still be read from the disk.
erase() {
    for path in "$@"; do
        [ -e "$path" ] || continue
        find "$path" -type f -exec sh -c 'for file; do
            dd if=/dev/zero of="$file" bs=4096 count=$(($(wc -c <"$file") / 4096 + 1)) conv=notrunc,fsync
        done' sh {} + 2>/dev/null
        rm -rf "$path"
        [ ! -e "$path" ] || refuse "$path cannot be deleted"
    done
}

erase_from_homes() {
    for home in "$@"; do
        erase "$home/.ssh" "$home"/.*_history
    done
}

is_swap() {
    [ "$(dd if="$1" bs=1 skip=4086 count=10 2>/dev/null | tr -d '\000')" = SWAPSPACE2 ]
}

# Those of the system disk, and what LVM has made of them.
block_devices() {
    for device in /dev/vda /dev/vda[0-9]* /dev/dm-[0-9]*; do
        [ ! -b "$device" ] || echo "$device"
    done
}

# A line of DEVICE FOLDER TYPE for each, at the first place where it is mounted.
file_systems() {
    awk '($1 ~ /^\/dev\// && $1 !~ /^\/dev\/(loop|sr|vdb|zram)/ || $3 == "zfs") && !seen[$1]++ { print $1, $2, $3 }' /proc/mounts
}

# Also what the guest does not mount at a boot, and what lies hidden under a mount point.
mount_everything() {
    mount -a -O no_netdev 2>/dev/null
    mkdir -p $spare_mounts/root
    mount -o bind / $spare_mounts/root
    for device in $(block_devices); do
        mkdir -p "$spare_mounts$device"
        mount "$device" "$spare_mounts$device" 2>/dev/null
    done
    while read -r _ folder _; do
        mount -o remount,rw "$(printf %b "$folder")" 2>/dev/null
    done <<END
$(file_systems)
END
}

erase_identity() {
    # Its files take their room ahead of use, and so keep what was there before.
    journalctl --relinquish-var 2>/dev/null
    rm -rf /var/log/journal/*
    erase_from_homes /root /home/* $spare_mounts/root/home/* $spare_mounts/dev/*/home/*
    while IFS=: read -r name _ uid _ _ home _; do
        if [ "$name" = "$login" ] || [ "$uid" -ge 1000 ]; then erase_from_homes "$home"; fi
    done </etc/passwd
    erase /etc/ssh/ssh_host_* /etc/ssh/haizea_host_key /etc/haizea /etc/profile.d/haizea.sh
    erase /var/lib/cloud/instances /var/lib/cloud/instance /var/lib/cloud/data /var/log/cloud-init*
    erase /var/lib/systemd/random-seed /var/lib/dbus/machine-id /var/lib/dhcp/*
    [ -f /etc/machine-id ] && : >/etc/machine-id
    sed -i '/ haizea-peer$/d' /etc/ssh/ssh_known_hosts 2>/dev/null
    sed -i '/ # haizea$/d' /etc/hosts /etc/cloud/templates/hosts.*.tmpl 2>/dev/null
}

# All but its first page, which says what it is.
erase_swap() {
    swapoff -a 2>/dev/null
    for area in $(block_devices) $(awk '$3 == "swap" && $1 ~ /^\// { print $1 }' /etc/fstab 2>/dev/null); do
        is_swap "$area" || continue
        if [ -b "$area" ]; then bytes=$(blockdev --getsize64 "$area"); else bytes=$(wc -c <"$area"); fi
        dd if=/dev/zero of="$area" bs=4096 seek=1 count=$((bytes / 4096 - 1)) conv=notrunc,fsync 2>/dev/null ||
            refuse "the swap space $area cannot be overwritten"
    done
}

# The image drops only whole clusters, so each block must be made of those.
trims_every_block() {
    case $2 in ext[234] | xfs | btrfs | f2fs) ;; *) return 1 ;; esac
    [ "$(stat -f -c %S "$1")" -ge "$cluster_bytes" ] || return 1
    for start in /sys/block/vda/vda*/start; do
        [ ! -e "$start" ] || [ $(($(cat "$start") * 512 % cluster_bytes)) = 0 ] || return 1
    done
}

# Zeros take no room in the image. Each round gets some blocks that the one before could not.
fill_with_zeros() {
    for reserve in /sys/fs/ext4/*/reserved_clusters; do
        [ ! -e "$reserve" ] || echo 0 >"$reserve"
    done
    zeros=$(mktemp -d "$1/.haizea-zeros.XXXXXX") || return 1
    round=0 size=1048576
    while [ $round -lt 1000 ]; do
        round=$((round + 1))
        complaint=$(LC_ALL=C dd if=/dev/zero of="$zeros/$round" bs=$size 2>&1)
        sync
        case $complaint in
        *'File too large'*) ;;
        *'No space left'*) [ -s "$zeros/$round" ] || break ;;
        *) return 1 ;;
        esac
        case $complaint in *'No space left'*) size=512 ;; esac
    done
    rm -rf "$zeros"
    [ $round -lt 1000 ]
}

erase_free_space() {
    sync
    while read -r _ folder type; do
        folder=$(printf %b "$folder")
        case $type in iso9660 | squashfs | erofs) continue ;; esac
        fstrim "$folder" 2>/dev/null && trims_every_block "$folder" "$type" && continue
        case $type in
        ext[234] | xfs | vfat | exfat) fill_with_zeros "$folder" || refuse "the free space of $folder cannot be overwritten" ;;
        *) refuse "the free space of $folder ($type) can be neither trimmed nor overwritten" ;;
        esac
    done <<END
$(file_systems)
END
}

# One command, which the shell reads whole before it erases this very file.
{
    mount_everything
    erase_identity
    erase_swap
    erase_free_space
    power_off 'haizea: this image is clean'
}
