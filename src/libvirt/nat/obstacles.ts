import type { FailureInfo } from '../../common/fault.ts';
import type { HostSettings } from '../../model/ports/host.ts';
import type { NatNetwork } from '../../model/ports/nat-networks.ts';
import { type LibvirtCaller, LibvirtError } from '../connection/client.ts';
import type { HostContext } from '../connection/host-cache.ts';
import { modularDaemonIn } from '../connection/uri.ts';
import { ERROR } from '../helper-process/protocol.ts';
import { formatSubnet, subnetsInUse, subnetsOverlap } from './subnets-in-use.ts';
import { bridgeOf, parseNetworkXml } from './xml.ts';

export const DNSMASQ_ADVICE = 'install dnsmasq-base (dnsmasq outside Debian and Ubuntu)';

/** Why this host can have no NAT network at all. */
export async function whyNoNat(
  client: LibvirtCaller,
  { name, uri }: Pick<HostSettings, 'name' | 'uri'>,
): Promise<FailureInfo | undefined> {
  if (URL.parse(uri)?.pathname === '/session') {
    const message = `${name} is a session of libvirt, which may not make a NAT network; use qemu:///system, or a bridge`;
    return { reason: 'NatUnavailable', message };
  }
  try {
    await client.call('isNetworkActive', 'default');
    return undefined;
  } catch (error) {
    if (!(error instanceof LibvirtError)) throw error;
    const daemon = modularDaemonIn(error.libvirtMessage);
    if (!daemon && error.code !== ERROR.unsupported) throw error;
    const advice = daemon
      ? `run "systemctl enable --now ${daemon}.socket" there`
      : 'install libvirt-daemon-driver-network there, and restart libvirt';
    return {
      reason: 'NatUnavailable',
      message: `a NAT network needs libvirt's network driver, which does not answer on ${name}; ${advice}`,
    };
  }
}

/** What stands in the way of this network, whether or not it exists yet. */
export async function natObstacle(
  { client, host, installation }: HostContext,
  { name, gateways }: NatNetwork,
): Promise<FailureInfo | undefined> {
  const unavailable = await whyNoNat(client, host);
  if (unavailable) return unavailable;
  const configs = (await client.call('readNetwork', name)) ?? [];
  if (configs[0] && parseNetworkXml(configs[0].xml).owner !== installation) {
    const message = `${host.name} has a libvirt network ${name} that this drover did not make; remove that network, or choose another subnet`;
    return { reason: 'NetworkNameTaken', message };
  }
  // A network that was there first is not kept from starting again by one that is only defined.
  const isStopped = configs.length > 0 && configs.every(({ config }) => config !== 'live');
  const others = (await subnetsInUse(client, host.uri)).filter(
    ({ network, device }) =>
      network?.name !== name && device !== bridgeOf(name) && !(isStopped && network?.active === false),
  );
  for (const subnet of gateways) {
    const clash = others.find((each) => subnetsOverlap(each, subnet));
    if (!clash) continue;
    const advice =
      clash.network?.owner === installation
        ? 'drover keeps that one while a VM is on it, so choose a subnet that lies apart from it'
        : `choose another subnet, or remove that ${clash.network ? 'network' : 'from the host'}`;
    const message = `the NAT subnet ${formatSubnet(subnet)} clashes with ${clash.what} of host ${host.name}; ${advice}`;
    return { reason: 'SubnetClash', message };
  }
  return undefined;
}
