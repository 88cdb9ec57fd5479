import type { Trouble } from '../../common/fault.ts';
import { linkOf, type PoolConfig } from '../../config/config.ts';
import { addressCount, FAMILIES } from '../../config/ranges.ts';
import { type Nic, nodeAddresses, type Worker } from '../../model/worker.ts';
import type { Pass } from '../pass.ts';
import { poolSubject } from './adopt.ts';
import { hostsWithFreeDevices } from './hardware.ts';
import type { Inventory } from './inventory.ts';
import { noteOn } from './member.ts';
import { takeMachines } from './metal.ts';
import { newMac } from './random.ts';
import { fqdnOf, newWorker, recordWorker } from './record.ts';

/** Records up to `count` new workers, with every choice made and nothing outside touched. Returns what stopped it. */
export function createWorkers(
  pass: Pass,
  inventory: Inventory,
  pool: PoolConfig,
  count: number,
  role: Worker['role'] = 'active',
): Trouble | undefined {
  if (pool.metal) return takeMachines(pass, inventory, pool, count);
  // A host that has not been seen may hold workers that the records have lost.
  const connecting = pool.hosts.some((host) => {
    const observed = pass.world.hosts.get(host);
    return observed?.known === false && observed.trouble.reason === 'Connecting';
  });
  const hosts = connecting ? [] : pool.hosts.filter((host) => pass.host(host));
  const load = new Map(hosts.map((host) => [host, 0]));
  for (const { slot } of pass.world.records.workers.values()) {
    if (slot.pool === pool.name) load.set(slot.host, (load.get(slot.host) ?? 0) + 1);
  }
  const supplies = pool.networks.map((network) => ({
    network,
    families: FAMILIES.filter((family) => network[family]).map((family) => inventory.free(network, family)),
  }));

  const roomy = new Set(hostsWithFreeDevices(pass, pool));

  for (let made = 0; made < count; made++) {
    const vacancy = inventory.vacancy(pool);
    hosts.sort(
      (a, b) => Number(roomy.has(b)) - Number(roomy.has(a)) || (load.get(a) ?? 0) - (load.get(b) ?? 0),
    );
    const host = hosts.find((each) => !vacancy || each === vacancy.host);
    if (host === undefined) {
      return {
        reason: 'HostUnreachable',
        message: `waiting for ${pool.hosts.join(' or ')} to come into view`,
      };
    }
    const doubt = vacancy?.parked === false ? undefined : inventory.estates.doubt(pool);
    if (doubt) return doubt;
    const nics: Nic[] = [];
    for (const { network, families } of supplies) {
      const addresses = families.flatMap((free) => free.next().value ?? []);
      if (addresses.length < families.length) {
        const message = `all ${addressCount(network)} addresses of network ${network.name} are in use; widen its ranges`;
        return { reason: 'AddressesExhausted', message };
      }
      nics.push({
        network: network.name,
        link: linkOf(network, host),
        mac: newMac(pass.world.random),
        addresses,
      });
    }
    inventory.take(nics.flatMap(({ addresses }) => addresses));
    load.set(host, (load.get(host) ?? 0) + 1);
    if (pool.devices.length > 0) roomy.delete(host);
    const { name, skipped } = vacancy ? inventory.takeVacancy(vacancy) : inventory.takeName(pool.name);
    for (const [other, holder] of skipped) {
      pass.notes.push(
        noteOn(poolSubject(pool.name), 'NameSkipped', `skipped the name ${other}: it is held by ${holder}`),
      );
    }
    const slot = { name, pool: pool.name, host, fqdn: fqdnOf(pass, name), nics };
    const message = `to ${role === 'standby' ? 'stand by' : 'run'} on ${host} at ${nodeAddresses(slot).join(' and ')}`;
    recordWorker(pass, newWorker(pass, slot, role), message);
  }
  return undefined;
}
