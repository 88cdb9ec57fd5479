// What `install` grants the service, and what the daemon checks that it has.
import type { Config } from '../../config/config.ts';
import { getent } from './systemd-service.ts';

export function capabilitiesFor(config: Config): ('CAP_NET_BIND_SERVICE' | 'CAP_NET_ADMIN')[] {
  // dnsmasq does not start without CAP_NET_ADMIN.
  if (config.netboot) return ['CAP_NET_BIND_SERVICE', 'CAP_NET_ADMIN'];
  return keysWithLowPorts(config).length > 0 ? ['CAP_NET_BIND_SERVICE'] : [];
}

export function keysWithLowPorts({ api, dns }: Config): string[] {
  const listeners = { 'api.listen': api.listen, 'dns.serve.listen': dns?.serve?.listen };
  return Object.entries(listeners).flatMap(([key, address]) => (address && address.port < 1024 ? key : []));
}

export async function findLibvirtGroup(): Promise<{ name: string; id?: string } | undefined> {
  for (const name of ['libvirt', 'libvirtd']) {
    const entry = await getent('group', name);
    if (entry) return { name, id: entry[2] };
  }
  return undefined;
}
