import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import { Fault } from '../../common/fault.ts';
import { SECOND } from '../../common/units.ts';
import { ip } from '../../libvirt/nat/subnets-in-use.ts';

/** The interface by which this machine is on its LAN. */
export interface Uplink {
  name: string;
  mac: string;
  isBridge: boolean;
  isWireless: boolean;
  /** With their prefix lengths. */
  addresses: string[];
}

export interface BridgeRequest {
  uplink: Uplink;
  bridge: string;
  /** A folder that the apply script has just made, for copies of what it changes. */
  saved: string;
}

/** How one program that manages a host's network gets a bridge. The steps are lines for sh. */
export interface BridgeSteps {
  manager: string;
  dhcp: boolean;
  apply: string[];
  /** They go on past a failure, since `apply` may have stopped at any line. */
  undo: string[];
}

interface Link {
  ifname: string;
  address: string;
  link_type: string;
  linkinfo?: { info_kind?: string };
  addr_info: { local: string; prefixlen: number; scope?: string; temporary?: boolean }[];
}

/** The first Ethernet interface that has a default route, so not a VPN's tunnel. A cable comes before Wi-Fi. */
export async function findUplink(): Promise<Uplink | undefined> {
  const [links, ...routes] = await Promise.all([
    ip<Link>('-details', 'address', 'show'),
    ip<{ dev?: string }>('-4', 'route', 'show', 'default'),
    // The kernel may have no IPv6.
    ip<{ dev?: string }>('-6', 'route', 'show', 'default').catch(() => []),
  ]);
  const uplinks = routes
    .flat()
    .flatMap(({ dev }) => links.filter(({ ifname }) => ifname === dev))
    .filter(({ link_type, linkinfo }) => link_type === 'ether' && linkinfo?.info_kind !== 'tun')
    .map(({ ifname: name, address: mac, linkinfo, addr_info }) => ({
      name,
      mac,
      isBridge: linkinfo?.info_kind === 'bridge',
      isWireless: ['wireless', 'phy80211'].some((entry) => existsSync(`/sys/class/net/${name}/${entry}`)),
      addresses: addr_info
        .filter(({ scope, temporary }) => scope === 'global' && !temporary)
        .map(({ local, prefixlen }) => `${local}/${prefixlen}`),
    }));
  return uplinks.find(({ isWireless }) => !isWireless) ?? uplinks[0];
}

/** What a program prints, or undefined if it is not installed or fails. */
export async function outputOf(program: string, ...args: string[]): Promise<string | undefined> {
  const options = { env: { ...process.env, LC_ALL: 'C' }, timeout: 10 * SECOND };
  return (await promisify(execFile)(program, args, options).catch(() => undefined))?.stdout;
}

export function noRecipe(message: string): Fault {
  return new Fault('NoBridgeRecipe', message);
}
