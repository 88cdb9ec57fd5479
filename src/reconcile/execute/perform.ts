import { Fault } from '../../common/fault.ts';
import { KiB, SECOND } from '../../common/units.ts';
import { lastProgress } from '../../guest/first-boot/progress.ts';
import { identitySeed } from '../../guest/formats/cloud-init/seed.ts';
import { placeholderIgnitionSeed } from '../../guest/formats/ignition/seed.ts';
import { renderSeed } from '../../guest/render.ts';
import { JOURNAL_SCRIPT, journalLines } from '../../guest/running/journal.ts';
import type { Dns } from '../../model/ports/dns.ts';
import type { TransferProgress } from '../../model/ports/downloads.ts';
import { capableOf, GUEST_UNREACHABLE, type GuestResult, type Host } from '../../model/ports/host.ts';
import type { Members } from '../../model/ports/members.ts';
import type { Snapshots } from '../../model/ports/snapshots.ts';
import type { ConsolePosition, Effect, EffectKind, EffectOf, EffectResult } from '../effects.ts';
import type { EffectPorts } from './ports.ts';

export const KEPT_CONSOLE_BYTES = 256 * KiB;
const CONSOLE_PIECE = 256 * KiB;
/** More than a marker's length, so that one split between two reads is still found. */
const CONSOLE_OVERLAP = 64;
const QUERY_TIMEOUT = 30 * SECOND;

interface EffectContext extends Omit<EffectPorts, 'hosts' | 'dns' | 'members' | 'snapshots'> {
  host(name: string): Host;
  dns(): Dns;
  members(): Members;
  snapshots(): Snapshots;
  progress(progress: TransferProgress): void;
}

const HANDLERS: {
  [K in EffectKind]: (effect: EffectOf<K>, context: EffectContext) => Promise<EffectResult<K>>;
} = {
  claim: ({ claim, takeOver }, { cluster }) => cluster.claim(claim, takeOver),
  ensureRbac: (_, { cluster }) => cluster.ensureRbac(),
  checkDns: (_, { dns }) => dns().check(),
  digestImage: ({ path, algorithm }, { local }) => local.digest(path, algorithm),
  fetchBundle: ({ request, source, verify }, { local, progress }) =>
    local.bundles.fetch(request, source, progress, verify),
  pruneBundles: ({ keep }, { local }) => local.bundles.prune(keep),
  probe: async ({ addresses }, { local }) =>
    new Map(
      await Promise.all(
        addresses.map(async (address) => [address, await local.isAddressInUse(address)] as const),
      ),
    ),
  askArp: async ({ address }, { local }) => ({ address, macs: await local.macsAnswering(address) }),
  readLease: async ({ host: name, network, address }, { host }) => ({
    address,
    macs: await capableOf(host(name), 'leaseHolders').leaseHolders(network, address),
  }),
  runHook: ({ command, pool, worker }, { local }) =>
    local.run(command, { DROVER_POOL: pool, DROVER_WORKER: worker }),

  ensureStorage: (effect, { host }) => capableOf(host(effect.host), 'ensureStorage').ensureStorage(),
  ensureNatNetwork: (effect, { host }) =>
    capableOf(host(effect.host), 'ensureNatNetwork').ensureNatNetwork(effect.network),
  deleteNatNetwork: (effect, { host }) =>
    capableOf(host(effect.host), 'deleteNatNetwork').deleteNatNetwork(effect.name),
  checkNeeds: (effect, { host }) => host(effect.host).checkNeeds(effect.needs),
  importImage: (effect, { host, progress }) => host(effect.host).importImage(effect.image, progress),
  deleteImage: (effect, { host }) => host(effect.host).deleteImage(effect.digest),
  define: (effect, { host }) => host(effect.host).define(effect.mark),
  updateDomain: (effect, { host }) => host(effect.host).updateDomain(effect.mark),
  changeDomain: (effect, { host }) => capableOf(host(effect.host), 'changeDomain').changeDomain(effect.mark),
  pingGuest: async ({ host: name, id }, { host }) =>
    (await run(host(name), id, 'true\n', QUERY_TIMEOUT)) !== null,
  changeGuest: exitStatus,
  setSshKeys: exitStatus,
  readJournal: async ({ host: name, id }, { host }) => {
    const result = await run(host(name), id, JOURNAL_SCRIPT, QUERY_TIMEOUT);
    return result ? journalLines(result.stdout) : [];
  },
  createVolumes: ({ host: name, mark, guest }, { host }) =>
    host(name).createVolumes(mark, renderSeed(guest), guest.token.slice(mark.tokenId.length + 1)),
  restoreVolumes: ({ host: name, mark }, { host }) =>
    capableOf(host(name), 'restoreVolumes').restoreVolumes(
      mark,
      mark.spec.flavor ? placeholderIgnitionSeed(mark.slot) : identitySeed(mark.id, mark.slot),
    ),
  reserve: (effect, { host }) => capableOf(host(effect.host), 'reserve').reserve(effect.nics),
  release: (effect, { host }) => capableOf(host(effect.host), 'release').release(effect.nics),
  putFilter: (effect, { host }) =>
    capableOf(host(effect.host), 'putFilter').putFilter(effect.pool, effect.openings),
  deleteFilter: (effect, { host }) => capableOf(host(effect.host), 'deleteFilter').deleteFilter(effect.pool),
  attachFilter: (effect, { host }) =>
    capableOf(host(effect.host), 'setFilter').setFilter(effect.id, effect.pool),
  detachFilter: (effect, { host }) => capableOf(host(effect.host), 'setFilter').setFilter(effect.id, null),
  lookUpPeers: ({ names, own }, { local }) => local.lookUpPeers(names, own),
  probeFirewall: async ({ addresses }, { local }) => {
    for (const address of addresses) if (await local.answersCanary(address)) return address;
    return undefined;
  },
  powerOn: (effect, { host }) => host(effect.host).powerOn(effect.id),
  shutdown: (effect, { host }) => host(effect.host).shutdown(effect.id),
  powerOff: (effect, { host }) => host(effect.host).powerOff(effect.id),
  save: (effect, { host }) => capableOf(host(effect.host), 'save').save(effect.id),
  pingStandby: (effect, { host }) =>
    capableOf(host(effect.host), 'pingStandby').pingStandby(effect.id, false),
  wake: (effect, { host }) => capableOf(host(effect.host), 'pingStandby').pingStandby(effect.id, true),
  deleteVolumes: (effect, { host }) => host(effect.host).deleteVolumes(effect.id),
  parkDisks: (effect, { host }) => capableOf(host(effect.host), 'parkDisks').parkDisks(effect.worker),
  undefine: (effect, { host }) => host(effect.host).undefine(effect.id),
  readProgress: (effect, { host }) => readProgress(host(effect.host), effect.id, effect.from),
  keepConsole: async ({ host: name, mark, journal = [] }, { host, local }) => {
    const { data } = await host(name).readConsole(mark.id, -KEPT_CONSOLE_BYTES, KEPT_CONSOLE_BYTES);
    const ending = journal.length > 0 ? ['', 'The end of its journal:', ...journal, ''].join('\n') : '';
    local.keepConsole(mark.slot.name, Buffer.concat([data, Buffer.from(ending)]));
  },

  publishDns: ({ entry }, { dns }) => dns().publish(entry),
  pointName: async ({ entry }, { dns }) => {
    if (entry.addresses.length > 0) return dns().publish(entry);
    await dns().withdraw(entry);
    return { changed: false, warnings: [] };
  },
  withdrawDns: ({ entry }, { dns }) => dns().withdraw(entry),

  putToken: ({ token }, { cluster }) => cluster.putToken(token),
  deleteToken: ({ id }, { cluster }) => cluster.deleteToken(id),
  patchNode: ({ node, patch }, { cluster }) => cluster.patchNode(node, patch),
  cordonNode: ({ node, patch }, { cluster }) => cluster.patchNode(node, patch),
  deleteNode: ({ name, providerID }, { cluster }) => cluster.deleteNode(name, providerID),
  forgetNodePassword: ({ name, distribution }, { cluster }) => cluster.forgetNodePassword(name, distribution),
  readNodeLive: ({ node }, { cluster }) => cluster.readNodeLive(node),
  evict: async ({ pods }, { cluster }) => {
    const refusals = new Map<string, string>();
    for (const pod of pods) {
      const refusal = await cluster.evict(pod);
      if (refusal !== null) refusals.set(pod.uid, refusal);
    }
    return refusals;
  },
  generateKeys: (_, { members }) => members().generateKeys(),
  writeKeys: (effect, { host }) => capableOf(host(effect.host), 'writeKeys').writeKeys(effect.volume),
  readKeys: (effect, { host }) =>
    capableOf(host(effect.host), 'readKeys').readKeys(effect.member, effect.disk),
  deleteDisk: (effect, { host }) =>
    capableOf(host(effect.host), 'deleteDisk').deleteDisk(effect.member, effect.disk),
  inspect: async ({ endpoint, addresses, circumstances }, { members }) => ({
    ...(await members().inspect(endpoint, addresses)),
    circumstances,
  }),
  addLearner: ({ via, address }, { members }) => members().addLearner(via, address),
  promote: ({ via, id }, { members }) => members().promote(via, id),
  removeMember: ({ via, id }, { members }) => members().removeMember(via, id),
  moveLeader: ({ via, id }, { members }) => members().moveLeader(via, id),
  reclaimSpace: ({ addresses }, { members }) => members().reclaimSpace(addresses),
  moveEndpoint: ({ via, name }, { members }) => members().moveEndpoint(via, name),
  listSnapshots: ({ location }, { snapshots }) => snapshots().list(location),
  takeSnapshot: ({ via, manifest }, { snapshots, progress }) => snapshots().take(via, manifest, progress),
  uploadSnapshot: ({ name }, { snapshots, progress }) => snapshots().upload(name, progress),
  removeSnapshot: ({ name, location }, { snapshots }) => snapshots().removeSnapshot(name, location),
};

/** Makes the call that an effect describes, and no choice of its own. */
export async function perform(
  effect: Effect,
  ports: EffectPorts,
  progress: EffectContext['progress'],
): Promise<unknown> {
  const handler = HANDLERS[effect.kind] as (effect: Effect, context: EffectContext) => Promise<unknown>;
  return handler(effect, {
    ...ports,
    host: (name) => configured(ports.hosts.get(name), `the host ${name}`),
    dns: () => configured(ports.dns, 'dns'),
    members: () => configured(ports.members, 'controlPlane'),
    snapshots: () => configured(ports.snapshots, 'controlPlane'),
    progress,
  });
}

function configured<T>(port: T | undefined, what: string): T {
  if (port === undefined) throw new Fault('NotConfigured', `${what} is not in the config`);
  return port;
}

async function readProgress(host: Host, id: string, from: ConsolePosition): Promise<ConsolePosition> {
  const { data, next } = await host.readConsole(
    id,
    Math.max(0, from.offset - CONSOLE_OVERLAP),
    CONSOLE_PIECE,
  );
  return { offset: next, progress: lastProgress(data.toString('latin1'), from.progress) };
}

/** Null if no agent answers, which is usual while a guest boots. */
async function run(host: Host, id: string, script: string, timeout: number): Promise<GuestResult | null> {
  try {
    return await capableOf(host, 'runInGuest').runInGuest(id, script, timeout);
  } catch (error) {
    if (error instanceof Fault && error.reason === GUEST_UNREACHABLE) return null;
    throw error;
  }
}

async function exitStatus(
  { host: name, id, script, timeout }: EffectOf<'changeGuest' | 'setSshKeys'>,
  { host }: EffectContext,
): Promise<number | null> {
  return (await run(host(name), id, script(), timeout))?.status ?? null;
}
