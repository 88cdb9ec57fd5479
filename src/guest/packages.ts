import { kubernetesRelease } from '../common/release.ts';
import type { Guest, GuestFile, Setup, Step } from './guest.ts';
import { quote, RETRY } from './shell.ts';

const KUBERNETES = 'https://pkgs.k8s.io/core:/stable:';
const DOCKER = 'https://download.docker.com/linux/centos';
const GIVEN_KEY = '/etc/drover/kubernetes-key.asc';
const KEYRING = '/etc/apt/keyrings/kubernetes';
const APT_SOURCE = '/etc/apt/sources.list.d/kubernetes.list';
const DNF_SOURCE = '/etc/yum.repos.d/kubernetes.repo';

/** Each family defines `add PACKAGE...`. */
const APT = `export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
apt_install() {
  apt-get -qy -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold \\
    install --no-install-recommends --allow-change-held-packages --allow-downgrades "$@"
}
try_add() {
  # A power cut may have interrupted dpkg. If it is only busy, apt waits for it.
  dpkg --force-confold --configure -a || true
  current=true
  apt-get -q -o APT::Update::Error-Mode=any update || current=false
  apt_install "$@" && return
  # No wait will bring what is not in lists that are current.
  for package in "$@"; do
    if "$current" && ! apt-cache show "$package" 2>/dev/null | grep -q .; then exit 1; fi
  done
  return 1
}
add() { retry try_add "$@"; }
`;
const DNF = `add() { retry dnf -y --refresh --setopt=install_weak_deps=False install "$@"; }
`;

/** What `install: packages` puts on a stock image. k3s and RKE2 bring their own runtime and kubelet. */
export function packagesSetup(guest: Guest): Partial<Setup> {
  const { image } = guest.pool;
  if (image.install !== 'packages' || image.flavor !== 'cloud-init') return {};
  const { join } = guest.cluster;
  if (join === 'k3s' || join === 'rke2') return { steps: [KERNEL_MODULES, tools('curl', '')] };
  const { keyText, dockerRepository = DOCKER } = guest.site.packages;
  const files: GuestFile[] = keyText ? [{ path: GIVEN_KEY, mode: 0o644, content: keyText }] : [];
  const names = join === 'kubeadm' ? ['kubelet', 'kubeadm'] : ['kubelet'];
  const steps = [
    KERNEL_MODULES,
    tools('containerd', containerdFrom(dockerRepository)),
    { name: 'install', script: byFamily(aptKubernetes(guest, names), dnfKubernetes(guest, names)) } as const,
  ];
  return { files, steps };
}

function byFamily(apt: string, dnf: string): string {
  return `${RETRY}if [ -e /etc/debian_version ]; then
${APT}${apt}elif command -v dnf >/dev/null; then
${DNF}${dnf}else
  echo 'install: packages needs apt or dnf; use an image with install: preinstalled' >&2
  exit 1
fi
`;
}

/** Some RPM images leave br_netfilter to another package. */
const KERNEL_MODULES: Step = {
  name: 'system',
  script: `if command -v dnf >/dev/null && ! modprobe -qn br_netfilter; then
${RETRY}${DNF}add "kernel-modules-extra-$(uname -r)"
fi
`,
};

/** `program` and the guest agent, unless the image has them: it may be from a package that would conflict. */
function tools(program: string, beforeDnf: string): Step {
  const add = '[ $# = 0 ] || add "$@"\n';
  // The list is kept, since a program that was half installed before a power cut would seem to be there.
  const script = `if [ ! -s /etc/drover/missing ]; then
  {
    command -v ${program} >/dev/null || echo ${program}
    command -v qemu-ga >/dev/null || echo qemu-guest-agent
  } >/etc/drover/missing
  sync
fi
set --
while read -r name; do set -- "$@" "$name"; done </etc/drover/missing
${byFamily(add, beforeDnf + add)}# The agent starts when udev announces its port, which happened before it was installed.
udevadm control --reload
udevadm trigger --action=add --subsystem-match=virtio-ports
`;
  return { name: 'packages', script };
}

/** Fedora has containerd. RHEL and its rebuilds take Docker's. */
function containerdFrom(repository: string): string {
  const source = dnfSource(
    'docker-ce-stable',
    `${repository}/$releasever/$basearch/stable`,
    `${repository}/gpg`,
  );
  return `if grep -qx containerd /etc/drover/missing && ! grep -Eqx 'ID="?(fedora|amzn)"?' /etc/os-release; then
  # shellcheck disable=SC2016 # dnf expands these.
  printf %s ${quote(`${source}includepkgs=containerd.io\n`)} >/etc/yum.repos.d/docker-ce.repo
  shift
  set -- containerd.io "$@"
fi
`;
}

function dnfSource(name: string, url: string, key: string): string {
  return `[${name}]\nname=${name}\nbaseurl=${url}\ngpgcheck=1\ngpgkey=${key}\nskip_if_unavailable=0\n`;
}

/** There is a repository for each minor version. */
function repositoryOf({ site, version }: Guest, format: 'deb' | 'rpm'): string {
  return `${site.packages.repository ?? KUBERNETES}/${kubernetesRelease(version).series}/${format}/`;
}

/** A package's revision cannot be known beforehand. apt tells an armoured key from a binary one by its name. */
function aptKubernetes(guest: Guest, names: string[]): string {
  const url = repositoryOf(guest, 'deb');
  const { key = `${url}Release.key`, keyText } = guest.site.packages;
  const fetch = keyText
    ? `cp ${GIVEN_KEY} ${KEYRING}`
    : `retry /usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file ${quote(key)} ${KEYRING}`;
  const { release } = kubernetesRelease(guest.version);
  return `mkdir -p /etc/apt/keyrings
rm -f ${KEYRING}
${fetch}
key=${KEYRING}.gpg
if grep -q 'BEGIN PGP' ${KEYRING}; then key=${KEYRING}.asc; fi
mv ${KEYRING} "$key"
chmod 644 "$key"
echo "deb [signed-by=$key]" ${quote(url)} / >${APT_SOURCE}
add ${names.map((name) => quote(`${name}=${release}-*`)).join(' ')}
retry apt-mark hold ${names.join(' ')}
`;
}

/** The exclusion comes last, since dnf 4 and 5 have different options to get past one. */
function dnfKubernetes(guest: Guest, names: string[]): string {
  const url = repositoryOf(guest, 'rpm');
  const { key = `${url}repodata/repomd.xml.key`, keyText } = guest.site.packages;
  const { release } = kubernetesRelease(guest.version);
  return `printf %s ${quote(dnfSource('kubernetes', url, keyText ? `file://${GIVEN_KEY}` : key))} >${DNF_SOURCE}
add ${names.map((name) => `${name}-${release}`).join(' ')}
echo 'exclude=kubelet kubeadm' >>${DNF_SOURCE}
`;
}
