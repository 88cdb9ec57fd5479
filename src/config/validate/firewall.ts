import type { ConfigDocument } from '../document.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import { hostsFor } from './hardware.ts';

export function checkFirewalls(
  document: ConfigDocument,
  { pools = {}, hosts = {}, networks = {} }: Partial<ConfigFile>,
): void {
  for (const [name, pool] of Object.entries(pools)) {
    if (!pool.firewall || pool.machines) continue;
    const own = pool.networks ?? Object.keys(networks);
    if (own.length > 0 && own.every((network) => networks[network]?.nat))
      document.addWarning(
        ['pools', name, 'firewall'],
        'behind NAT it guards only against other VMs on the same network; all that the host sends or forwards to a worker passes',
      );
    for (const host of hostsFor(pool, hosts)) {
      if (URL.parse(hosts[host]?.uri ?? '')?.pathname !== '/session') continue;
      const message = `cannot be enforced on ${host}, since libvirt has no network filters in a session; use qemu:///system`;
      document.addError(['pools', name, 'firewall'], message);
    }
  }
}
