// What `install` grants the service, and what the daemon checks that it has.
import type { Config } from '../../config/config.ts';
import { getent } from './systemd-service.ts';

export type Capability = 'CAP_NET_BIND_SERVICE' | 'CAP_NET_ADMIN' | 'CAP_NET_RAW';

/** By the config key that needs them. */
export function capabilitiesFor({ api, dns, netboot, networks }: Config): Map<string, Capability[]> {
  const needs = new Map<string, Capability[]>();
  // dnsmasq does not start without CAP_NET_ADMIN.
  if (netboot) needs.set('netboot', ['CAP_NET_BIND_SERVICE', 'CAP_NET_ADMIN']);
  for (const [key, address] of Object.entries({
    'api.listen': api.listen,
    'dns.serve.listen': dns?.serve?.listen,
  }))
    if (address && address.port < 1024) needs.set(key, ['CAP_NET_BIND_SERVICE']);
  for (const { name, dhcp } of networks.values())
    if (dhcp) needs.set(`networks.${name}.ipv4`, ['CAP_NET_RAW']);
  return needs;
}

export async function findLibvirtGroup(): Promise<{ name: string; id?: string } | undefined> {
  for (const name of ['libvirt', 'libvirtd']) {
    const entry = await getent('group', name);
    if (entry) return { name, id: entry[2] };
  }
  return undefined;
}
