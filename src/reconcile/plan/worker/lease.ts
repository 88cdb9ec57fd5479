// A worker's Node says which address its guest has leased. That is only a claim until the network bears it out.
import { familyOf } from '../../../common/ip.ts';
import { SECOND } from '../../../common/units.ts';
import { isLeased, nodeAddresses, type Worker } from '../../../model/formats/worker.ts';
import type { NodeView } from '../../../model/ports/cluster.ts';
import type { EffectOf } from '../../effects.ts';
import type { Pass } from '../../pass.ts';
import type { SlotAllocator } from '../placement/names-and-addresses.ts';
import { eventFor, isActive, type ObservedWorker, updateWorker } from './observed-worker.ts';

const ASK_EVERY = 15 * SECOND;
/** After a power cut, a router may give workers one another's addresses, and their Nodes say so one by one. */
const SETTLING = 90 * SECOND;

function claimOf(node: NodeView | undefined): string | undefined {
  return node?.addresses.find((address) => familyOf(address) === 'ipv4');
}

/** Records the address of a worker on a DHCP network. DNS and its serving certificate follow from the record. */
export function planLease(pass: Pass, allocator: SlotAllocator, observed: ObservedWorker): void {
  const { worker, domain, node } = observed;
  if (!isLeased(worker.slot) || !pass.cluster) return;
  const [[leased], claim] = [nodeAddresses(worker.slot), claimOf(node)];
  if (!isActive(domain)) {
    const nodes = leased ? [...pass.cluster.nodes.values()] : [];
    const rival = nodes.find((other) => other !== node && other.ready && claimOf(other) === leased);
    if (rival)
      record(pass, observed, undefined, `it is off, and ${rival.name} says that it has ${leased} now`);
    return;
  }
  if (claim === undefined || claim === leased) return;
  const confirmed = confirm(pass, allocator, observed, claim);
  if (confirmed) {
    allocator.takeAddresses([claim]);
    record(pass, observed, claim, `it has leased ${claim}${leased ? `, and no longer has ${leased}` : ''}`);
  } else if (confirmed === false && leased) record(pass, observed, undefined, `it no longer has ${leased}`);
}

/** Undefined while the network is being asked. */
function confirm(
  pass: Pass,
  allocator: SlotAllocator,
  observed: ObservedWorker,
  address: string,
): boolean | undefined {
  const { worker, subject } = observed;
  const settled = pass.reached(pass.since(`${worker.id}/claims/${address}`) + SETTLING);
  const refuse = (reason: string, why: string, stuck: boolean): false => {
    const message = `its Node says that it has ${address}, but ${why}. It gets no DNS record and no serving certificate for that address`;
    pass.setActivity(subject, reason, message, stuck);
    return false;
  };
  const holder = allocator.leaseHolder(worker, address);
  if (holder) return refuse('AddressConflict', `that is the address of ${holder}`, settled);

  const effect = questionFor(observed, address);
  const { result, fresh } = pass.poll(subject, effect, ASK_EVERY, address);
  const own = worker.slot.nics.map(({ mac }) => mac);
  const macs = result?.address === address ? result.macs : undefined;
  const other = macs?.find((mac) => !own.includes(mac));
  if (other) return refuse('AddressConflict', `the machine with the MAC ${other} has it`, true);
  if (macs?.length === 0) {
    const why =
      effect.kind === 'readLease' ? "libvirt's DHCP server has leased it to nobody" : 'nothing answers there';
    return refuse('AddressUnconfirmed', why, settled);
  }
  if (macs && fresh) return true;
  pass.setActivity(subject, 'Working', `checking that it has ${address}`);
  return pass.world.outcomes.get(subject.key, effect.kind)?.failure ? false : undefined;
}

/** A router's leases cannot be read, so there the network itself is asked who has the address. */
function questionFor(
  { worker: { slot }, host }: ObservedWorker,
  address: string,
): EffectOf<'readLease' | 'askArp'> {
  const link = slot.nics[0]?.link;
  return link?.kind === 'network' && host?.reservations?.get(link.name)?.families.includes('ipv4')
    ? { kind: 'readLease', host: slot.host, network: link.name, address }
    : { kind: 'askArp', address };
}

function record(pass: Pass, observed: ObservedWorker, address: string | undefined, message: string): void {
  const { slot }: Worker = observed.worker;
  const nics = slot.nics.map((nic, index) =>
    index === 0 ? { ...nic, addresses: address ? [address] : [] } : nic,
  );
  const event = eventFor(observed.subject, address ? 'AddressLeased' : 'AddressLost', message);
  updateWorker(pass, observed, { slot: { ...slot, nics } }, event);
}
