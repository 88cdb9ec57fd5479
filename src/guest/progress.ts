/** The steps of first boot in their order, and how drover speaks of each. */
export const STEPS = {
  netboot: 'waiting for it to boot the installer from the network',
  'write-disk': 'writing the image to its disk',
  'disk-boot': 'booting from its disk',
  'cloud-init': 'configuring the guest',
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
  'before-join': 'running beforeJoin',
  kubelet: 'starting the kubelet',
  kubeadm: 'running kubeadm join',
  agent: 'starting the agent',
  'after-join': 'running afterJoin',
} as const;

export type StepName = keyof typeof STEPS;

export interface BootProgress {
  step: StepName;
  state: 'start' | 'done' | 'failed';
}

export const MARKER = 'drover-step';

// Console text may hold secrets, so nothing but a known step's name is ever taken from it.
const PATTERN = new RegExp(`${MARKER}: (start|done|failed) (${Object.keys(STEPS).join('|')});`, 'g');

/** The last step marked in a piece of console output. */
export function lastProgress(text: string): BootProgress | null {
  const last = [...text.matchAll(PATTERN)].at(-1);
  return last ? { state: last[1] as BootProgress['state'], step: last[2] as StepName } : null;
}

export function describeProgress(progress: BootProgress | null): string {
  if (progress === null) return 'booting; first boot has not begun';
  const { step, state } = progress;
  if (state === 'start') return `first-boot step ${step}: ${STEPS[step]}`;
  return `first-boot step ${step} ${state === 'done' ? 'is done' : 'failed'}`;
}
