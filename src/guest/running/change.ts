// Scripts that change a drained worker's files, and put them back. A restart follows each.
import { networkConfig } from '../formats/cloud-init/network.ts';
import { keyfiles, networkdFiles } from '../formats/ignition/network.ts';
import type { Guest, GuestFile } from '../guest.ts';
import { configFolder } from '../join/k3s-rke2/role.ts';
import { kubeletFiles, PATCHES } from '../join/kubeadm.ts';
import { KUBELET_CONFIG, kubeletSettings } from '../join/kubelet/settings.ts';
import { kubeletConfigFile } from '../join/kubelet.ts';
import { UNPACK_BUNDLE } from '../node/bundle.ts';
import { AWAIT_BOOT, quote, RETRY } from '../shell.ts';
import { toYaml } from '../yaml.ts';

export type GuestPart = 'bundle' | 'kubelet' | 'network';

export const CHANGE_LOG = '/var/log/drover-update.log';
const BACKUPS = '/var/lib/drover/before-update';

interface Change {
  files?: GuestFile[];
  /** What the script, or the next boot, rewrites besides those files. */
  rewrites?: string[];
  script?: string;
}

/** A daemon that was restarted sends its script again, maybe while the first still runs. */
function preamble(id: number): string {
  return `set -eu
PATH=$PATH:/usr/local/bin:/opt/bin
${AWAIT_BOOT}mkdir -p ${BACKUPS}
exec 9>${BACKUPS}.lock
flock 9
exec >>${CHANGE_LOG} 2>&1
backup=${BACKUPS}/${id}
relabel() {
  if command -v restorecon >/dev/null; then xargs restorecon -Ri <"$backup.paths"; fi
}
`;
}

/** Safe to run again with the same `id`: the backup is made only once, and before anything else. */
export function applyScript(id: number, guest: Guest, parts: readonly GuestPart[]): string {
  const changes: Change[] = [
    parts.includes('network') ? network(guest) : {},
    parts.includes('bundle') ? { script: UNPACK_BUNDLE } : {},
    parts.includes('kubelet') ? kubelet(guest) : {},
    guest.cluster.join === 'kubeadm' && parts.some((part) => part !== 'network') ? KUBEADM : {},
  ];
  const files = changes.flatMap((change) => change.files ?? []);
  const paths = [...files.map(({ path }) => path), ...changes.flatMap(({ rewrites = [] }) => rewrites)];
  return `${preamble(id)}echo "$(date -u) changing ${parts.join(', ')}"
if [ ! -e "$backup.tar" ]; then
  rm -f ${BACKUPS}/*
  for path in ${paths.map(quote).join(' ')}; do echo "$path"; done >"$backup.paths"
  while read -r path; do
    if [ -e "$path" ] || [ -L "$path" ]; then echo ".$path"; fi
  done <"$backup.paths" | tar -cf "$backup.part" -C / -T -
  sync
  mv "$backup.part" "$backup.tar"
  sync
fi
${files.map(writeFile).join('')}${changes.map(({ script = '' }) => script).join('')}[ ! -s "$backup.paths" ] || relabel
sync
`;
}

/** With `bundle`, the old bundle must be attached again. */
export function undoScript(id: number, bundle: boolean): string {
  return `${preamble(id)}[ -e "$backup.tar" ] || exit 0
echo "$(date -u) putting it back"
xargs rm -rf <"$backup.paths"
tar -xpf "$backup.tar" -C /
${bundle ? UNPACK_BUNDLE : ''}[ ! -s "$backup.paths" ] || relabel
sync
`;
}

function writeFile({ path, mode, content }: GuestFile): string {
  const data = Buffer.from(content).toString('base64');
  return `printf %s ${quote(data)} | base64 -d | install -D -m ${mode.toString(8)} /dev/stdin ${quote(path)}\n`;
}

/** It also drops the kubelet's flags that a new version no longer has. */
const KUBEADM: Change = {
  rewrites: ['config.yaml', 'instance-config.yaml', 'kubeadm-flags.env'].map(
    (name) => `/var/lib/kubelet/${name}`,
  ),
  script: `${RETRY}retry kubeadm upgrade node --patches ${PATCHES}\n`,
};

function kubelet(guest: Guest): Change {
  const { join } = guest.cluster;
  if (join === 'kubelet') return { files: [kubeletConfigFile(guest)] };
  if (join === 'kubeadm') return { files: kubeletFiles(guest) };
  // Its config.yaml has its token, and names no kubelet.yaml if it was made with no such settings.
  const folder = configFolder(join);
  const path = `${folder}/kubelet.yaml`;
  return {
    files: [
      { path, mode: 0o600, content: toYaml({ ...KUBELET_CONFIG, ...kubeletSettings(guest) }) },
      {
        path: `${folder}/config.yaml.d/20-drover-kubelet.yaml`,
        mode: 0o600,
        content: toYaml({ 'kubelet-arg+': [`config=${path}`] }),
      },
    ],
  };
}

function network(guest: Guest): Change {
  const { flavor } = guest.pool.image;
  if (flavor !== 'cloud-init')
    return { files: flavor === 'flatcar' ? networkdFiles(guest) : keyfiles(guest) };
  // This outranks the seed's network config, and has cloud-init write it out at each boot and not only the first.
  const content = toYaml({ network: networkConfig(guest), updates: { network: { when: ['boot'] } } });
  return {
    files: [{ path: '/etc/cloud/cloud.cfg.d/90-drover-network.cfg', mode: 0o644, content }],
    rewrites: [
      '/etc/netplan',
      '/etc/network/interfaces.d',
      '/etc/NetworkManager/system-connections',
      '/etc/sysconfig/network-scripts',
      '/etc/systemd/network',
      '/etc/resolv.conf',
    ],
    script: `if [ -e /etc/cloud/cloud-init.disabled ]; then echo 'cloud-init is disabled, and would not apply them'; exit 1; fi\n`,
  };
}
