import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { cacheDir, kubernetesDir, kubernetesVersion } from './places.ts';
import { run, runShown } from './run.ts';

const programs = [
  'kube-apiserver',
  'kube-controller-manager',
  'kube-proxy',
  'kube-scheduler',
  'kubeadm',
  'kubectl',
  'kubelet',
];

/** Fills the Kubernetes folder, unless the user named one of their own. */
export async function installKubernetes(): Promise<void> {
  const missing = programs.filter((name) => !existsSync(join(kubernetesDir, name)));
  if (missing.length === 0) return;
  if (process.env.DROVER_LAB_KUBERNETES) {
    throw new Error(`DROVER_LAB_KUBERNETES names ${kubernetesDir}, which lacks ${missing.join(', ')}.`);
  }
  mkdirSync(cacheDir, { recursive: true });
  const work = mkdtempSync(join(cacheDir, 'partial-'));
  try {
    const dir = onPath('micromamba') ? fromCondaForge(work) : await fromRelease(work);
    mkdirSync(kubernetesDir, { recursive: true });
    for (const name of missing) renameSync(join(dir, name), join(kubernetesDir, name));
  } finally {
    rmSync(work, { recursive: true });
  }
}

export function onPath(program: string): boolean {
  return (process.env.PATH ?? '').split(delimiter).some((dir) => existsSync(join(dir, program)));
}

function fromCondaForge(work: string): string {
  console.error(`Installing Kubernetes ${kubernetesVersion} from conda-forge in ${kubernetesDir}.`);
  const packages = ['server', 'node', 'client'].map((part) => `kubernetes-${part}=${kubernetesVersion}`);
  runShown('micromamba', [
    ...['create', '--yes', '--quiet', '--no-deps', '--override-channels', '--channel', 'conda-forge'],
    ...['--root-prefix', join(work, 'root'), '--prefix', join(work, 'env'), ...packages],
  ]);
  return join(work, 'env', 'bin');
}

async function fromRelease(work: string): Promise<string> {
  const release = `https://dl.k8s.io/release/v${kubernetesVersion}/bin/linux/amd64`;
  console.error(`Downloading Kubernetes from ${release} to ${kubernetesDir}.`);
  const curl = ['--fail', '--location', '--retry', '3', '--connect-timeout', '20', '--max-time', '1800'];
  for (const name of programs) {
    const file = join(work, name);
    runShown('curl', [...curl, '--progress-bar', '--output', file, `${release}/${name}`]);
    const expected = await run('curl', [...curl, '--no-progress-meter', `${release}/${name}.sha256`]);
    const actual = createHash('sha256').update(readFileSync(file)).digest('hex');
    if (actual !== expected) throw new Error(`${name} has the checksum ${actual}, not ${expected}.`);
    chmodSync(file, 0o755);
  }
  return work;
}
