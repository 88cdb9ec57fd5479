// libvirt accepts a filter that it cannot enforce, and at most writes a line to its own log.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { FailureInfo } from '../../common/fault.ts';
import { FIREWALL_NOT_ENFORCED, type FilteredLink } from '../../model/ports/firewall.ts';
import { LibvirtError, nullIfRefused } from '../connection/client.ts';
import type { HostContext } from '../connection/host-cache.ts';
import { isLocalUri } from '../connection/uri.ts';
import { first, parseXml } from '../xml.ts';

const SYSCTLS = '/proc/sys/net/bridge';
const LINUX_BRIDGE = 'put the pool on a Linux bridge, or take its firewall out';

/** What is known to keep this host from filtering on these links. Another machine's kernel cannot be seen. */
export async function checkEnforcement(
  context: HostContext,
  links: readonly FilteredLink[],
): Promise<FailureInfo[]> {
  const driver = await driverProblem(context);
  const problems = driver
    ? [driver]
    : [
        ...(await Promise.all(links.map((link) => linkProblem(context, link)))),
        isLocalUri(context.host.uri) ? await kernelProblem(links) : undefined,
      ];
  return problems.flatMap((problem) =>
    problem
      ? {
          reason: FIREWALL_NOT_ENFORCED,
          message: `${context.host.name} cannot enforce a firewall: ${problem}`,
        }
      : [],
  );
}

async function driverProblem({ client }: HostContext): Promise<string | undefined> {
  try {
    await client.call('listFilters');
    return undefined;
  } catch (error) {
    if (!(error instanceof LibvirtError)) throw error;
    const advice =
      'install it, and on a host with virtqemud run `systemctl enable --now virtnwfilterd.socket`';
    return `libvirt's nwfilter driver does not answer (${error.libvirtMessage}); ${advice}`;
  }
}

async function linkProblem(
  { client, host }: HostContext,
  { kind, name }: FilteredLink,
): Promise<string | undefined> {
  if (kind === 'bridge') {
    const folder = `/sys/class/net/${name}`;
    const isOther = isLocalUri(host.uri) && existsSync(folder) && !existsSync(`${folder}/bridge`);
    return isOther ? `${name} is not a Linux bridge; ${LINUX_BRIDGE}` : undefined;
  }
  const xml = (await client.call('readNetwork', name).catch(nullIfRefused))?.at(-1)?.xml;
  if (!xml) return undefined;
  const network = first(parseXml(xml), 'network');
  const mode = first(network, 'forward')?.$mode;
  if (!first(network, 'bridge') || first(network, 'virtualport'))
    return `the libvirt network ${name} uses macvtap, Open vSwitch or a passed-through NIC; ${LINUX_BRIDGE}`;
  if (mode === 'route' || mode === 'open')
    return `libvirt does not filter what the host routes into its network ${name}; put the pool on a bridge of the LAN or behind NAT, or take its firewall out`;
  return undefined;
}

async function kernelProblem(links: readonly FilteredLink[]): Promise<string | undefined> {
  const tagged = links.some((link) => link.tagged) ? ['filter-vlan-tagged'] : [];
  const names = ['call-iptables', 'call-ip6tables', ...tagged].map((name) => `bridge-nf-${name}`);
  const values = await Promise.all(
    names.map((name) => readFile(`${SYSCTLS}/${name}`, 'utf8').catch(() => '')),
  );
  const off = names.filter((_, index) => values[index]?.trim() !== '1');
  if (off.length === 0) return undefined;
  const load = existsSync(SYSCTLS) ? '' : '`modprobe br_netfilter` and ';
  const set = `\`sysctl -w ${off.map((name) => `net.bridge.${name}=1`).join(' ')}\``;
  return `its bridges do not show their traffic to iptables; run ${load}${set}, and make that last as docs/guides/firewall.md shows`;
}
