import type { Libvirt } from '../libvirt.ts';
import { DiskFolders } from './disks.ts';
import { watchDomains } from './domains.ts';
import { bootMachine, type Machine } from './machine.ts';
import { runStaticPods, untilKubeletStarts } from './static-pods.ts';

export interface PlayedMembers {
  /** Those that run, by name. */
  machines: ReadonlyMap<string, Machine>;
  disks: DiskFolders;
}

/**
 * From now on, runs the seed of each member whose domain runs. It needs the root sandbox. `playNode` is called when a
 * machine's kubelet starts, to do what a kubelet does beyond static pods.
 */
export async function playMembers(
  { storagePath }: Libvirt,
  playNode: (machine: Machine) => Promise<void>,
  onBridge?: string,
): Promise<PlayedMembers> {
  const machines = new Map<string, Machine>();
  const disks = new DiskFolders(storagePath);
  await disks.start();
  watchDomains(async (domain, stopped) => {
    if (!/^control-plane-\d+$/.test(domain.name)) return;
    const machine = await bootMachine(domain, disks, stopped, onBridge);
    stopped.throwIfAborted();
    machines.set(machine.name, machine);
    stopped.addEventListener('abort', () => machines.delete(machine.name));
    await untilKubeletStarts(machine);
    await Promise.all([runStaticPods(machine), playNode(machine)]);
  });
  return { machines, disks };
}
