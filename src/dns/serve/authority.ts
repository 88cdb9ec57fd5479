import { ownerRecord } from '../owner-record.ts';
import { addressRecord, reverseName } from '../rfc2136/records.ts';
import { CLASS, encodeName, parentOf, RCODE, TYPE, uint } from '../rfc2136/wire-format.ts';
import type { ServedNames } from './names.ts';
import type { Question } from './query.ts';
import type { Answer } from './reply.ts';

/** A name's data, by type. */
type RecordsAt = ReadonlyMap<number, readonly Buffer[]>;

/** In seconds. It is short, since people try a new worker's name before it exists. */
const NEGATIVE_TTL = 5;
/** Serial, refresh, retry and expiry. No secondary can copy the zone, so nothing reads them. */
const SOA_NUMBERS = [1, 3600, 600, 86400];
/** The owner record at the apex has this as its worker. By it, `doctor` knows drover's answers. */
export const APEX_OWNER = 'zone';
const EMPTY: RecordsAt = new Map();

/** Answers questions from one set of names, and from nothing else. */
export class Authority {
  readonly #ttl: number;
  readonly #negativeTtl: number;
  readonly #soa: Buffer;
  readonly #apexes = new Set<string>();
  /** Every name that exists. Its data are encoded when they are first asked for. Null: they are not known. */
  readonly #names = new Map<string, RecordsAt | (() => RecordsAt) | null>();

  constructor(names: ServedNames) {
    const { installation, zone, ttl } = names;
    this.#ttl = ttl;
    this.#negativeTtl = names.complete ? Math.min(ttl, NEGATIVE_TTL) : 0;
    // The apex is its own name server, as in RFC 6303, so that no name is kept from the user.
    const server = encodeName(zone);
    const numbers = [...SOA_NUMBERS, this.#negativeTtl].map((each) => uint(each, 4));
    this.#soa = Buffer.concat([server, encodeName('nobody.invalid'), ...numbers]);
    const apex: RecordsAt = new Map([
      [TYPE.SOA, [this.#soa]],
      [TYPE.NS, [server]],
    ]);
    const owner = ownerRecord(zone, { installation, worker: APEX_OWNER }, ttl).data;
    for (const name of names.reverseZones) this.#addApex(name, () => apex);
    this.#addApex(zone, () => new Map([...apex, ...addressData([names.address]), [TYPE.TXT, [owner]]]));

    for (const [name, addresses] of [...names.shared, ...names.machines])
      this.#add(name, addresses && (() => addressData(addresses)));
    for (const [name, addresses] of names.machines) {
      const pointer = (): RecordsAt => new Map([[TYPE.PTR, [encodeName(name)]]]);
      for (const reverse of addresses.map(reverseName)) {
        if (names.reverseZones.some((each) => reverse.endsWith(`.${each}`))) this.#add(reverse, pointer);
        // Its neighbours are other people's, so the address is a zone by itself.
        else this.#addApex(reverse, () => new Map([...pointer(), ...apex]));
      }
    }
  }

  answer({ labels, type, class: recordClass }: Question): Answer {
    const name = labels.join('.');
    // The closest encloser of RFC 4592: the name itself, or the nearest one above it that exists.
    let encloser = name;
    while (encloser !== '' && !this.#names.has(encloser)) encloser = parentOf(encloser);
    if (encloser === '' || recordClass !== CLASS.IN || type === TYPE.AXFR || type === TYPE.IXFR)
      return { rcode: RCODE.REFUSED };
    if (isMetaType(type)) return { rcode: RCODE.NOTIMP };

    const records = this.#recordsAt(encloser === name ? name : `*.${encloser}`);
    if (records === null) return { rcode: RCODE.SERVFAIL };
    // One type is a whole answer to ANY (RFC 8482).
    const [found = type] = type === TYPE.ANY ? (records?.keys() ?? []) : [];
    const data = records?.get(found);
    if (data) return { rcode: RCODE.NOERROR, answer: { above: 0, type: found, ttl: this.#ttl, data } };

    let above = 0;
    for (let at = name; !this.#apexes.has(at); at = parentOf(at)) above++;
    return {
      rcode: records ? RCODE.NOERROR : RCODE.NXDOMAIN,
      authority: { above, type: TYPE.SOA, ttl: this.#negativeTtl, data: [this.#soa] },
    };
  }

  #recordsAt(name: string): RecordsAt | null | undefined {
    const entry = this.#names.get(name);
    if (typeof entry !== 'function') return entry;
    const records = entry();
    this.#names.set(name, records);
    return records;
  }

  #addApex(name: string, records: () => RecordsAt): void {
    this.#apexes.add(name);
    this.#names.set(name, records);
  }

  /** The names between it and its apex exist too, with no records. */
  #add(name: string, records: (() => RecordsAt) | null): void {
    this.#names.set(name, records);
    for (let above = parentOf(name); above !== '' && !this.#names.has(above); above = parentOf(above))
      this.#names.set(above, EMPTY);
  }
}

function addressData(addresses: readonly string[]): RecordsAt {
  const byType = new Map<number, Buffer[]>();
  for (const address of new Set(addresses)) {
    const { type, data } = addressRecord('', address, 0);
    byType.set(type, [...(byType.get(type) ?? []), data]);
  }
  return byType;
}

/** A type that no record has, such as TKEY or MAILB (RFC 6895). */
function isMetaType(type: number): boolean {
  return type === TYPE.OPT || (type >= 128 && type < TYPE.ANY);
}
