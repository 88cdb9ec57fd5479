import { execFileSync } from 'node:child_process';
import { closeSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, type Libvirt, run } from '../../../lab/lab.ts';
import { LibvirtHost } from '../../../src/libvirt/host.ts';
import type { Mark } from '../../../src/model/formats/ownership-mark.ts';
import type { HostSettings, ImageSource } from '../../../src/model/ports/host.ts';

const quiet = () => {};

export function hostOn(
  { uri, storagePath }: Libvirt,
  installation: string,
  more: Partial<HostSettings> = {},
) {
  return new LibvirtHost({
    installation,
    host: { name: 'hyper', uri, storagePool: 'drover', storagePath, accelerator: 'auto', ...more },
    log: { debug: quiet, info: quiet, warn: quiet, error: quiet },
  });
}

/** The files in a folder whose names hold this text. */
export const filesOf = (folder: string, text: string) =>
  readdirSync(folder)
    .filter((name) => name.includes(text))
    .sort();

export const imageFile = (folder: string, { digest }: ImageSource, ending: string) =>
  join(folder, `drover.home.${digest.replace(':', '-')}.${ending}`);

export const workerFile = (folder: string, { id }: Mark, ending: string) =>
  join(folder, `drover.home.${id}.${ending}`);

/**
 * Makes every access below a folder hang, as on a NAS that is off, in the mount namespace of `pid`. Needs root. Gives
 * the function that ends that.
 */
export function hangFolder(t, folder: string, pid = process.pid): () => void {
  // A FUSE mount whose server never answers.
  const device = openSync('/dev/fuse', 'r+');
  const options = 'fd=3,rootmode=40000,user_id=0,group_id=0,allow_other';
  const there = ['--mount', `--target=${pid}`];
  execFileSync('nsenter', [...there, 'mount', '-i', '-t', 'fuse', '-o', options, 'nas', folder], {
    stdio: ['ignore', 'ignore', 'inherit', device],
  });
  let hung = true;
  function thaw() {
    if (!hung) return;
    hung = false;
    // First, since unmounting looks at the folder.
    closeSync(device);
    execFileSync('nsenter', [...there, 'umount', '--lazy', '--no-canonicalize', folder]);
  }
  // A test that failed would otherwise leave its file waiting for the folder.
  t.teardown(thaw);
  return thaw;
}

/** How many threads of libvirtd wait for a hung folder, or for the lock of a pool on one. */
export async function busyLibvirtThreads(): Promise<number> {
  const info = await run('virt-admin', [
    '--connect',
    'libvirtd:///system',
    'server-threadpool-info',
    'libvirtd',
  ]);
  const figure = (name: string) => Number(new RegExp(`${name} *: *(\\d+)`).exec(info)?.[1]);
  // A priority thread may take the call instead, and libvirt does not say how many of those are busy.
  const tasks = `/proc/${readFileSync('/run/libvirtd.pid', 'utf8').trim()}/task`;
  const { stdout } = await attempt('sh', [
    '-c',
    `for task in ${tasks}/*; do echo "$(cat $task/comm) $(cat $task/wchan)"; done`,
  ]);
  const priority = stdout.match(/^prio-.* (fuse_|request_wait_answer)/gm) ?? [];
  return figure('nWorkers') - figure('freeWorkers') + priority.length;
}

/** The process ids of a process's libvirt helpers. */
export function helpersOf(pid = process.pid): number[] {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')
    .split(' ')
    .filter((child) => child && /helper/.test(readFileSync(`/proc/${child}/cmdline`, 'utf8')))
    .map(Number);
}
