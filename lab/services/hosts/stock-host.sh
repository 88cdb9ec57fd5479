#!/bin/bash
# Installs Debian 13 with libvirt, as docs/start/getting-started.md says to, and leaves nothing out. Run as root by
# stock-host.ts, in mount and PID namespaces:
#   stock-host.sh FOLDER OWNER apparmor|selinux
# FOLDER gets root.qcow2, vmlinuz, initrd, root's SSH key, and the kernel modules of tiny-guest.ts.
set -euo pipefail
folder=$1 owner=$2 security=$3
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8
umask 022

work=$(mktemp -d /var/tmp/drover-image.XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
root=$work/root

install_packages() {
  local more=()
  if [[ $security == selinux ]]; then more=('--include=selinux-basics,selinux-policy-default,auditd'); fi
  mmdebstrap --quiet --variant=important --aptopt='Apt::Install-Recommends "true"' \
    --include=linux-image-cloud-amd64,systemd-sysv,dbus,libpam-systemd,apparmor,openssh-server,sudo,man-db \
    --include=libvirt-daemon-system,qemu-system-x86,qemu-utils "${more[@]}" \
    trixie "$root"
}

# What Debian's installer would have asked. Keep the addresses in step with stock-host.ts.
configure() {
  local network=$root/etc/systemd/network
  echo stock >"$root/etc/hostname"
  printf '127.0.0.1 localhost\n127.0.1.1 stock\n' >"$root/etc/hosts"
  echo 'nameserver 192.0.2.1' >"$root/etc/resolv.conf"
  echo '/dev/vda / ext4 defaults 0 1' >"$root/etc/fstab"
  printf '[NetDev]\nName=br0\nKind=bridge\n' >"$network/10-br0.netdev"
  printf '[Match]\nName=en*\n[Network]\nBridge=br0\n' >"$network/20-port.network"
  printf '[Match]\nName=br0\n[Network]\nAddress=192.0.2.50/24\nGateway=192.0.2.1\n' >"$network/30-br0.network"
  systemctl --quiet --root="$root" enable systemd-networkd
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$folder/key"
  install -D -m 600 "$folder/key.pub" "$root/root/.ssh/authorized_keys"
  systemd-machine-id-setup --root="$root" 2>/dev/null
}

# Labelling here saves a boot that would do it under emulation.
enforce_selinux() {
  sed -i 's/^SELINUX=.*/SELINUX=enforcing/' "$root/etc/selinux/config"
  chroot "$root" setfiles -m -F /etc/selinux/default/contexts/files/file_contexts /
}

# Numbered in the order in which they load.
copy_modules() {
  local number path
  mkdir "$folder/modules"
  chroot "$root" modprobe -S "$(ls "$root/lib/modules")" --show-depends -a virtio_pci virtio_blk virtio_console button evdev |
    awk '$1 == "insmod" && !seen[$2]++ { print 10 + NR, $2 }' |
    while read -r number path; do xz -dc "$root$path" >"$folder/modules/$number.ko"; done
}

make_disk() {
  cp "$root"/boot/vmlinuz-* "$folder/vmlinuz"
  cp "$root"/boot/initrd.img-* "$folder/initrd"
  mke2fs -q -t ext4 -d "$root" "$work/root.raw" 40G >/dev/null
  qemu-img convert -f raw -O qcow2 "$work/root.raw" "$folder/root.qcow2"
  chown -R "$owner" "$folder"
}

install_packages
configure
copy_modules
if [[ $security == selinux ]]; then enforce_selinux; fi
make_disk
