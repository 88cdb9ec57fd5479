import type { Bundles } from '../../model/ports/bundles.ts';
import type { Cluster } from '../../model/ports/cluster.ts';
import type { Dns } from '../../model/ports/dns.ts';
import type { Host } from '../../model/ports/host.ts';
import type { Members } from '../../model/ports/members.ts';
import type { Snapshots } from '../../model/ports/snapshots.ts';

/** What drover does on the system where the daemon runs. */
export interface LocalSystem {
  /** By SHA-256, unless `algorithm` is given. */
  digest(path: string, algorithm?: string): Promise<string>;
  bundles: Bundles;
  /** Whether something on the network has this address. */
  isAddressInUse(address: string): Promise<boolean>;
  /** Every MAC that answers for an IPv4 address. Rejects if this machine is not on its subnet. */
  macsAnswering(address: string): Promise<string[]>;
  /** The addresses of these names and, with `own`, of this machine. Null stands for a name that did not resolve. */
  lookUpPeers(names: readonly string[], own: boolean): Promise<(string | null)[]>;
  /** Whether this address answers the packet that every firewall drops. */
  answersCanary(address: string): Promise<boolean>;
  /** Resolves to null if the command exits 0, or else to how it ended. */
  run(command: string | string[], env: Record<string, string>): Promise<string | null>;
  keepConsole(name: string, log: Buffer): void;
}

/** Everything outside that effects reach. */
export interface EffectPorts {
  hosts: ReadonlyMap<string, Host>;
  cluster: Cluster;
  dns: Dns | undefined;
  local: LocalSystem;
  /** These two exist only with a control plane. */
  members?: Members;
  snapshots?: Snapshots;
}
