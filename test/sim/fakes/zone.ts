import { Fault } from '../../../src/common/fault.ts';
import type { Dns, DnsEntry } from '../../../src/model/ports/dns.ts';
import type { RecordType } from '../../support/contracts/dns.ts';

const OWNER = /^owner (\S+) (\S+)$/;
const typeOf = (address: string) => (address.includes(':') ? 'AAAA' : 'A');
const hasReverseZone = (address: string) => /^(192\.0\.2\.|2001:db8::)/.test(address);

/** A forward zone with its reverse zones. A PTR record stands at the address itself. */
export class FakeZone {
  /** Sorted values, by `name type`. */
  readonly records = new Map<string, string[]>();
  writes = 0;

  get(name: string, type: RecordType) {
    return this.records.get(`${name} ${type}`) ?? [];
  }

  set(name: string, type: RecordType, values: readonly string[]) {
    const sorted = [...values].sort();
    if (sorted.join() === this.get(name, type).join()) return;
    this.writes++;
    if (sorted.length > 0) this.records.set(`${name} ${type}`, sorted);
    else this.records.delete(`${name} ${type}`);
  }

  ownerOf(name: string) {
    const [, installation, id] = this.get(name, 'TXT').flatMap((text) => OWNER.exec(text) ?? []);
    return installation === undefined ? undefined : { installation, id };
  }

  /** Whether the entry's records are all there, and no others. */
  holds(installation: string, { id, fqdn, addresses }: Omit<DnsEntry, 'published'>) {
    const pointed = addresses.every((address) => this.get(address, 'PTR').join() === fqdn);
    const owned = this.get(fqdn, 'TXT').includes(`owner ${installation} ${id}`);
    return pointed && owned && this.#addressesOf(fqdn).join() === addresses.join();
  }

  #addressesOf(name: string) {
    return [...this.get(name, 'A'), ...this.get(name, 'AAAA')];
  }

  #setName(name: string, addresses: readonly string[], owner: string[]) {
    const texts = this.get(name, 'TXT').filter((text) => !OWNER.test(text));
    this.set(name, 'TXT', [...texts, ...owner]);
    for (const type of ['A', 'AAAA'] as const) {
      const values = addresses.filter((address) => typeOf(address) === type);
      this.set(name, type, values);
    }
  }

  #unpoint(addresses: readonly string[], name: string) {
    for (const address of addresses) {
      const others = this.get(address, 'PTR').filter((target) => target !== name);
      this.set(address, 'PTR', others);
    }
  }

  #lostItsOwner({ fqdn, addresses, published }: DnsEntry) {
    const same = this.#addressesOf(fqdn).sort().join() === [...addresses].sort().join();
    return published && same && addresses.length > 0 && this.get(fqdn, 'TXT').length === 0;
  }

  provider(installation: string): Dns {
    const isOurs = (name: string) => this.ownerOf(name)?.installation === installation;
    return {
      check: async () => {},
      publish: async (entry) => {
        const { id, fqdn, addresses } = entry;
        const before = this.writes;
        const used = (['A', 'AAAA', 'TXT', 'CNAME'] as const).some((type) => this.get(fqdn, type).length > 0);
        if (used && !isOurs(fqdn) && !this.#lostItsOwner(entry))
          throw new Fault('NameTaken', `${fqdn} is in use`);
        const former = this.#addressesOf(fqdn).filter((address) => !addresses.includes(address));
        this.#unpoint(former, fqdn);
        this.#setName(fqdn, addresses, [`owner ${installation} ${id}`]);
        const warnings = addresses.flatMap((address) => {
          if (!hasReverseZone(address)) return { reason: 'DnsNoReverseZone', message: address };
          const foreign = this.get(address, 'PTR').find((target) => !isOurs(target));
          if (foreign) return { reason: 'DnsPointerTaken', message: foreign };
          this.set(address, 'PTR', [fqdn]);
          return [];
        });
        return { changed: this.writes > before, warnings };
      },
      withdraw: async (entry) => {
        const { id, fqdn, addresses, published } = entry;
        const held = this.#addressesOf(fqdn);
        if ((isOurs(fqdn) && this.ownerOf(fqdn)?.id === id) || this.#lostItsOwner(entry)) {
          this.#unpoint([...addresses, ...held], fqdn);
          this.#setName(fqdn, [], []);
        } else if (published) {
          const orphans = addresses.filter((address) => !held.includes(address));
          this.#unpoint(orphans, fqdn);
        }
      },
    };
  }
}
