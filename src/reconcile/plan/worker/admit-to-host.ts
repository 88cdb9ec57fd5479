import { familyOf } from '../../../common/ip.ts';
import { MINUTE } from '../../../common/units.ts';
import { FAMILIES, inRanges } from '../../../config/address-ranges.ts';
import type { FixedNic, PoolConfig } from '../../../config/config.ts';
import { inputsFor } from '../../../config/roll-fingerprints.ts';
import { sshKeysFingerprint } from '../../../config/ssh-key-fingerprint.ts';
import { labelsToRegister } from '../../../guest/node-labels.ts';
import { isStandby, type Slot, type WorkerSpec } from '../../../model/formats/worker.ts';
import type { Pass } from '../../pass.ts';
import { hostStateOf, isConnecting, unavailableReason } from '../host/state.ts';
import { type HostCapacity, needsOf } from '../placement/capacity.ts';
import { hardwareOf } from '../placement/hardware.ts';
import { ANSWERS, fixedHeld, type SlotAllocator } from '../placement/names-and-addresses.ts';
import { fqdnOf, withCurrentNames, withLastingMacs } from '../placement/new-worker.ts';
import { standbyInputs } from '../pool/staleness.ts';
import { hostObstacle } from '../preflight/host-needs.ts';
import { type Prerequisites, prerequisites } from '../preflight/prerequisites.ts';
import { taintKey } from './node.ts';
import { dropWorker, type ObservedWorker, reportUnreachable, updateWorker } from './observed-worker.ts';

/** For up to this long after its predecessor has stopped, the kernel may still list an address as reachable. */
const NEIGHBOUR_LIFE = MINUTE;

/** A Pending worker: gives it room on its host and fixes its spec, or says what it waits for. */
export function planAdmission(
  pass: Pass,
  allocator: SlotAllocator,
  observed: ObservedWorker,
  capacity: HostCapacity | undefined,
): void {
  const { worker, subject, pool, host } = observed;
  if (!pool) return dropWorker(pass, observed, 'its pool has left the config');
  const problem = allocator.conflict(worker) ?? slotProblem(pass, allocator, observed, pool);
  if (problem) return dropWorker(pass, observed, `it was never started: ${problem}`);
  if (observed.paused) return pass.setActivity(subject, 'Paused', 'its pool is paused');
  const { placement, diskIndex } = allocator;
  const elsewhere = (): ReturnType<typeof placement.ranked> =>
    diskIndex.of(worker.slot.name).length > 0
      ? []
      : placement.ranked(pool).filter((each) => each.host !== worker.slot.host);
  const move = (to: string, why: string): void => {
    placement.take(pool, to);
    dropWorker(pass, observed, `it was never started: ${why}`);
  };
  const unavailable = !isConnecting(pass, worker.slot.host) && unavailableReason(pass, worker.slot.host);
  if (unavailable && hostStateOf(pass, worker.slot.host) !== 'active')
    return dropWorker(pass, observed, `it was never started: ${worker.slot.host} ${unavailable}`);
  const [other] = unavailable ? elsewhere() : [];
  if (other) return move(other.host, `${worker.slot.host} ${unavailable}`);
  if (!host || host.shuttingDown || !(capacity || host.machine) || !pass.cluster)
    return reportUnreachable(pass, subject, worker.slot.host);
  if (host.machine?.on)
    return dropWorker(pass, observed, 'it was never started: somebody has turned its machine on');

  const needs = needsOf(pass.config, pool, worker);
  const shortage = capacity?.shortage(needs);
  const withRoom =
    (shortage || hostObstacle(pass, pool, worker.slot.host)?.stuck) &&
    !pool.metal &&
    elsewhere().find(({ fits }) => fits);
  if (withRoom) return move(withRoom.host, `${withRoom.host} has room for it`);
  if (shortage) return pass.setActivity(subject, shortage.reason, shortage.message, true);
  const parts = prerequisites(pass, pool, worker.slot.host);
  if ('reason' in parts) return pass.setActivity(subject, parts.reason, parts.message, parts.stuck);
  const maxBoots = pass.config.hosts.get(worker.slot.host)?.maxParallelBoots ?? 0;
  if (capacity && capacity.booting >= maxBoots) {
    return pass.setActivity(
      subject,
      'BootQueue',
      `waiting its turn: ${worker.slot.host} boots ${maxBoots} at a time`,
    );
  }
  const probes = probed(allocator, worker.slot, pool);
  const fixed = probes.find(({ answers }) => answers);
  if (fixed) {
    const { reason, message } = fixedHeld(pool, worker.slot.name, fixed.address, ANSWERS);
    return pass.setActivity(subject, reason, message, pass.reached(worker.createdAt + NEIGHBOUR_LIFE));
  }
  if (probes.some(({ answers }) => answers === undefined)) {
    return pass.setActivity(subject, 'Probing', 'checking that its addresses are free');
  }
  capacity?.take(needs);
  updateWorker(pass, observed, {
    // The spec has its MTUs by the names that the networks have now.
    slot: withLastingMacs(pass, withCurrentNames(worker.slot, pool), pool, pass.cluster.facts),
    sshKeys: sshKeysFingerprint(pool),
    spec: {
      ...specOf(pass, pool, worker.slot.host, { ...parts, ...inputsFor(pool, worker.slot.name) }),
      ...hardwareOf(pass.config, pool, worker.slot.host),
      ...(isStandby(worker) && { standby: standbyInputs(pass, pool) }),
    },
  });
}

export function specOf(
  pass: Pass,
  pool: PoolConfig,
  host: string,
  fixed: Prerequisites & Pick<WorkerSpec, 'inputs' | 'defaulted'>,
): WorkerSpec {
  const { cpus, memory, disk } = pool;
  const { flavor } = pool.image;
  const ignition = flavor !== 'cloud-init' && { flavor };
  const registers = {
    labels: Object.keys(labelsToRegister(pass.config, pool, host)),
    taints: pool.taints.map(taintKey),
  };
  const agent = !pool.metal && { agent: true };
  return { cpus, memory, disk, firmware: pool.image.firmware, ...ignition, ...agent, registers, ...fixed };
}

export function probed(
  allocator: SlotAllocator,
  slot: { nics: readonly FixedNic[] },
  pool: PoolConfig,
): { address: string; answers?: boolean }[] {
  return pool.networks.flatMap((network, index) =>
    (slot.nics[index]?.addresses ?? []).map((address) => ({
      address,
      answers: allocator.answersProbe(network, address),
    })),
  );
}

/** The config or the network may have changed while it waited. */
export function slotProblem(
  pass: Pass,
  allocator: SlotAllocator,
  observed: ObservedWorker,
  pool: PoolConfig,
): string | undefined {
  const { slot } = observed.worker;
  if (
    !fitsNetworks(slot, pool) ||
    observed.staleness.edited.length > 0 ||
    slot.fqdn !== fqdnOf(pass, slot.name)
  )
    return 'its pool has changed';
  // A worker waits for a fixed address, since its successor would get the same one.
  const taken = probed(allocator, slot, pool).find(
    ({ address, answers }) => answers && !allocator.isFixed(address),
  );
  return taken && `${taken.address} ${ANSWERS}`;
}

/** A cache: every pass checks every Pending worker, and parsing addresses is slow. */
const fitsCache = new WeakMap<Slot, PoolConfig>();

function fitsNetworks(slot: Slot, pool: PoolConfig): boolean {
  if (fitsCache.get(slot) === pool) return true;
  const fits = pool.networks.every((network, index) => {
    const addresses = slot.nics[index]?.addresses ?? [];
    return (
      network.dhcp === slot.nics[index]?.dhcp &&
      FAMILIES.every((family) => {
        const [addressing, address] = [network[family], addresses.find((each) => familyOf(each) === family)];
        return addressing ? address !== undefined && inRanges(addressing, address) : address === undefined;
      })
    );
  });
  if (fits) fitsCache.set(slot, pool);
  return fits;
}
