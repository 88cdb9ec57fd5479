import type { FailureInfo } from '../../common/fault.ts';

/** The records of one worker. */
export interface DnsEntry {
  /** The worker's id, for the owner record. */
  id: string;
  /** Lower case, no trailing dot. A shared name may begin with `*.`. */
  fqdn: string;
  /** Empty while a worker has no lease. They may change from one call to the next. */
  addresses: readonly string[];
  /**
   * An earlier `publish` succeeded for this worker and name. Only then do its exact addresses count as its own
   * when the owner record is gone: otherwise they may be a user's.
   */
  published: boolean;
  /** The name is a pool's, and gets no PTR records. Its id is `shared`. */
  shared?: boolean;
}

/** A DNS provider, for one installation. Every call is idempotent, has a deadline, and rejects with a Fault. */
export interface Dns {
  /** Read-only: the server answers, serves the zone and accepts the key. */
  check(): Promise<void>;
  /**
   * Makes the entry's records exact, and sends no update if they already are. Takes over a name that another
   * worker of this installation left behind; rejects with `NameTaken` if anything else holds it.
   * With no addresses it still claims the name, if the provider can hold a name without one.
   * A PTR failure that retrying cannot fix (no reverse zone, a foreign PTR) is a warning.
   */
  publish(entry: DnsEntry): Promise<{ changed: boolean; warnings: FailureInfo[] }>;
  /** Removes the records if the owner record names this worker. Resolves only once none of its own is left. */
  withdraw(entry: DnsEntry): Promise<void>;
}
