import type { FilteredLink } from '../model/ports/firewall.ts';
import { attachmentOf, type PoolConfig } from './config.ts';

/** The links on which this host would have to enforce the pool's firewall. */
export function filteredLinks({ networks }: PoolConfig, host: string): FilteredLink[] {
  return networks.map((network) => ({ ...attachmentOf(network, host), tagged: network.vlan !== undefined }));
}
