/** The steps of first boot in their order, each with its status text. */
export const STEPS = {
  netboot: 'waiting for it to boot the installer from the network',
  'write-disk': 'writing the image to its disk',
  'disk-boot': 'booting from its disk',
  'cloud-init': 'configuring the guest',
  dhcp: 'waiting for a DHCP lease',
  site: 'applying the site settings',
  disks: 'mounting data disks and shares',
  snippets: 'running script snippets',
  system: 'preparing the kernel',
  packages: 'installing containerd and tools',
  install: 'installing Kubernetes',
  runtime: 'starting containerd',
  'pre-pull': 'pulling images',
  'warm-up': 'getting ready to be parked',
  park: 'waiting to be saved or woken',
  'dhcp-again': 'waiting for a new DHCP lease',
  'before-join': 'running beforeJoin',
  kubelet: 'starting the kubelet',
  kubeadm: 'running kubeadm join',
  agent: 'starting the agent',
  'after-join': 'running afterJoin',
  certificates: "issuing the member's certificates",
  restore: "restoring etcd's data",
  etcd: 'waiting for etcd',
  'api-server': 'waiting for the API server',
  // A member's last step, whatever its distribution.
  'control-plane': 'setting the control plane up',
} as const;

export type StepName = keyof typeof STEPS;

/** Why a k3s or RKE2 agent has not joined, by the keyword in the guest's marker. */
const AGENT_ERRORS = {
  unreachable: 'the agent cannot reach its server, so check cluster.supervisor or cluster.endpoint',
  ca: "the agent's server has another CA than drover's kubeconfig, so check that and cluster.supervisor",
  certificate: "the agent does not accept its server's certificate, so check the servers' tls-san",
  clock: "by the worker's clock, the certificate of the agent's server is expired or not yet valid",
  token: "the agent's server refuses its token, so check that it is a server of this cluster",
  password: "the agent's server has another node password for this name, so check for a Node of that name",
  configuration: 'the agent cannot get its configuration from its server',
  exited: "the agent has exited with an error, so check the pool's agent and kubelet settings",
} as const;

export type AgentError = keyof typeof AGENT_ERRORS;

export interface BootProgress {
  step: StepName;
  state: 'start' | 'done' | 'failed';
  agentError?: AgentError;
}

export const MARKER = 'drover-step';
/** Takes the place of a step's state in a marker. An error's keyword or `none` follows it. */
export const AGENT_ERROR_MARKER = 'agent-error';

// Console text may hold secrets, so nothing but the known name of a step or an error is ever taken from it.
const PATTERN = new RegExp(
  `${MARKER}: (?:(start|done|failed) (${Object.keys(STEPS).join('|')})|${AGENT_ERROR_MARKER} (?:none|(${Object.keys(AGENT_ERRORS).join('|')})));`,
  'g',
);

/** First boot's progress after a further chunk of console output. */
export function lastProgress(text: string, before: BootProgress | null = null): BootProgress | null {
  let progress = before;
  for (const [, state, step, error] of text.matchAll(PATTERN)) {
    const latest = step ? ({ state, step } as BootProgress) : progress;
    // The agent runs beside the last steps. An earlier step means that the guest has booted again.
    const previousError = step === 'agent' || step === 'after-join' ? progress?.agentError : undefined;
    const agentError = (error as AgentError | undefined) ?? previousError;
    progress = latest && { state: latest.state, step: latest.step, ...(agentError && { agentError }) };
  }
  return progress;
}

export function describeProgress(progress: BootProgress | null): string {
  if (progress === null) return 'booting; first boot has not begun';
  const { step, state, agentError } = progress;
  if (agentError && state !== 'failed') return AGENT_ERRORS[agentError];
  if (state === 'start') return `first-boot step ${step}: ${STEPS[step]}`;
  if (state === 'failed' && step.startsWith('dhcp'))
    return "no DHCP server gave it an address and a default route, so check the router and its network's bridge and vlan";
  return `first-boot step ${step} ${state === 'done' ? 'is done' : 'failed'}`;
}
