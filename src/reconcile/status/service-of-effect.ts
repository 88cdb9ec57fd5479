import type { ServiceKind } from '../../model/formats/monitoring.ts';
import type { Effect } from '../effects.ts';

const SERVICES: Record<Exclude<Effect, { host: string }>['kind'], ServiceKind | undefined> = {
  checkDns: 'dns',
  publishDns: 'dns',
  withdrawDns: 'dns',
  pointName: 'dns',
  claim: 'cluster',
  ensureRbac: 'cluster',
  putToken: 'cluster',
  deleteToken: 'cluster',
  patchNode: 'cluster',
  cordonNode: 'cluster',
  deleteNode: 'cluster',
  forgetNodePassword: 'cluster',
  readNodeLive: 'cluster',
  evict: 'cluster',
  digestImage: undefined,
  fetchBundle: undefined,
  pruneBundles: undefined,
  probe: undefined,
  askArp: undefined,
  lookUpPeers: undefined,
  probeFirewall: undefined,
  runHook: undefined,
  addLearner: 'cluster',
  promote: 'cluster',
  removeMember: 'cluster',
  moveLeader: 'cluster',
  reclaimSpace: undefined,
  moveEndpoint: 'cluster',
  generateKeys: undefined,
  inspect: undefined,
  listSnapshots: undefined,
  takeSnapshot: undefined,
  uploadSnapshot: undefined,
  removeSnapshot: undefined,
};

/** The service that an effect calls; undefined for an effect that the daemon performs locally. */
export function serviceOf(effect: Effect, machines: ReadonlyMap<string, unknown>): ServiceKind | undefined {
  if ('host' in effect) return machines.has(effect.host) ? 'power' : 'libvirt';
  return SERVICES[effect.kind];
}
