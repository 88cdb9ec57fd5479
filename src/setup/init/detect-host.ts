import { existsSync, readFileSync } from 'node:fs';
import ipaddr from 'ipaddr.js';
import { canonicalIp } from '../../common/ip.ts';
import type { AddressRange } from '../../config/schema/value-types.ts';
import { LibvirtClient, nullIfRefused } from '../../libvirt/connection/client.ts';
import { type HostInfo, readHostInfo } from '../../libvirt/connection/host-info.ts';
import { isLocalUri } from '../../libvirt/connection/uri.ts';
import { whyNoNat } from '../../libvirt/nat/obstacles.ts';
import { ip, subnetsInUse, type UsedSubnet } from '../../libvirt/nat/subnets-in-use.ts';
import { parseNetworkXml } from '../../libvirt/nat/xml.ts';
import { all, first, parseXml, type XmlElement } from '../../libvirt/xml.ts';

/** Container runtimes keep these for themselves. */
const CONTAINER_BRIDGE = /^(docker|cni|podman|kube-bridge|br-[0-9a-f]{12}$)/;
/** The second has the real servers when the first names systemd's stub. */
const RESOLVER_FILES = ['/etc/resolv.conf', '/run/systemd/resolve/resolv.conf'];

/** Something that workers could attach to, with what is known of its IPv4 addresses. */
export interface DetectedNetwork {
  kind: 'bridge' | 'libvirtNetwork';
  name: string;
  /** The bridge on the host. */
  device?: string;
  subnet?: string;
  gateway?: string;
  nameservers: string[];
  /** The host's own addresses, and those reserved for other guests. */
  taken: string[];
  /** Null on a LAN, whose DHCP server drover cannot see. */
  dhcp: AddressRange[] | null;
  ipv6?: DetectedIpv6;
}

export interface DetectedIpv6 {
  subnet: string;
  gateway?: string;
  taken: string[];
  /** As far as libvirt leases them. */
  dhcp: AddressRange[];
}

export interface DetectedHost {
  hardware: HostInfo;
  /** Bridges are seen only on this machine. */
  local: boolean;
  networks: DetectedNetwork[];
  /** The subnets that a new NAT network must keep clear of, or why the host can have none. */
  nat?: { used: UsedSubnet[] } | { unavailable: string };
}

export async function detectHost(uri: string): Promise<DetectedHost> {
  const host = { name: uri, uri, storagePool: '', storagePath: '', accelerator: 'auto' } as const;
  const local = isLocalUri(uri);
  const bridges = local ? await localBridges() : [];
  const connection = new LibvirtClient(host);
  try {
    await connection.open();
    const hardware = await readHostInfo(connection, host);
    const virtual: DetectedNetwork[] = [];
    const ofDrovers: unknown[] = [];
    for (const name of (await connection.call('listNetworks')).sort()) {
      const configs = await connection.call('readNetwork', name).catch(nullIfRefused);
      const live = configs?.find(({ config }) => config === 'live');
      if (!live) continue;
      // An installation hands out its own network's addresses, and may remove it.
      const { owner, bridge } = parseNetworkXml(live.xml);
      if (owner) ofDrovers.push(bridge);
      else virtual.push(libvirtNetwork(live.xml, bridges));
    }
    const own = bridges.filter(
      ({ name }) => !ofDrovers.includes(name) && !virtual.some(({ device, dhcp }) => dhcp && device === name),
    );
    const unavailable = (await whyNoNat(connection, host))?.message;
    const nat = unavailable ? { unavailable } : { used: await subnetsInUse(connection, uri) };
    return { hardware, local, networks: [...own, ...virtual], nat };
  } finally {
    connection.close();
    await connection.closed;
  }
}

export function isForContainers({ kind, name }: DetectedNetwork): boolean {
  return kind === 'bridge' && CONTAINER_BRIDGE.test(name);
}

export function libvirtNetwork(xml: string, bridges: DetectedNetwork[]): DetectedNetwork {
  const network = first(parseXml(xml), 'network');
  const device = first(network, 'bridge')?.$name;
  const named = { kind: 'libvirtNetwork', name: first(network, 'name')?._ ?? '', device } as const;
  const ip = all(network, 'ip').find(({ $address = '' }) => ipaddr.IPv4.isValid($address));
  // A network with no address of its own only bridges to a LAN.
  if (!ip?.$address) {
    return {
      nameservers: [],
      taken: [],
      dhcp: null,
      ...bridges.find(({ name }) => name === device),
      ...named,
    };
  }
  const prefix = ip.$netmask ? ipaddr.IPv4.parse(ip.$netmask).prefixLengthFromSubnetMask() : ip.$prefix;
  return {
    ...named,
    subnet: prefix ? subnetOf(ip.$address, Number(prefix)) : undefined,
    gateway: ip.$address,
    nameservers: first(network, 'dns')?.$enable === 'no' ? resolvers() : [ip.$address],
    ...leasesOf(ip, ip.$address),
    ipv6: all(network, 'ip').flatMap((each) => {
      const { $address = '', $prefix } = each;
      if (!ipaddr.IPv6.isValid($address) || !$prefix) return [];
      return { subnet: subnetOf($address, Number($prefix)), gateway: $address, ...leasesOf(each, $address) };
    })[0],
  };
}

function leasesOf(ip: XmlElement, own: string): { taken: string[]; dhcp: AddressRange[] } {
  return {
    taken: [own, ...all(ip, 'dhcp', 'host').flatMap(({ $ip }) => $ip ?? [])],
    dhcp: all(ip, 'dhcp', 'range').map(({ $start = '', $end = '' }) => ({ first: $start, last: $end })),
  };
}

interface IpLink {
  ifname: string;
  linkinfo?: { info_kind?: string };
  addr_info: { family: string; local: string; prefixlen: number; scope?: string; deprecated?: boolean }[];
}

interface IpRoute {
  dev?: string;
  gateway?: string;
}

/** Node's own list leaves out a bridge that has no carrier yet. */
async function localBridges(): Promise<DetectedNetwork[]> {
  const [links, routes, routes6] = await Promise.all([
    ip<IpLink>('-details', 'address', 'show'),
    ip<IpRoute>('-4', 'route', 'show', 'default'),
    // The kernel may have no IPv6.
    ip<IpRoute>('-6', 'route', 'show', 'default').catch(() => []),
  ]);
  return links
    .filter(({ linkinfo }) => linkinfo?.info_kind === 'bridge')
    .map(({ ifname: name, addr_info }) => {
      const addresses = addr_info.filter(({ family }) => family === 'inet');
      return {
        kind: 'bridge',
        name,
        device: name,
        subnet: addresses[0] && subnetOf(addresses[0].local, addresses[0].prefixlen),
        gateway: routes.find(({ dev }) => dev === name)?.gateway,
        nameservers: resolvers(),
        taken: addresses.map(({ local }) => local),
        dhcp: null,
        ipv6: bridgeIpv6(addr_info, routes6.find(({ dev }) => dev === name)?.gateway),
      };
    });
}

/** A unique local prefix comes first, since a provider's may change. */
export function bridgeIpv6(all: IpLink['addr_info'], gateway: string | undefined): DetectedIpv6 | undefined {
  const addresses = all.filter(({ family, scope }) => family === 'inet6' && scope === 'global');
  // DHCPv6 gives a /128, which says nothing of the subnet.
  const usable = addresses.filter(({ prefixlen, deprecated }) => prefixlen < 128 && !deprecated);
  const chosen = usable.find(({ local }) => ipaddr.parse(local).range() === 'uniqueLocal') ?? usable[0];
  if (!chosen) return undefined;
  const subnet = subnetOf(chosen.local, chosen.prefixlen);
  const router = gateway === undefined ? undefined : ipaddr.parse(gateway);
  const onLink = router?.range() === 'linkLocal' || router?.match(ipaddr.parseCIDR(subnet));
  const taken = [...addresses.map(({ local }) => local), ...(gateway ? [gateway] : [])];
  return { subnet, gateway: onLink ? gateway : undefined, taken, dhcp: [] };
}

function subnetOf(address: string, prefix: number): string {
  const family = address.includes(':') ? ipaddr.IPv6 : ipaddr.IPv4;
  return `${family.networkAddressFromCIDR(`${address}/${prefix}`)}/${prefix}`;
}

function resolvers(): string[] {
  const lists = RESOLVER_FILES.filter(existsSync).map((file) => resolversIn(readFileSync(file, 'utf8')));
  return lists.find((list) => list.length > 0) ?? [];
}

/** Those that a worker on an IPv4 network could use too. */
export function resolversIn(text: string): string[] {
  return [...text.matchAll(/^\s*nameserver\s+(\S+)/gm)]
    .flatMap(([, address = '']) => canonicalIp(address) ?? [])
    .filter((address) => !/^127\.|:/.test(address));
}
