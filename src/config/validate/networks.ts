import { boundsOf, type Family, familyOf, ipToNumber, numberToIp } from '../../common/ip.ts';
import { isMapping } from '../../common/mappings.ts';
import { FAMILIES, subnetContains } from '../address-ranges.ts';
import type { ConfigDocument } from '../document.ts';
import { poolEntries } from '../pool-entries.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import { type KeyPath, valueAt } from '../schema/key-paths.ts';
import { FIRST_NAT_WORKER } from '../schema/sections/networks.ts';
import { hostsFor } from './hardware.ts';
import { isMetal } from './machines.ts';
import { checkReference, namesIn } from './references.ts';

type Draft = Partial<ConfigFile>;
type Network = ConfigFile['networks'][string];

interface PlacedRange {
  first: bigint;
  last: bigint;
  network: string;
  path: KeyPath;
  /** Its place among the ranges of the file. */
  order: number;
}

export function checkNetworks(document: ConfigDocument, draft: Draft): void {
  const seen: Record<Family, PlacedRange[]> = { ipv4: [], ipv6: [] };
  for (const [name, network] of Object.entries(draft.networks ?? {})) {
    const at = ['networks', name];
    const links = ['bridge', 'libvirtNetwork'].filter((key) => document.has([...at, key])).length;
    if (network.nat && links > 0)
      document.addError(
        [...at, 'nat'],
        'makes a network of its own, so it cannot go with bridge or libvirtNetwork',
      );
    else if (links > 1 || (links === 0 && !network.nat && !isOnlyForMachines(document, draft, name)))
      document.addError(at, 'needs either bridge or libvirtNetwork, or nat: true');
    if (!FAMILIES.some((family) => document.has([...at, family])))
      document.addError(at, 'needs ipv4, ipv6 or both');
    for (const host of isMapping(network.bridge) ? Object.keys(network.bridge) : []) {
      checkReference(document, [...at, 'bridge', host], host, 'hosts', namesIn(document, draft, 'hosts'));
    }
    for (const family of FAMILIES) checkAddressing(document, name, network, family, seen[family]);
    if (network.nat) checkNat(document, draft, name, network);
    if (network.dhcp) checkDhcp(document, draft, name);
    checkRoutes(document, name, network);
    if (draft.dns && network.searchDomains?.includes(draft.dns.zone))
      document.addWarning(
        [...at, 'searchDomains'],
        `pods inherit ${draft.dns.zone}, so each of their lookups is tried there first, and a wildcard in it captures them`,
      );
  }
  for (const family of FAMILIES) checkOverlaps(document, seen[family]);
}

function checkAddressing(
  document: ConfigDocument,
  name: string,
  network: Network,
  family: Family,
  seen: PlacedRange[],
): void {
  const at = ['networks', name, family];
  if (!network.nat && isMapping(valueAt(document.data, at)) && !document.has([...at, 'ranges']))
    document.addError([...at, 'ranges'], 'is required');
  const addressing = network[family];
  if (!addressing) return;
  const { subnet, gateway, ranges } = addressing;
  const beyond = `is outside the subnet ${subnet.address}/${subnet.prefix}`;
  if (gateway && !isNeighbour(network, gateway)) document.addError([...at, 'gateway'], beyond);
  for (const [index, range] of ranges.entries()) {
    const path = document.has([...at, 'ranges']) ? [...at, 'ranges', index] : [...at, 'subnet'];
    if (![range.first, range.last].every((end) => subnetContains(network, end)))
      document.addError(path, beyond);
    seen.push({
      first: ipToNumber(range.first),
      last: ipToNumber(range.last),
      network: name,
      path,
      order: seen.length,
    });
  }
}

/** IPv6 routers are usually named by their link-local address. */
function isNeighbour(network: Network, address: string): boolean {
  return subnetContains(network, address) || address.startsWith('fe80:');
}

function usersOf(draft: Draft, network: string): ReturnType<typeof poolEntries> {
  return poolEntries(draft).filter(({ pool }) => pool.networks?.includes(network) ?? true);
}

function checkNat(document: ConfigDocument, draft: Draft, name: string, network: Network): void {
  const at = ['networks', name];
  if (network.dhcp)
    document.addError(
      [...at, 'ipv4'],
      'takes a subnet with nat, as in {subnet: 10.77.0.0/24}; drover hands out its addresses',
    );
  if (network.vlan !== undefined) document.addError([...at, 'vlan'], 'is only for a bridge, and not for nat');
  for (const family of FAMILIES) {
    const subnet = network[family]?.subnet;
    const [lowest, highest] = subnet ? boundsOf(subnet) : [];
    if (lowest !== undefined && highest !== undefined && highest - lowest <= FIRST_NAT_WORKER)
      document.addError([...at, family, 'subnet'], 'is too small for nat, which needs at least 16 addresses');
  }
  const users = usersOf(draft, name);
  if (users.some(({ pool }) => pool.machines))
    document.addError([...at, 'nat'], 'exists only inside a hypervisor, so no pool of machines can use it');
  // libvirt lets no connection into a NAT network, not even from another on the same host.
  if (draft.controlPlane && (draft.controlPlane.networks ?? Object.keys(draft.networks ?? {}))[0] === name) {
    for (const [pool, { networks }] of Object.entries(draft.pools ?? {})) {
      if (networks && !networks.includes(name))
        document.addError(
          ['pools', pool, 'networks'],
          `must include ${name}, since the cluster's API is behind that network's NAT, where no other can reach it`,
        );
    }
  }
  const hosts = new Set(
    users.flatMap(({ pool }) => (pool.machines ? [] : hostsFor(pool, draft.hosts ?? {}))),
  );
  if (hosts.size > 1)
    document.addError(
      [...at, 'nat'],
      `exists only inside one host, but is used on ${[...hosts].join(' and ')}; use a bridge, or name one of them in \`hosts\``,
    );
}

function checkDhcp(document: ConfigDocument, draft: Draft, name: string): void {
  const at = ['networks', name];
  if (document.has([...at, 'ipv6']))
    document.addError(
      [...at, 'ipv6'],
      'cannot go with ipv4: dhcp, since a dual-stack kubelet must be told both its addresses before it starts',
    );
  const advice = 'give them a network with ranges, which may be on the same bridge';
  for (const { at: user, pool } of usersOf(draft, name)) {
    if (pool.machines)
      document.addError(
        [...user, 'networks'],
        `${name} has ipv4: dhcp, but machines need fixed addresses; ${advice}`,
      );
    else if (user[0] === 'controlPlane' && (pool.networks?.[0] ?? name) === name)
      document.addError(
        [...user, 'networks'],
        `${name} has ipv4: dhcp, but members need fixed addresses; ${advice}`,
      );
    else if (draft.controlPlane?.apiServer.allowFrom && (pool.networks?.[0] ?? name) === name)
      document.addWarning(
        ['controlPlane', 'apiServer', 'allowFrom'],
        `must list the subnet of network ${name}, since drover cannot know the addresses that DHCP gives ${user.join('.')}`,
      );
  }
}

function checkRoutes(document: ConfigDocument, name: string, network: Network): void {
  const destinations = new Set<string>();
  for (const [index, { to, via }] of (network.routes ?? []).entries()) {
    const refuse = (key: string, why: string): void =>
      document.addError(['networks', name, 'routes', index, key], why);
    const [address = '', prefix] = to.split('/');
    const family = familyOf(to);
    const first = numberToIp(boundsOf({ address, prefix: Number(prefix) })[0], family);
    if (prefix === '0') refuse('to', `is the default route; give that as ${family}.gateway`);
    else if (first !== address)
      refuse('to', `is not the start of a subnet; did you mean ${first}/${prefix}?`);
    else if (destinations.has(to)) refuse('to', 'is listed twice');
    destinations.add(to);
    if (familyOf(via) !== family) refuse('via', `is not of the same address family as ${to}`);
    else if (network.dhcp ? family === 'ipv6' : !network[family] || !isNeighbour(network, via))
      refuse('via', `is outside the subnets of network ${name}`);
  }
}

function checkOverlaps(document: ConfigDocument, ranges: readonly PlacedRange[]): void {
  let highest: PlacedRange | undefined;
  for (const range of ranges.toSorted((a, b) => Number(a.first - b.first))) {
    if (highest && range.first <= highest.last) {
      const [earlier, later] = highest.order < range.order ? [highest, range] : [range, highest];
      document.addError(later.path, `overlaps another range of network ${earlier.network}`);
    }
    if (!highest || range.last > highest.last) highest = range;
  }
}

function isOnlyForMachines(document: ConfigDocument, { pools = {} }: Draft, network: string): boolean {
  const users = Object.entries(pools).filter(([, { networks }]) => networks?.includes(network) ?? true);
  return users.length > 0 && users.every(([name]) => isMetal(document, name));
}
