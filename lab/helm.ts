import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { onPath } from './binaries.ts';
import { cacheDir } from './places.ts';
import { runShown } from './run.ts';

const version = '4.2.0';

const cached = join(cacheDir, `helm-${version}`);

/** DROVER_LAB_HELM names another, such as a Helm 3. */
export const helmProgram = process.env.DROVER_LAB_HELM || cached;

export function installHelm(): void {
  if (existsSync(cached)) return;
  console.error(`Installing helm ${version} as ${cached}.`);
  mkdirSync(cacheDir, { recursive: true });
  const work = mkdtempSync(join(cacheDir, 'partial-'));
  try {
    renameSync(onPath('micromamba') ? fromCondaForge(work) : fromRelease(work), cached);
  } finally {
    rmSync(work, { recursive: true });
  }
}

function fromCondaForge(work: string): string {
  runShown('micromamba', [
    ...['create', '--yes', '--quiet', '--no-deps', '--override-channels', '--channel', 'conda-forge'],
    ...['--root-prefix', join(work, 'root'), '--prefix', join(work, 'env'), `kubernetes-helm=${version}`],
  ]);
  return join(work, 'env', 'bin', 'helm');
}

function fromRelease(work: string): string {
  const name = `helm-v${version}-linux-amd64.tar.gz`;
  const archive = download(name, work);
  const [sha256] = readFileSync(download(`${name}.sha256sum`, work), 'utf8').split(/\s/);
  const actual = createHash('sha256').update(readFileSync(archive)).digest('hex');
  if (actual !== sha256) throw new Error(`${name} has the checksum ${actual}, not ${sha256}.`);
  runShown('tar', ['--extract', '--no-same-owner', '--file', archive, '--directory', work]);
  return join(work, 'linux-amd64', 'helm');
}

function download(name: string, work: string): string {
  runShown('curl', [
    ...['--fail', '--location', '--retry', '3', '--connect-timeout', '20', '--max-time', '600'],
    ...['--progress-bar', '--output', join(work, name), `https://get.helm.sh/${name}`],
  ]);
  return join(work, name);
}
