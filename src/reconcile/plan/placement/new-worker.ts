import { subnetContains } from '../../../config/address-ranges.ts';
import type { PoolConfig } from '../../../config/config.ts';
import type { Slot, Worker } from '../../../model/formats/worker.ts';
import type { ClusterFacts } from '../../../model/ports/cluster.ts';
import type { Pass } from '../../pass.ts';
import { eventFor } from '../worker/observed-worker.ts';
import { derivedMac, newTokenId, newTokenSecret, newUuid } from './random-ids.ts';

export function fqdnOf({ config }: Pass, name: string): string | null {
  return config.dns ? `${name}.${config.dns.zone}` : null;
}

/** The slot with the names that the config now has for its networks, if those are still the same ones. */
export function withCurrentNames(slot: Slot, { networks }: PoolConfig): Slot {
  const nics = slot.nics.map((nic, index) => {
    const network = networks[index];
    const same = network && nic.addresses.every((address) => subnetContains(network, address));
    return same ? { ...nic, network: network.name } : nic;
  });
  return { ...slot, nics };
}

/**
 * Under DHCP each worker of a name has the same MAC, so that a router's reservation lasts, even if the state is lost.
 * The CA sets apart two installations of one name on one LAN. Reservations depend on this formula, so it may not change.
 */
export function withLastingMacs(
  { config }: Pass,
  slot: Slot,
  pool: PoolConfig,
  { caPem }: ClusterFacts,
): Slot {
  const nics = slot.nics.map((nic, index) =>
    nic.dhcp && !pool.fixedSlots.get(slot.name)?.[index]?.mac
      ? { ...nic, mac: derivedMac(caPem.replace(/\s/g, ''), config.name, slot.name, index) }
      : nic,
  );
  return { ...slot, nics };
}

export function newWorker(pass: Pass, slot: Slot, role: Worker['role'] = 'active'): Worker {
  const { random, now } = pass.world;
  // A member's slot outlasts its instances.
  const template = role === 'member' ? pass.config.controlPlane?.template : undefined;
  return {
    id: newUuid(random),
    revision: now,
    createdAt: now,
    tokenId: newTokenId(random),
    tokenSecret: newTokenSecret(random),
    slot: template ? withCurrentNames(slot, template) : slot,
    spec: null,
    role,
    protected: false,
    replace: false,
    provisionedAt: null,
    poweredOnAt: null,
    joinedAt: null,
    failure: null,
    removal: null,
  };
}

export function recordWorker(pass: Pass, worker: Worker, message: string): void {
  const subject = { key: worker.id, kind: 'worker', name: worker.slot.name } as const;
  pass.write({ kind: 'putWorker', worker }, eventFor(subject, 'Created', message));
}
