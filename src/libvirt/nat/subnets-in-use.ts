import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { boundsOf, canonicalIp, familyOf, numberToIp } from '../../common/ip.ts';
import { SECOND } from '../../common/units.ts';
import { type LibvirtCaller, nullIfRefused } from '../connection/client.ts';
import { isLocalUri } from '../connection/uri.ts';
import { parseNetworkXml } from './xml.ts';

/** A route that is wider than this stands in for the default one, as a VPN's 0.0.0.0/1 and 2000::/3 do. */
const WIDEST = { ipv4: 8, ipv6: 16 };
/** The other types lead nowhere, or are of no machine. */
const ROUTE_TYPES = [undefined, 'unicast', 'local', 'blackhole'];

export interface Subnet {
  address: string;
  prefix: number;
}

export interface UsedSubnet extends Subnet {
  /** In words, such as "the route to 10.8.0.0/24 on tun0". */
  what: string;
  device?: string;
  /** It is one of the host's own addresses. */
  isOwn?: boolean;
  /** For a libvirt network's. `owner` is the installation of drover that made it. */
  network?: { name: string; active: boolean; owner: string | undefined };
}

export interface IpRoute {
  type?: string;
  dst?: string;
  dev?: string;
}

export function formatSubnet(subnet: Subnet): string {
  return `${numberToIp(boundsOf(subnet)[0], familyOf(subnet.address))}/${subnet.prefix}`;
}

export function subnetsOverlap(a: Subnet, b: Subnet): boolean {
  const [[aFirst, aLast], [bFirst, bLast]] = [boundsOf(a), boundsOf(b)];
  return familyOf(a.address) === familyOf(b.address) && aFirst <= bLast && bFirst <= aLast;
}

/** Those of every libvirt network, active or not, and then, if the host is this machine, its routes and addresses. */
export async function subnetsInUse(client: LibvirtCaller, uri: string): Promise<UsedSubnet[]> {
  const used: UsedSubnet[] = [];
  for (const name of await client.call('listNetworks')) {
    const configs = (await client.call('readNetwork', name).catch(nullIfRefused)) ?? [];
    const active = configs.some(({ config }) => config === 'live');
    for (const { settings, owner, bridge } of configs.map(({ xml }) => parseNetworkXml(xml))) {
      for (const subnet of settings.gateways) {
        const what = `the ${active ? '' : 'inactive '}libvirt network ${name} (${formatSubnet(subnet)})`;
        used.push({ ...subnet, what, device: bridge, network: { name, active, owner } });
      }
    }
  }
  if (!isLocalUri(uri)) return used;
  // VPNs keep routes in tables of their own, and the table `local` has the host's addresses.
  return [...used, ...subnetsOfRoutes(await ip<IpRoute>('route', 'show', 'table', 'all'))];
}

export function subnetsOfRoutes(routes: readonly IpRoute[]): UsedSubnet[] {
  return routes.flatMap(({ type, dst = '', dev: device }) => {
    const [base = '', length] = dst.split('/');
    const address = canonicalIp(base);
    if (!address || !ROUTE_TYPES.includes(type)) return [];
    const family = familyOf(address);
    const prefix = Number(length ?? (family === 'ipv4' ? 32 : 128));
    const what = `${type === 'local' ? 'the address' : 'the route to'} ${dst}${device ? ` on ${device}` : ''}`;
    return prefix < WIDEST[family] ? [] : { address, prefix, what, device, isOwn: type === 'local' };
  });
}

/** What iproute2 says of this machine. */
export async function ip<T>(...args: string[]): Promise<T[]> {
  const options = { maxBuffer: Number.POSITIVE_INFINITY, timeout: 10 * SECOND };
  return JSON.parse((await promisify(execFile)('ip', ['-json', ...args], options)).stdout);
}
