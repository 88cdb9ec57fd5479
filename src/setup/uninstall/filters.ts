import type { Config } from '../../config/config.ts';
import { filterName } from '../../libvirt/firewall/names.ts';
import type { Hypervisor } from '../../model/ports/host.ts';

/** Removes the pools' network filters from a host. Returns those that are left, each with the way to remove it. */
export async function removeFilters(config: Config, name: string, host: Hypervisor): Promise<string[]> {
  const pools = (): string[] => {
    const view = host.view();
    return view.known ? [...(view.value.filters?.keys() ?? [])] : [];
  };
  for (const pool of pools()) await host.deleteFilter(pool);
  return pools().map((pool) => {
    const command = `virsh -c '${config.hosts.get(name)?.uri}' nwfilter-undefine ${filterName(config.name, pool)}`;
    return `a network filter on ${name} that another domain uses; once none does: ${command}`;
  });
}
