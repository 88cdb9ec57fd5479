import { isDeepStrictEqual } from 'node:util';
import { canonicalIp } from '../../common/ip.ts';
import type { Dns, DnsEntry } from '../../model/ports/dns.ts';
import { contended, hasReason, zoneNotServed } from '../faults.ts';
import { isWildcardOwner, ownerOf } from '../owner-record.ts';
import { DnsClient } from './client.ts';
import { ForwardName } from './forward-name.ts';
import { type DnsPublishResult, PtrRecords } from './ptr-records.ts';
import type { DnsServer } from './server.ts';
import { TYPE } from './wire-format.ts';

export interface Rfc2136Settings {
  installation: string;
  /** The suffix of workers' names. It may lie below the apex of the zone that holds it. */
  zone: string;
  /** In seconds. */
  ttl: number;
  forward: DnsServer;
  /** Null for no PTR records. */
  reverse: DnsServer | null;
}

const ATTEMPTS = 4;

/**
 * Workers' records, by signed dynamic updates. A name is written before its PTR records and removed after
 * them, so after any crash the name still leads to every PTR record of ours.
 */
export class Rfc2136Provider implements Dns {
  readonly #settings: Rfc2136Settings;
  readonly #forward: DnsClient;
  readonly #reverse: PtrRecords | undefined;

  constructor(settings: Rfc2136Settings) {
    this.#settings = settings;
    const { forward, reverse, ttl } = settings;
    this.#forward = new DnsClient(forward);
    if (!reverse) return;
    const sharesKey = isDeepStrictEqual(forward, { ...reverse, transport: forward.transport });
    this.#reverse = new PtrRecords(new DnsClient(reverse), {
      ttl,
      sharesKey,
      isOurs: (name) => this.#isOurs(name),
    });
  }

  async check(): Promise<void> {
    const zone = this.#settings.zone.toLowerCase().replace(/\.$/, '');
    const [{ delegated }] = await Promise.all([this.#forward.query(zone, TYPE.SOA), this.#reverse?.check()]);
    if (delegated) throw zoneNotServed(this.#settings.forward, zone);
  }

  async publish(entry: DnsEntry): Promise<DnsPublishResult> {
    const reverse = entry.shared ? undefined : this.#reverse;
    const [name, ptrLookups] = await Promise.all([
      this.#read(entry),
      Promise.all(reverse ? entry.addresses.map((address) => reverse.read(address)) : []),
    ]);
    const changed = await this.#ensureName(entry, name);
    const results = await allAfterSettling(
      reverse ? ptrLookups.map((seen) => reverse.ensure(seen, entry.fqdn)) : [],
    );
    return {
      changed: changed || results.some((result) => result.changed),
      warnings: results.flatMap((result) => result.warnings),
    };
  }

  async withdraw(entry: DnsEntry): Promise<void> {
    try {
      await this.#removeName(entry);
    } catch (error) {
      // A mistyped zone never took a record, and must not hold up the worker's removal.
      if (entry.published || !hasReason(error, 'DnsZoneNotServed')) throw error;
    }
  }

  /**
   * Creates or corrects the name's records. It rereads after a failed prerequisite, to recognise its own
   * resent update.
   */
  async #ensureName(entry: DnsEntry, first: ForwardName): Promise<boolean> {
    const { ttl } = this.#settings;
    let name = first;
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const repair = name.planRepair(ttl);
      if (repair?.changes.length === 0) return attempt > 0;
      if (repair) await this.#removePtrs(entry, without(name.addresses, entry.addresses));
      if (repair && (await this.#forward.update(entry.fqdn, repair))) return true;
      // Without an owner record, what looked like ours may have been a wildcard's answer.
      if (!name.hasOwnerRecord && (await this.#forward.update(entry.fqdn, name.planCreate(ttl)))) return true;
      name = await this.#read(entry);
      if (!repair && !name.hasOwnerRecord) throw name.nameTakenFault();
    }
    throw contended(entry.fqdn);
  }

  async #removeName(entry: DnsEntry): Promise<void> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const name = await this.#read(entry);
      if (!name.owned) {
        // Someone removed or took the name. PTR records of addresses that the name still has are theirs.
        if (entry.published) await this.#removePtrs(entry, without(entry.addresses, name.addresses));
        return;
      }
      await this.#removePtrs(entry, [...entry.addresses, ...without(name.addresses, entry.addresses)]);
      if (await this.#forward.update(entry.fqdn, name.planRemove())) return;
      // With no owner record, a failed prerequisite means that the addresses came from a wildcard.
      if (!name.hasOwnerRecord) return;
    }
    throw contended(entry.fqdn);
  }

  #read(entry: DnsEntry): Promise<ForwardName> {
    return ForwardName.read(this.#forward, this.#settings.installation, entry);
  }

  async #removePtrs({ fqdn, shared }: DnsEntry, addresses: readonly string[]): Promise<void> {
    const reverse = this.#reverse;
    if (reverse && !shared) await allAfterSettling(addresses.map((address) => reverse.remove(address, fqdn)));
  }

  async #isOurs(name: string): Promise<boolean> {
    try {
      const { records } = await this.#forward.query(name, TYPE.TXT);
      return records
        .map(ownerOf)
        .some((owner) => owner?.installation === this.#settings.installation && !isWildcardOwner(owner));
    } catch (error) {
      if (hasReason(error, 'DnsZoneNotServed', 'DnsUnknownKey', 'DnsServerFailed')) return false;
      throw error;
    }
  }
}

function without(addresses: readonly string[], others: readonly string[]): string[] {
  return addresses.filter((address) => !others.some((other) => canonicalIp(other) === canonicalIp(address)));
}

/** Like Promise.all, but leaves no update in flight when it rejects. */
async function allAfterSettling<T>(promises: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
