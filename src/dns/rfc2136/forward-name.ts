// Reads the records at a worker's name, decides who owns them, and plans the update.
import type { DnsEntry } from '../../model/ports/dns.ts';
import { nameTaken } from '../faults.ts';
import { isOwnerRecord, isWildcardOwner, ownerIdOf, ownerOf, ownerRecord } from '../owner-record.ts';
import type { DnsClient } from './client.ts';
import {
  addressOf,
  addressRecord,
  diffRecords,
  hasSameData,
  requireAbsent,
  requireUnchanged,
  toDeletion,
} from './records.ts';
import { type DnsUpdate, type ResourceRecord, TYPE } from './wire-format.ts';

/** A snapshot of the TXT, A and AAAA records at a worker's name. */
export class ForwardName {
  readonly #installation: string;
  readonly #entry: DnsEntry;
  readonly #txtRecords: ResourceRecord[];
  readonly #addressRecords: ResourceRecord[];

  static async read(client: DnsClient, installation: string, entry: DnsEntry): Promise<ForwardName> {
    const get = async (type: number): Promise<ResourceRecord[]> =>
      (await client.query(entry.fqdn, type)).records;
    const [txtRecords, ipv4, ipv6] = await Promise.all([get(TYPE.TXT), get(TYPE.A), get(TYPE.AAAA)]);
    const id = ownerIdOf(entry);
    const unused = txtRecords.map(ownerOf).some((owner) => isWildcardOwner(owner) && owner?.worker !== id);
    return unused
      ? new ForwardName(installation, { ...entry, id }, [], [])
      : new ForwardName(installation, { ...entry, id }, txtRecords, [...ipv4, ...ipv6]);
  }

  constructor(
    installation: string,
    entry: DnsEntry,
    txtRecords: ResourceRecord[],
    addressRecords: ResourceRecord[],
  ) {
    this.#installation = installation;
    this.#entry = entry;
    this.#txtRecords = txtRecords;
    this.#addressRecords = addressRecords;
  }

  get addresses(): string[] {
    return this.#addressRecords.map(addressOf);
  }

  /** The name has an owner record of this installation, for any worker. */
  get hasOwnerRecord(): boolean {
    return this.#installationOwnerRecords.length > 0;
  }

  /** The name belongs to this worker. */
  get owned(): boolean {
    return this.#workerOwnerRecords.length > 0 || this.#lostOwnerRecord;
  }

  /** Creates the name if it is unused. A query cannot tell that, since a wildcard answers for free names. */
  planCreate(ttl: number): DnsUpdate {
    const changes = [this.#ownerRecord(ttl), ...this.#desiredRecords(ttl)];
    return { prerequisites: [requireAbsent(this.#entry.fqdn, TYPE.ANY)], changes };
  }

  /**
   * Corrects the records of a name that we own; no changes if they are right. Undefined if it is not known to
   * be ours.
   */
  planRepair(ttl: number): DnsUpdate | undefined {
    if (!this.hasOwnerRecord && !this.#lostOwnerRecord) return undefined;
    if (this.#foreignOwnerRecord) throw this.nameTakenFault();
    // All TXT records at a name share one TTL, so ours follows any that a user has set.
    const userTxtRecord = this.#txtRecords.find((record) => !isOwnerRecord(record));
    const changes = [
      ...diffRecords(this.#installationOwnerRecords, [this.#ownerRecord(userTxtRecord?.ttl ?? ttl)]),
      ...diffRecords(this.#addressRecords, this.#desiredRecords(ttl)),
    ];
    return { prerequisites: this.#prerequisites(), changes };
  }

  /** Removes an owned name. Addresses stay if another installation claims them too. */
  planRemove(): DnsUpdate {
    const records = [...this.#workerOwnerRecords, ...(this.#foreignOwnerRecord ? [] : this.#addressRecords)];
    return { prerequisites: this.#prerequisites(), changes: records.map(toDeletion) };
  }

  nameTakenFault(): Error {
    if (!this.#foreignOwnerRecord) return nameTaken(this.#entry.fqdn, 'is in use and has no owner record');
    const owner = ownerOf(this.#foreignOwnerRecord);
    const holder = owner ? `the drover installation ${JSON.stringify(owner.installation)}` : 'a newer drover';
    return nameTaken(this.#entry.fqdn, `belongs to ${holder}`);
  }

  get #installationOwnerRecords(): ResourceRecord[] {
    return this.#txtRecords.filter((record) => ownerOf(record)?.installation === this.#installation);
  }

  get #workerOwnerRecords(): ResourceRecord[] {
    return this.#installationOwnerRecords.filter((record) => ownerOf(record)?.worker === this.#entry.id);
  }

  get #foreignOwnerRecord(): ResourceRecord | undefined {
    return this.#txtRecords.find(
      (record) => isOwnerRecord(record) && !this.#installationOwnerRecords.includes(record),
    );
  }

  /** Matching addresses alone prove nothing: a user may have given something else the same name and address. */
  get #lostOwnerRecord(): boolean {
    const { published } = this.#entry;
    return (
      published &&
      this.#txtRecords.length === 0 &&
      this.#addressRecords.length > 0 &&
      hasSameData(this.#addressRecords, this.#desiredRecords(0))
    );
  }

  #prerequisites(): ResourceRecord[] {
    const { fqdn } = this.#entry;
    const txtRecords = requireUnchanged(fqdn, TYPE.TXT, this.#txtRecords);
    if (this.hasOwnerRecord) return txtRecords;
    const addressRecords = (type: number): ResourceRecord[] =>
      this.#addressRecords.filter((record) => record.type === type);
    return [
      ...txtRecords,
      ...[TYPE.A, TYPE.AAAA].flatMap((type) => requireUnchanged(fqdn, type, addressRecords(type))),
    ];
  }

  #ownerRecord(ttl: number): ResourceRecord {
    return ownerRecord(this.#entry.fqdn, { installation: this.#installation, worker: this.#entry.id }, ttl);
  }

  #desiredRecords(ttl: number): ResourceRecord[] {
    return this.#entry.addresses.map((address) => addressRecord(this.#entry.fqdn, address, ttl));
  }
}
