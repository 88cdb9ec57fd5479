import { Fault } from '../../common/fault.ts';
import { toJson } from '../../common/json.ts';
import { kubernetesRelease } from '../../common/kubernetes/version.ts';
import type { StepName } from '../first-boot/progress.ts';
import { combineSetups, type Guest, type GuestFile, type GuestSetup, providerIdFor } from '../guest.ts';
import { CONTAINERD_SOCKET, containerdSetup } from '../node/containerd.ts';
import { kubeletNodeIp } from '../node/dhcp.ts';
import { toYaml } from '../yaml.ts';
import { LINK_RESOLV, RESOLV } from './kubelet/resolv-conf.ts';
import { KUBELET_CONFIG, kubeletSettings } from './kubelet/settings.ts';
import { kubeletUnit, MASK_PACKAGED_DROP_IN, plainKubelet, readOnlyUsrSettings } from './kubelet/unit.ts';

export const FOLDER = '/etc/drover/kubeadm';
const CONFIG = `${FOLDER}/join.yaml`;
const DISCOVERY = `${FOLDER}/discovery.conf`;
export const PATCHES = `${FOLDER}/patches`;
const DROP_INS = '/etc/kubernetes/kubelet.conf.d';

/** The minor versions from which kubeadm patches a kubelet's config, a kubelet reads drop-ins, and v1beta4 exists. */
const SINCE = { patches: 25, dropIns: 30, v1beta4: 31 };

/** Older versions insist on what a stock image may lack. kube-proxy brings its own programs. */
export const IGNORED_PREFLIGHT_ERRORS = [
  'FileExisting-conntrack',
  'FileExisting-iptables',
  'FileContent--proc-sys-net-bridge-bridge-nf-call-iptables',
  'FileContent--proc-sys-net-bridge-bridge-nf-call-ip6tables',
];

const SCRIPT = `command -v kubeadm
${LINK_RESOLV}systemctl enable kubelet.service
# A kubelet that has its certificate may be a Node already, and then its token is gone.
joined() {
  for file in /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt /var/lib/kubelet/config.yaml \\
    /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/pki/kubelet-client-current.pem; do
    [ -s "$file" ] || return 1
  done
}
# kubeadm refuses to run over what an unfinished join left.
join_afresh() {
  systemctl stop kubelet.service
  rm -rf /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/pki/ca.crt \\
    /var/lib/kubelet/pki
  kubeadm join --config ${CONFIG}
}
joined || join_afresh || joined || { sleep 10 && join_afresh; }
systemctl start kubelet.service
sync
rm -f ${CONFIG} ${DISCOVERY} /etc/kubernetes/bootstrap-kubelet.conf
`;

/** `kubeadm join`, which takes the kubelet's config from the cluster. drover's settings go on top. */
export function kubeadmJoin(guest: Guest): GuestSetup {
  return combineSetups(kubeadmNode(guest, 'kubeadm'), {
    files: [
      { path: CONFIG, mode: 0o600, content: toYaml(joinConfiguration(guest)) },
      { path: DISCOVERY, mode: 0o600, content: toYaml(discoveryKubeconfig(guest)) },
    ],
    steps: [{ name: 'kubeadm', script: SCRIPT }],
  });
}

/** The runtime and kubelet of a worker or member that kubeadm sets up in `step`. `more` is KubeletConfiguration. */
export function kubeadmNode(guest: Guest, step: StepName, more: object = {}): GuestSetup {
  const { flavor, install } = guest.pool.image;
  const bundled = install === 'bundle';
  const { minor } = kubernetesRelease(guest.version);
  if (flavor !== 'cloud-init' && !bundled)
    throw new Fault(
      'Unsupported',
      `join: kubeadm needs a cloud-init image, and this one is ${flavor}; give it install: bundle, or use join: kubelet`,
    );
  if (minor < SINCE.patches)
    throw new Fault('Unsupported', `join: kubeadm needs v1.${SINCE.patches} or later, not ${guest.version}`);
  return combineSetups(containerdSetup(guest), bundled ? bundledKubelet(step) : {}, {
    files: kubeletFiles(guest, more),
  });
}

export function kubeletFiles(guest: Guest, more: object = {}): GuestFile[] {
  const settings = { ...kubeletOverrides(guest), ...more };
  const files: GuestFile[] = [
    { path: `${PATCHES}/kubeletconfiguration+merge.json`, mode: 0o644, content: toJson(settings) },
  ];
  // `kubeadm upgrade node` writes the cluster's config again, without the patch unless it is told of it.
  if (kubernetesRelease(guest.version).minor >= SINCE.dropIns)
    files.push({
      path: `${DROP_INS}/20-drover.conf`,
      mode: 0o644,
      content: toYaml({ ...KUBELET_CONFIG, ...settings }),
    });
  return files;
}

/** What the kubelet's and kubeadm's packages would bring. kubeadm writes the files that this unit names. */
function bundledKubelet(step: StepName): Partial<GuestSetup> {
  const runner = plainKubelet([
    '--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf',
    '--kubeconfig=/etc/kubernetes/kubelet.conf',
    '--config=/var/lib/kubelet/config.yaml',
    '$KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS',
  ]);
  const environment = [
    '/var/lib/kubelet/kubeadm-flags.env',
    '/etc/default/kubelet',
    '/etc/sysconfig/kubelet',
  ];
  const service = `${environment.map((file) => `EnvironmentFile=-${file}\n`).join('')}${runner.service}`;
  return {
    units: [{ name: 'kubelet.service', content: kubeletUnit({ ...runner, service }) }],
    steps: [{ name: step, script: `PATH=$PATH:/opt/bin\n${MASK_PACKAGED_DROP_IN}` }],
  };
}

/** The cluster's cgroupDriver and resolvConf were chosen for the machine that ran `kubeadm init`. */
function kubeletOverrides(guest: Guest): object {
  const { dns, domain } = guest.cluster;
  return {
    cgroupDriver: 'systemd',
    ...(dns.length > 0 && { clusterDNS: dns }),
    clusterDomain: domain,
    providerID: providerIdFor(guest),
    resolvConf: RESOLV,
    rotateCertificates: true,
    serverTLSBootstrap: true,
    ...readOnlyUsrSettings(guest),
    ...kubeletSettings(guest),
  };
}

function joinConfiguration(guest: Guest): object {
  const v1beta4 = kubernetesRelease(guest.version).minor >= SINCE.v1beta4;
  return {
    apiVersion: `kubeadm.k8s.io/${v1beta4 ? 'v1beta4' : 'v1beta3'}`,
    kind: 'JoinConfiguration',
    discovery: { file: { kubeConfigPath: DISCOVERY }, tlsBootstrapToken: guest.token },
    nodeRegistration: nodeRegistration(guest),
    patches: { directory: PATCHES },
  };
}

export function nodeRegistration({ slot, labels, taints, pool, version }: Guest): object {
  const { minor } = kubernetesRelease(version);
  const flags = {
    'node-ip': kubeletNodeIp(slot),
    'node-labels': Object.entries(labels)
      .map(([key, value]) => `${key}=${value}`)
      .join(),
    ...(minor >= SINCE.dropIns && { 'config-dir': DROP_INS }),
  };
  return {
    name: slot.name,
    criSocket: CONTAINERD_SOCKET,
    taints,
    ...(pool.image.install === 'bundle' && { ignorePreflightErrors: IGNORED_PREFLIGHT_ERRORS }),
    kubeletExtraArgs: minor >= SINCE.v1beta4 ? argumentList(flags) : flags,
  };
}

export function argumentList(flags: Record<string, string>): object[] {
  return Object.entries(flags).map(([name, value]) => ({ name, value }));
}

/** With the token in it, discovery needs no anonymous access. */
function discoveryKubeconfig({ cluster, token }: Guest): object {
  const ca = Buffer.from(cluster.caPem).toString('base64');
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'cluster', cluster: { server: cluster.endpoint, 'certificate-authority-data': ca } }],
    users: [{ name: 'bootstrap', user: { token } }],
    contexts: [{ name: 'bootstrap', context: { cluster: 'cluster', user: 'bootstrap' } }],
    'current-context': 'bootstrap',
  };
}
