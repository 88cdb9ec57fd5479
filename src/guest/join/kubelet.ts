import { providerIdOf } from '../../model/formats/worker.ts';
import type { GuestFile } from '../guest.ts';
import { combineSetups, type FirstBootStep, type Guest, type GuestSetup } from '../guest.ts';
import { CONTAINERD_SOCKET, containerdSetup } from '../node/containerd.ts';
import { kubeletNodeIp } from '../node/dhcp.ts';
import { WOKEN_FILE } from '../node/standby.ts';
import { toYaml } from '../yaml.ts';
import { containerKubelet } from './kubelet/container.ts';
import { LINK_RESOLV, RESOLV } from './kubelet/resolv-conf.ts';
import { KUBELET_CONFIG, kubeletSettings } from './kubelet/settings.ts';
import {
  type KubeletRunner,
  kubeletUnit,
  MASK_PACKAGED_DROP_IN,
  plainKubelet,
  readOnlyUsrSettings,
} from './kubelet/unit.ts';

const CA = '/etc/kubernetes/pki/ca.crt';
const BOOTSTRAP = '/etc/kubernetes/bootstrap-kubelet.conf';
const CONFIG = '/etc/kubernetes/kubelet.yaml';

/** A bare kubelet that gets its certificates by TLS bootstrap, and rotates both. */
export function kubeletJoin(guest: Guest): GuestSetup {
  const { flavor, install } = guest.pool.image;
  const flags = kubeletFlags(guest);
  const inContainer = flavor !== 'cloud-init' && install === 'packages';
  const runner = inContainer ? containerKubelet(guest, flags) : plainKubelet(flags);
  return combineSetups(containerdSetup(guest), {
    files: [
      { path: CA, mode: 0o644, content: guest.cluster.caPem },
      { path: BOOTSTRAP, mode: 0o600, content: toYaml(bootstrapKubeconfig(guest)) },
      kubeletConfigFile(guest),
    ],
    units: [{ name: 'kubelet.service', content: kubeletUnit(runner) }],
    // beforeJoin may still change what the kubelet starts with.
    steps: kubeletSteps(runner, guest.standby === true && !inContainer && guest.pool.beforeJoin.length === 0),
  });
}

const PREPARE = LINK_RESOLV + MASK_PACKAGED_DROP_IN;

const BOOTSTRAP_FIFO = '/run/drover-kubelet.gate';
const PAUSED_PID_FILE = '/run/drover-kubelet.pid';

/**
 * A kubelet spends seconds starting before it reads its token, and from then on it would back off from a cluster
 * that refuses it. So a pipe stands in for that file, and the kubelet is stopped as it opens it.
 */
function startAndPause(start: string): string {
  return `if [ ! -e ${WOKEN_FILE} ]; then
systemctl daemon-reload
mkfifo -m 600 ${BOOTSTRAP_FIFO}
mount --bind ${BOOTSTRAP_FIFO} ${BOOTSTRAP}
${start}exec 3>${BOOTSTRAP_FIFO}
pid=$(systemctl show -p MainPID --value kubelet.service)
[ "$pid" -gt 0 ]
kill -STOP "$pid"
echo "$pid" >${PAUSED_PID_FILE}
umount -l ${BOOTSTRAP}
cat ${BOOTSTRAP} >&3
exec 3>&-
rm ${BOOTSTRAP_FIFO}
fi
`;
}

/** `early`: it is started before the guest is parked. */
function kubeletSteps({ start }: KubeletRunner, early: boolean): FirstBootStep[] {
  const coldStart = `${PREPARE}systemctl enable kubelet.service\n${start}`;
  if (!early) return [{ name: 'kubelet', script: coldStart }];
  const resume = `if [ -e ${PAUSED_PID_FILE} ] && read -r pid <${PAUSED_PID_FILE} && kill -CONT "$pid"; then
rm ${PAUSED_PID_FILE}
systemctl enable --no-reload kubelet.service
else
${coldStart}fi
`;
  return [
    { name: 'warm-up', script: PREPARE + startAndPause(start) },
    { name: 'kubelet', script: resume },
  ];
}

function bootstrapKubeconfig({ cluster, token }: Guest): object {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'cluster', cluster: { server: cluster.endpoint, 'certificate-authority': CA } }],
    users: [{ name: 'bootstrap', user: { token } }],
    contexts: [{ name: 'bootstrap', context: { cluster: 'cluster', user: 'bootstrap' } }],
    'current-context': 'bootstrap',
  };
}

export function kubeletConfigFile(guest: Guest): GuestFile {
  return { path: CONFIG, mode: 0o644, content: toYaml(kubeletConfig(guest)) };
}

function kubeletConfig(guest: Guest): object {
  const { id, cluster, taints } = guest;
  return {
    ...KUBELET_CONFIG,
    authentication: { anonymous: { enabled: false }, webhook: { enabled: true }, x509: { clientCAFile: CA } },
    authorization: { mode: 'Webhook' },
    cgroupDriver: 'systemd',
    clusterDNS: cluster.dns,
    clusterDomain: cluster.domain,
    containerRuntimeEndpoint: CONTAINERD_SOCKET,
    providerID: providerIdOf(id),
    registerWithTaints: taints,
    resolvConf: RESOLV,
    rotateCertificates: true,
    serverTLSBootstrap: true,
    ...readOnlyUsrSettings(guest),
    ...kubeletSettings(guest),
  };
}

/** Names, addresses and labels are checked to hold nothing that a unit file would read as syntax. */
function kubeletFlags({ slot, labels }: Guest): string[] {
  return [
    `--config=${CONFIG}`,
    `--bootstrap-kubeconfig=${BOOTSTRAP}`,
    '--kubeconfig=/etc/kubernetes/kubelet.conf',
    `--hostname-override=${slot.name}`,
    `--node-ip=${kubeletNodeIp(slot)}`,
    // One a line, since Ignition refuses a unit with a long one.
    ...Object.entries(labels).map(([key, value]) => `--node-labels=${key}=${value}`),
  ];
}
