import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { bridge, kubernetesDirOf, scratch } from '../../paths.ts';
import { attempt, run } from '../../run.ts';
import type { DiskFolders } from './disks.ts';
import type { RunningDomain } from './domains.ts';
import { type Port, readSeed, writeFiles } from './seed.ts';

/** A played member, from one boot until its domain stops. */
export interface Machine {
  name: string;
  /** Of its Kubernetes, without the `v`. */
  version: string;
  addresses: string[];
  stopped: AbortSignal;
  /** Signals a static pod's program, by the pod's name. */
  pods: Map<string, (signal: NodeJS.Signals) => void>;
  /** Where the lab finds one of its files. */
  path(inside: string): string;
  /** A command, as one that runs there. */
  there(...command: string[]): [string, ...string[]];
}

let ports = 0;

/** Boots what a member's domain would, in namespaces of its own on the bridge. */
export async function bootMachine(
  domain: RunningDomain,
  disks: DiskFolders,
  stopped: AbortSignal,
  onBridge: string = bridge.name,
): Promise<Machine> {
  const seed = await readSeed(domain.seed);
  const root = disks.open(domain.seed.replace(/seed\.iso$/, 'root.qcow2'), stopped);
  if (!existsSync(join(root, 'etc'))) writeFiles(seed, root);
  const read = (path: string): string => readFileSync(join(root, path), 'utf8');
  const [, version = ''] = /kubernetesVersion: "?v([\d.]+)/.exec(read('etc/drover/kubeadm/init.yaml')) ?? [];
  const mounts = [...domain.disks].flatMap(([serial, volume]) => {
    const mount = new RegExp(`^disk ${serial} (.+)$`, 'm').exec(read('etc/drover/disks.sh'))?.[1];
    if (mount) return [disks.open(volume, stopped), mount];
    return existsSync(volume) ? [volume, `/dev/disk/by-id/virtio-${serial}`] : [];
  });
  const log = openSync(domain.console, 'a');
  const namespaces = ['--net', '--mount', '--uts', '--pid', '--fork', '--kill-child', '--mount-proc'];
  const boot = [
    join(import.meta.dirname, 'boot.sh'),
    domain.name,
    root,
    `${kubernetesDirOf(version)}/kubeadm`,
  ];
  const init = spawn('unshare', [...namespaces, ...boot, ...mounts], { stdio: ['pipe', log, log, 'pipe'] });
  closeSync(log);
  init.unref();
  await plugIn(init, seed.port, stopped, onBridge);
  const enter = Object.entries({ net: 'net', mount: 'mnt', uts: 'uts', pid: 'pid_for_children' });
  return {
    name: domain.name,
    version,
    addresses: seed.port.addresses.map((cidr) => cidr.replace(/\/.*/, '')),
    stopped,
    pods: new Map(),
    path: (inside) => `/proc/${init.pid}/root${inside}`,
    there: (...command) => [
      'nsenter',
      ...enter.map(([option, file]) => `--${option}=/proc/${init.pid}/ns/${file}`),
      ...command,
    ],
  };
}

async function plugIn(
  init: ChildProcess,
  { match, addresses, routes = [] }: Port,
  stopped: AbortSignal,
  onBridge: string,
): Promise<void> {
  const port = `member${ports++}`;
  const ready = init.stdio[3] as Socket;
  await once(ready, 'data');
  ready.destroy();
  await run('ip', ['-batch', '-'], {
    input: `link add ${port} type veth peer name eth0 address ${match.macaddress} netns ${init.pid}
link set ${port} master ${onBridge} up
`,
  });
  // The cable goes first: a machine that loses its power does not close its connections.
  const cutOff = (): void => void attempt('ip', ['link', 'delete', port]).then(() => init.kill('SIGKILL'));
  if (stopped.aborted) return cutOff();
  stopped.addEventListener('abort', cutOff);
  const commands = [
    ...['lo', 'eth0'].map((device) => `link set ${device} up`),
    ...addresses.map((cidr) => `address add ${cidr} dev eth0${cidr.includes(':') ? ' nodad' : ''}`),
    ...routes.map(({ to, via }) => `route add ${to} via ${via}`),
  ];
  init.stdin?.end(`${commands.join('\n')}\n`);
}

/** Where a program of a member writes, across its boots and instances. */
export function logFileOf(member: string, program: string): string {
  return join(scratch('log'), `${member}.${program}.log`);
}
