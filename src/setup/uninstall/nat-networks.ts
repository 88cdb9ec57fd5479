import type { Hypervisor } from '../../model/ports/host.ts';
import { requireObserved } from './owned-resources.ts';

/** Once the VMs are gone. Returns those that are left, each with the way to remove it. */
export async function removeNatNetworks(
  host: Hypervisor,
  { name, uri }: { name: string; uri: string | undefined },
  report: (line: string) => void,
): Promise<string[]> {
  const networks = (): string[] => [...requireObserved(`the host ${name}`, host.view()).natNetworks.keys()];
  for (const network of networks()) {
    await host.deleteNatNetwork(network);
    if (!networks().includes(network)) report(`${name}: removed the NAT network ${network}`);
  }
  return networks().map((network) => {
    const command = `virsh -c '${uri}' 'net-destroy ${network}; net-undefine ${network}'`;
    return `a NAT network on ${name} that another domain uses; once none does: ${command}`;
  });
}
