// The rules of the Dns port, for every provider and fake.
import type { Test } from 'tap';
import type { Dns } from '../../../src/model/ports/dns.ts';

export type RecordType = 'A' | 'AAAA' | 'TXT' | 'CNAME' | 'PTR';

/** For PTR, `name` is the address. Names have no trailing dot, and texts no quotes. */
export interface DnsHarness {
  zone: string;
  /** A new provider on the same records. It keeps PTR records for 192.0.2.0/24 and 2001:db8::/64 only. */
  provider(installation: string): Dns;
  /** Adds a record by hand. */
  addRecord(name: string, type: RecordType, value: string): Promise<void>;
  /** Removes every record of a type by hand. */
  deleteRecords(name: string, type: RecordType): Promise<void>;
  /** The values at the name itself, sorted. */
  lookUp(name: string, type: RecordType): Promise<string[]>;
  /** A number that grows with every write. */
  writes(): Promise<number>;
}

const NOTHING = { A: [], AAAA: [], TXT: [], PTR: [] };
const SETTLED = { changed: false, warnings: [] };
const CHANGED = { changed: true, warnings: [] };
const TAKEN = { name: 'Fault', reason: 'NameTaken' };

/** Each rule has its own names and addresses (from .100 and ::100 on), so the factory may reuse one harness. */
export async function dnsContract(t: Test, factory: () => DnsHarness | Promise<DnsHarness>) {
  let count = 100;
  const worker = (harness: DnsHarness) => {
    const n = count++;
    const [v4, v6] = [`192.0.2.${n}`, `2001:db8::${n}`];
    const fqdn = `rule-${n}.${harness.zone}`;
    const entry = { id: `id-${n}`, fqdn, addresses: [v4, v6], published: false };
    const records = async () => ({
      A: await harness.lookUp(fqdn, 'A'),
      AAAA: await harness.lookUp(fqdn, 'AAAA'),
      TXT: await harness.lookUp(fqdn, 'TXT'),
      PTR: [...(await harness.lookUp(v4, 'PTR')), ...(await harness.lookUp(v6, 'PTR'))],
    });
    return { v4, v6, fqdn, entry, running: { ...entry, published: true }, records };
  };
  type RuleContext = ReturnType<typeof worker> & { harness: DnsHarness; dns: Dns };
  const rule = (name: string, body: (t: Test, context: RuleContext) => Promise<void>) =>
    t.test(name, async (t) => {
      const harness = await factory();
      await body(t, { harness, dns: harness.provider('home'), ...worker(harness) });
    });

  await rule('publish adds all records, and withdraw removes them', async (t, s) => {
    t.strictSame(await s.dns.publish(s.entry), CHANGED);
    const { TXT, ...rest } = await s.records();
    t.strictSame(rest, { A: [s.v4], AAAA: [s.v6], PTR: [s.fqdn, s.fqdn] });
    t.equal(TXT.length, 1);
    await s.harness.provider('home').withdraw(s.entry);
    t.strictSame(await s.records(), NOTHING);
  });

  await rule('nothing is written once settled, even after a restart', async (t, s) => {
    const start = await s.harness.writes();
    await s.dns.publish(s.entry);
    const before = await s.harness.writes();
    t.ok(before > start);
    await s.dns.check();
    t.strictSame(await s.dns.publish(s.running), SETTLED);
    t.strictSame(await s.harness.provider('home').publish(s.entry), SETTLED);
    t.equal(await s.harness.writes(), before);
    await s.dns.withdraw(s.running);
    const after = await s.harness.writes();
    await s.dns.withdraw(s.running);
    t.equal(await s.harness.writes(), after);
  });

  for (const [type, value] of [
    ['A', '192.0.2.9'],
    ['TXT', 'reserved'],
    ['CNAME', 'nas.example.test'],
  ] as const) {
    await rule(`a name with a foreign ${type} record is never changed`, async (t, s) => {
      await s.harness.addRecord(s.fqdn, type, value);
      const before = await s.records();
      for (const entry of [s.entry, s.running].flatMap((each) => [each, { ...each, addresses: [] }])) {
        await t.rejects(s.dns.publish(entry), TAKEN);
        await s.dns.withdraw(entry);
      }
      t.strictSame(await s.records(), before);
      t.strictSame(await s.harness.lookUp(s.fqdn, type), [value]);
    });
  }

  await rule("a user's name is not adopted for having a new worker's addresses", async (t, s) => {
    await s.harness.addRecord(s.fqdn, 'A', s.v4);
    await s.harness.addRecord(s.fqdn, 'AAAA', s.v6);
    await s.harness.addRecord(s.v4, 'PTR', s.fqdn);
    await t.rejects(s.dns.publish(s.entry), TAKEN);
    await s.dns.withdraw(s.entry);
    t.strictSame(await s.records(), { A: [s.v4], AAAA: [s.v6], TXT: [], PTR: [s.fqdn] });
  });

  await rule("another installation's name is never changed", async (t, s) => {
    await s.harness.provider('office').publish(s.entry);
    const before = await s.records();
    await t.rejects(s.dns.publish(s.running), TAKEN);
    await s.dns.withdraw(s.running);
    t.strictSame(await s.records(), before);
  });

  await rule('a name left by an earlier worker is taken over, and its PTR records go', async (t, s) => {
    const earlier = { ...worker(s.harness).running, fqdn: s.fqdn };
    await s.dns.publish(earlier);
    t.strictSame(await s.dns.publish(s.entry), CHANGED);
    for (const address of earlier.addresses) t.strictSame(await s.harness.lookUp(address, 'PTR'), []);
    t.strictSame(await s.harness.lookUp(s.fqdn, 'A'), [s.v4]);
    await s.dns.withdraw(s.entry);
    t.strictSame(await s.records(), NOTHING);
  });

  await rule("a late withdrawal leaves the successor's records alone", async (t, s) => {
    await s.dns.publish(s.entry);
    await s.dns.publish({ ...s.entry, id: 'successor' });
    const before = await s.records();
    await s.dns.withdraw(s.running);
    t.strictSame(await s.records(), before);
    t.strictSame(before.PTR, [s.fqdn, s.fqdn]);
  });

  await rule("an earlier worker's PTR record gives way when its address is used again", async (t, s) => {
    const earlier = { ...worker(s.harness).running, addresses: s.entry.addresses };
    await s.dns.publish(earlier);
    t.strictSame(await s.dns.publish(s.entry), CHANGED);
    await s.dns.withdraw(earlier);
    t.strictSame((await s.records()).PTR, [s.fqdn, s.fqdn]);
  });

  await rule(
    'a name is claimed with no address, and follows a lease that comes, changes and goes',
    async (t, s) => {
      const other = worker(s.harness).v4;
      const found = async () => [
        await s.harness.lookUp(s.fqdn, 'A'),
        await s.harness.lookUp(s.v4, 'PTR'),
        await s.harness.lookUp(other, 'PTR'),
      ];
      t.strictSame(await s.dns.publish({ ...s.entry, addresses: [] }), CHANGED);
      await t.rejects(s.harness.provider('office').publish(s.entry), TAKEN);
      for (const [addresses, expected] of [
        [[s.v4], [[s.v4], [s.fqdn], []]],
        [[other], [[other], [], [s.fqdn]]],
        [[], [[], [], []]],
      ] as const) {
        t.strictSame(await s.harness.provider('home').publish({ ...s.running, addresses }), CHANGED);
        t.strictSame(await found(), expected);
        t.strictSame(await s.dns.publish({ ...s.running, addresses }), SETTLED);
      }
      t.equal((await s.records()).TXT.length, 1, 'the name is still claimed');
    },
  );

  await rule('withdraw leaves nothing, whichever addresses were published last', async (t, s) => {
    const other = worker(s.harness).v4;
    for (const published of [[], [s.v4]]) {
      for (const addresses of [[], [s.v4], [other]]) {
        await s.dns.publish({ ...s.entry, addresses: published });
        await s.dns.withdraw({ ...s.running, addresses });
        t.strictSame(await s.records(), NOTHING, `[${published}], withdrawn as [${addresses}]`);
      }
    }
  });

  for (const order of ['before', 'after']) {
    await rule(`an address passes to another worker ${order} its holder has let it go`, async (t, s) => {
      const next = { ...worker(s.harness).running, addresses: [s.v4] };
      await s.dns.publish({ ...s.entry, addresses: [s.v4] });
      const steps = [next, { ...s.running, addresses: [] }];
      for (const entry of order === 'before' ? steps : steps.reverse())
        t.strictSame(await s.dns.publish(entry), CHANGED);
      t.match(await s.records(), { PTR: [next.fqdn] });
      t.strictSame(await s.harness.lookUp(s.fqdn, 'A'), []);
      await s.dns.withdraw(s.running);
      t.strictSame(await s.records(), { ...NOTHING, PTR: [next.fqdn] });
    });
  }

  await rule('records removed or changed by hand are put right', async (t, s) => {
    await s.dns.publish(s.entry);
    const right = await s.records();
    const eraseName = async () => {
      for (const type of ['A', 'AAAA', 'TXT'] as const) await s.harness.deleteRecords(s.fqdn, type);
    };
    for (const tamper of [
      () => s.harness.deleteRecords(s.fqdn, 'AAAA'),
      () => s.harness.addRecord(s.fqdn, 'A', '192.0.2.9'),
      () => s.harness.deleteRecords(s.v6, 'PTR'),
      () => s.harness.deleteRecords(s.fqdn, 'TXT'),
      eraseName,
    ]) {
      await tamper();
      t.strictSame(await s.harness.provider('home').publish(s.running), CHANGED);
      t.strictSame(await s.records(), right);
    }
  });

  await rule('a name with no owner record and other addresses has become foreign', async (t, s) => {
    await s.dns.publish(s.entry);
    await s.harness.deleteRecords(s.fqdn, 'TXT');
    await s.harness.addRecord(s.fqdn, 'A', '192.0.2.9');
    const before = await s.records();
    await t.rejects(s.dns.publish(s.running), TAKEN);
    await s.dns.withdraw(s.running);
    t.strictSame(await s.records(), before);
  });

  for (const types of [['TXT'], ['A', 'AAAA', 'TXT']] as const) {
    await rule(`withdraw leaves nothing after ${types.join(', ')} went by hand`, async (t, s) => {
      await s.dns.publish(s.entry);
      for (const type of types) await s.harness.deleteRecords(s.fqdn, type);
      await s.dns.withdraw(s.running);
      t.strictSame(await s.records(), NOTHING);
    });
  }

  await rule("a user's TXT record beside ours is left alone", async (t, s) => {
    await s.dns.publish(s.entry);
    await s.harness.addRecord(s.fqdn, 'TXT', 'rack 4');
    t.strictSame(await s.dns.publish(s.running), SETTLED);
    await s.harness.deleteRecords(s.fqdn, 'A');
    t.strictSame(await s.dns.publish(s.running), CHANGED);
    await s.dns.withdraw(s.running);
    t.strictSame(await s.records(), { ...NOTHING, TXT: ['rack 4'] });
  });

  await rule('a foreign PTR record is kept, with a warning', async (t, s) => {
    await s.harness.addRecord(s.v4, 'PTR', 'printer.example.test');
    const warnings = [{ reason: 'DnsPointerTaken', message: 'printer.example.test' }];
    t.match(await s.dns.publish(s.entry), { changed: true, warnings });
    const before = await s.harness.writes();
    t.match(await s.dns.publish(s.running), { changed: false, warnings });
    t.equal(await s.harness.writes(), before);
    t.strictSame((await s.records()).PTR, ['printer.example.test', s.fqdn]);
    await s.dns.withdraw(s.running);
    t.strictSame(await s.records(), { ...NOTHING, PTR: ['printer.example.test'] });
  });

  await rule('a missing reverse zone is a warning, and does not hold up withdrawal', async (t, s) => {
    const entry = { ...s.entry, addresses: ['203.0.113.7', s.v6] };
    const warnings = [{ reason: 'DnsNoReverseZone', message: '203.0.113.7' }];
    t.match(await s.dns.publish(entry), { changed: true, warnings });
    t.match(await s.records(), { A: ['203.0.113.7'], PTR: [s.fqdn] });
    await s.dns.withdraw({ ...entry, published: true });
    t.strictSame(await s.records(), NOTHING);
  });
}
