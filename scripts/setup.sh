#!/bin/bash
# Gets a Debian or Ubuntu machine that has Node ready for the lab, doing only what is missing.
# With `npm`, stops after the npm packages, which is all that the unit tests need.
# With `deb`, adds only what builds the Debian package. With `apt NAME...`, only installs those.
set -euo pipefail
cd "$(dirname "$0")/.."

lab_packages=(
  libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients qemu-system-x86 qemu-utils ovmf ipxe-qemu
  dnsmasq-base iptables iproute2 libcap2-bin bind9 bind9-dnsutils knot pdns-server pdns-backend-sqlite3 unbound etcd-server
  mmdebstrap debian-archive-keyring fdisk dosfstools e2fsprogs mtools syslinux syslinux-common
  gpg gpg-agent apt-utils dnf rpm createrepo-c
  xorriso xz-utils bzip2 curl ca-certificates virtinst openssh-client openssh-server
  openipmi ipmitool ipxe busybox-static procps chromium firefox-esr fonts-inter prometheus
  age openssl shellcheck jq git dbus systemd systemd-container libxml2-utils python3-{configobj,jinja2,jsonpatch,jsonschema,netifaces,requests,yaml}
)

say() { echo "$*" >&2; }

have() { command -v "$1" >/dev/null; }

need_root() {
  if ((EUID != 0)) && ! have sudo; then
    say "This needs root to install packages and make namespaces: install sudo, or run it as root."
    exit 1
  fi
}

install_packages() {
  local name missing=()
  for name in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  need_root
  say "Installing with apt, leaving their services stopped and disabled: ${missing[*]}"
  if ((EUID == 0)); then scripts/apt-install.sh "${missing[@]}"; else sudo scripts/apt-install.sh "${missing[@]}"; fi
}

# npm records what it installed once it has finished.
npm_packages_current() {
  [[ -e node_modules/.package-lock.json ]] && node -e '
    const have = require("./node_modules/.package-lock.json").packages;
    const stale = Object.entries(require("./package-lock.json").packages)
      .some(([path, want]) => path && !want.optional && have[path]?.version !== want.version);
    process.exit(Number(stale));'
}

install_npm_packages() {
  if npm_packages_current; then return; fi
  # better-sqlite3 compiles itself where it cannot download a build.
  if ! { have g++ && have make && have python3; }; then install_packages g++ make python3; fi
  say "Installing the npm packages."
  npm ci --include=dev --no-audit --no-fund
}

if [[ ${1:-} == npm ]]; then
  install_npm_packages
  exit
fi

if [[ ${1:-} == apt ]]; then
  install_packages "${@:2}"
  exit
fi

if [[ ${1:-} == deb ]]; then
  if ! have dpkg-deb; then
    say "The .deb is built on Debian or Ubuntu."
    exit 1
  fi
  install_packages dpkg-dev binutils g++ make python3 curl ca-certificates xz-utils
  install_npm_packages
  exit
fi

if ! have apt-get || [[ $(uname -m) != x86_64 ]]; then
  say "The lab needs Debian or Ubuntu on x86-64. \`npm run test:unit\` runs without it."
  exit 1
fi
need_root
install_packages "${lab_packages[@]}"
install_npm_packages
npm run --silent build
node --import tsx lab/prepare/quick-tier.ts
