import type { ConfigDocument } from '../document.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import { hostsFor } from './hardware.ts';

export function checkFirewalls(
  document: ConfigDocument,
  { pools = {}, hosts = {} }: Partial<ConfigFile>,
): void {
  for (const [name, pool] of Object.entries(pools)) {
    if (!pool.firewall || pool.machines) continue;
    for (const host of hostsFor(pool, hosts)) {
      if (URL.parse(hosts[host]?.uri ?? '')?.pathname !== '/session') continue;
      const message = `cannot be enforced on ${host}, since libvirt has no network filters in a session; use qemu:///system`;
      document.addError(['pools', name, 'firewall'], message);
    }
  }
}
