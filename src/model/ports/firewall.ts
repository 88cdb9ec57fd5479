import type { FirewallRule } from '../formats/firewall.ts';
import type { Nic } from '../formats/worker.ts';

/** Traffic that a filter lets in. It must match every part. */
export interface Opening {
  protocol: FirewallRule['protocol'];
  /** Canonical addresses of one family. */
  from: { first: string; last: string };
  mac?: string;
  ports?: { first: number; last: number };
}

/** Every filter drops TCP between these ports, whoever sends it, so an answer proves that it is not enforced. */
export const CANARY = { sourcePort: 61_009, port: 9 };

/** The reason when a host would not enforce a filter. */
export const FIREWALL_NOT_ENFORCED = 'FirewallNotEnforced';

/** A link that is to be filtered, and whether its guests put on a VLAN tag. */
export type FilteredLink = Nic['link'] & { tagged: boolean };

/** How a domain refers to this installation's filters. */
export interface FilterUse {
  /** The pools whose filters any of its definitions names. */
  pools: readonly string[];
  /** Every NIC has that one filter: in the persistent definition, in the running domain and in a saved one. */
  complete: boolean;
}

/** A capability: the host filters what reaches a worker, with one filter for each pool. */
export interface Firewalls {
  /**
   * Besides its openings, a filter lets in replies, DHCP, neighbour discovery and ICMP errors. A change reaches the
   * running domains at once. Rejects with `NameTaken` if somebody else's filter has its name.
   */
  putFilter(pool: string, openings: readonly Opening[]): Promise<void>;
  /** Leaves a filter that some domain refers to, whether or not that is running. */
  deleteFilter(pool: string): Promise<void>;
  /** Puts the pool's filter on every NIC, or with null takes this installation's off. It restarts nothing. */
  setFilter(id: string, pool: string | null): Promise<void>;
}
