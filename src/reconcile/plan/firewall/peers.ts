import { isDeepStrictEqual } from 'node:util';
import { canonicalIp, hostOfUrl } from '../../../common/ip.ts';
import { MINUTE } from '../../../common/units.ts';
import { vmsIn } from '../../../model/formats/records.ts';
import { nodeIdOf, providerIdOf } from '../../../model/formats/worker.ts';
import type { ClusterView } from '../../../model/ports/cluster.ts';
import type { Pass } from '../../pass.ts';
import { systemSubject } from '../installation.ts';
import { isAnotherMachine } from './enforcement.ts';

// Keeps each pool's firewall in its record, with the peers that drover learns from outside.

const LOOK_UP_EVERY = MINUTE;

const NO_POD_RANGES = {
  reason: 'PodRangesUnknown',
  message:
    "the cluster does not say which addresses its pods have, so a firewall drops pods' traffic between nodes " +
    'unless that is in a tunnel; set cluster.podCIDRs',
};

/** A peer is forgotten only when all that can name one has been read. */
export function planFirewallRecords(pass: Pass): void {
  const records = [...pass.world.records.pools.values()];
  const used = records.some(({ name, firewall }) => firewall ?? pass.config.pools.get(name)?.firewall);
  if (!used) return;
  const seen = pass.cluster && observePeers(pass, pass.cluster);
  // Every pool has the same peers, so one that gets a firewall while the cluster is down takes another's.
  const remembered = records.some(({ firewall }) => firewall)
    ? records.flatMap(({ firewall }) => firewall?.peers ?? [])
    : undefined;
  const known = seen?.complete
    ? seen.peers
    : (seen ?? remembered) && [seen?.peers ?? [], remembered ?? []].flat();
  const peers = known && [...new Set(known)].sort();
  for (const record of records) {
    const { allow } = (pass.config.pools.get(record.name) ?? record).firewall ?? {};
    const firewall = allow && peers && { allow, peers };
    if (!isDeepStrictEqual(firewall, record.firewall)) pass.changePool(record.name, () => ({ firewall }));
  }
}

/** Undefined until the first look-up has ended. */
function observePeers(
  pass: Pass,
  { facts, nodes }: ClusterView,
): { peers: string[]; complete: boolean } | undefined {
  const { cluster, hosts } = pass.config;
  const { records } = pass.world;
  const identity = records.controlPlane?.identity;
  const podRanges = [cluster.podCIDRs ?? [], facts.podCIDRs, identity?.podCIDRs ?? []].flat();
  if (podRanges.length === 0) pass.warnings.push(NO_POD_RANGES);

  const endpoints = [cluster.endpoint, cluster.supervisor, facts.server].flatMap(
    (url) => hostOfUrl(url) ?? [],
  );
  const names = [...new Set(endpoints.filter((each) => !canonicalIp(each)))];
  const own = [...hosts.values()].some(({ uri }) => isAnotherMachine(uri));
  const effect = { kind: 'lookUpPeers', names, own } as const;
  const found =
    own || names.length > 0
      ? pass.poll(systemSubject('firewall'), effect, LOOK_UP_EVERY, [own, ...names].join()).result
      : [];
  if (!found) return undefined;
  if (found.includes(null)) {
    const message = `${names.join(' or ')} does not resolve here, so firewalls may shut out the API server, and forget no peer`;
    pass.warnings.push({ reason: 'EndpointUnresolved', message });
  }

  // drover's own are let in by what it gave them, and never by what they report.
  const ours = new Set(vmsIn(records).map((vm) => providerIdOf(nodeIdOf(vm))));
  const foreign = [...nodes.values()].filter(({ providerID }) => !ours.has(providerID ?? ''));
  const addresses = [...foreign.flatMap((node) => node.addresses), ...endpoints, ...found];
  return {
    peers: [
      ...addresses.flatMap((each) => canonicalIp(each ?? '') ?? []),
      ...podRanges,
      ...[cluster.serviceCIDRs ?? [], facts.serviceCIDRs, identity?.serviceCIDRs ?? []].flat(),
    ],
    complete: !found.includes(null),
  };
}
