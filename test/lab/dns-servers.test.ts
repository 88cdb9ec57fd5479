import '../../lab/sandbox/enter.ts';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import {
  bridge,
  reverseZones,
  scratch,
  startBind,
  startKnot,
  startPowerDns,
  until,
  zone,
} from '../../lab/lab.ts';
import { DnsClient } from '../../src/dns/rfc2136/client.ts';
import { dnsContract } from '../support/contracts/dns.ts';
import { entryOf, isUpdate, labDnsHarness, provider, startRelay, target } from '../support/lab/dns.ts';

t.setTimeout(300_000);

const algorithms = ['md5', 'sha1', 'sha224', 'sha256', 'sha384', 'sha512'];
const keys = Object.fromEntries(algorithms.map((name) => [name, `hmac-${name}`]));
/** `block` is the label of a classless delegation. */
const zones = (block) => [
  zone,
  ...reverseZones,
  {
    name: 'wild.test',
    records: ['* A 192.0.2.60', '* TXT "any"', '*.bare A 192.0.2.61', '*.alias CNAME x.test.'],
  },
  { name: 'other.test', records: ['mail MX 10 nas', 'child NS ns.invalid.', 'x.deep A 192.0.2.9'] },
  { name: 'locked.test', keys: ['md5'] },
  { name: '0.0.10.in-addr.arpa', records: ['* PTR unused.other.test.', '9 PTR nas.other.test.'] },
  {
    name: '1.0.10.in-addr.arpa',
    records: [
      `5 CNAME 5.${block}`,
      `${block} NS ns.invalid.`,
      '6 CNAME 6.elsewhere.test.',
      '7 CNAME 8',
      '8 CNAME 7',
    ],
  },
  `${block}.1.0.10.in-addr.arpa`,
  { name: '2.0.10.in-addr.arpa', keys: ['md5'], records: [`6 3600 PTR static.${zone}.`] },
];
const [bind, knot, powerDns] = await Promise.all([
  startBind({ keys, zones: zones('0/26') }),
  startKnot({ keys, zones: zones('0-63') }),
  startPowerDns({ keys, zones: zones('0-63') }),
]);
const CHANGED = { changed: true, warnings: [] };
const SETTLED = { changed: false, warnings: [] };

for (const [name, lab] of Object.entries({ BIND: bind, Knot: knot, PowerDNS: powerDns })) {
  const server = target(lab);
  const dns = provider(server);

  await t.test(`${name} keeps the contract`, { timeout: 120_000 }, async (t) => {
    const world = await labDnsHarness(lab, 'udp');
    await dnsContract(t, () => world);
  });

  await t.test(`${name}: drover's wildcards answer for unused names, and take none of them`, async (t) => {
    const below = `stars.${zone}`;
    const shared = (label, ...addresses) => ({
      ...entryOf(`${label}.${below}`, ...addresses),
      id: 'shared',
      shared: true,
    });
    const entries = [
      shared('*', '192.0.2.70'),
      shared('*.apps', '192.0.2.70'),
      shared('ingress', '192.0.2.70'),
      entryOf(`general-1.${below}`, '192.0.2.70'),
      entryOf(`general-2.${below}`),
    ];
    for (const entry of entries) t.strictSame(await dns.publish(entry), CHANGED, entry.fqdn);
    for (const entry of entries) t.strictSame(await dns.publish(entry), SETTLED, entry.fqdn);
    t.strictSame(await dns.publish(shared('*.apps', '192.0.2.71')), CHANGED);
    t.strictSame(await lab.dig(`a.b.apps.${below}`, 'A'), ['192.0.2.71']);
    t.strictSame(await lab.dig(`unused.${below}`, 'A'), ['192.0.2.70']);
    t.strictSame(await lab.dig(`general-2.${below}`, 'A'), [], 'a worker with no address hides the wildcard');

    const office = provider(server, { installation: 'office' });
    await t.rejects(office.publish(entries[0]), { reason: 'NameTaken' });
    const theirs = entryOf(`office-1.${below}`, '192.0.2.72');
    t.strictSame(await office.publish(theirs), CHANGED);
    await office.withdraw(theirs);

    await lab.update(`add 72.2.0.192.in-addr.arpa 60 PTR wiki.${below}`);
    const late = entryOf(`general-3.${below}`, '192.0.2.72');
    t.match(
      await dns.publish(late),
      { warnings: [{ reason: 'DnsPointerTaken' }] },
      "a user's PTR record stays",
    );

    for (const entry of [late, ...entries.slice(1), ...entries.slice(1)]) await dns.withdraw(entry);
    t.strictSame(await lab.dig(`a.apps.${below}`, 'A', '-x', '192.0.2.70'), ['192.0.2.70']);
    await dns.withdraw(entries[0]);
    t.strictSame(await lab.dig(`a.apps.${below}`, 'A', `general-1.${below}`, 'TXT'), []);
  });

  await t.test(`${name} takes each algorithm over both transports`, async (t) => {
    for (const algorithm of algorithms) {
      for (const transport of ['udp', 'tcp'] as const) {
        const dns = provider(target(lab, { transport }, algorithm));
        const entry = entryOf(`${algorithm}.${zone}`, '192.0.2.20');
        const found = () => lab.dig(entry.fqdn, 'A', '-x', '192.0.2.20');
        await dns.publish(entry);
        t.strictSame(await found(), ['192.0.2.20', `${entry.fqdn}.`], `${algorithm} over ${transport}`);
        await dns.withdraw(entry);
        t.strictSame(await found(), []);
      }
    }
  });

  await t.test(
    `${name}: the owner record has its stored format, and a later format is foreign`,
    async (t) => {
      await dns.publish(entryOf(`format.${zone}`, '192.0.2.21'));
      const text = 'heritage=drover,version=1,installation=home,worker=id-format';
      t.strictSame(await lab.dig(`format.${zone}`, 'TXT'), [`"${text}"`]);
      await lab.update(`add later.${zone} 60 TXT "${text.replace('=1', '=2')}"`);
      const entry = { ...entryOf(`later.${zone}`, '192.0.2.22'), id: 'id-format' };
      await t.rejects(dns.publish(entry), { reason: 'NameTaken', message: /a newer drover/ });
    },
  );

  await t.test(`${name}: a new TTL reaches existing records, then settles`, async (t) => {
    const entry = entryOf(`ttl.${zone}`, '192.0.2.23');
    await dns.publish(entry);
    const longer = provider(server, { ttl: 300 });
    t.strictSame(await longer.publish(entry), CHANGED);
    t.strictSame(await longer.publish(entry), SETTLED);
    const question = [entry.fqdn, 'A', entry.fqdn, 'TXT', '-x', '192.0.2.23'];
    const lines = await lab.dig('+noshort', '+noall', '+answer', ...question);
    t.strictSame(
      lines.map((line) => line.split(/\s+/)[1]),
      ['300', '300', '300'],
    );
  });

  await t.test(`${name}: binary text and other records beside ours survive`, async (t) => {
    const entry = entryOf(`beside.${zone}`, '192.0.2.24');
    await dns.publish(entry);
    await lab.update(`add ${entry.fqdn} 900 TXT "\\255\\000" "b"`, `add ${entry.fqdn} 60 MX 1 nas.test.`);
    t.strictSame(await dns.publish(entry), SETTLED);
    await dns.withdraw(entry);
    const left = await lab.dig(...['A', 'TXT', 'MX'].flatMap((type) => [entry.fqdn, type]));
    t.strictSame(left, ['"\\255\\000" "b"', '1 nas.test.']);
  });

  await t.test(`${name}: a record of any type, a delegation or an apex takes a name`, async (t) => {
    for (const fqdn of ['mail.other.test', 'child.other.test', 'other.test']) {
      await t.rejects(dns.publish(entryOf(fqdn, '192.0.2.25')), { reason: 'NameTaken' }, fqdn);
    }
    t.strictSame(await lab.dig('-x', '192.0.2.25'), []);
  });

  await t.test(
    `${name}: wildcards and deeper names do not take a name, in any zone or below its apex`,
    async (t) => {
      for (const fqdn of [
        'w.wild.test',
        'w.bare.wild.test',
        'w.alias.wild.test',
        'deep.other.test',
        `w.a.b.${zone}`,
      ]) {
        const dns = provider(server, { zone: fqdn.replace(/^\w+\./, '') });
        await dns.check();
        const before = await lab.dig(fqdn, 'A', fqdn, 'TXT');
        // The address is also one wildcard's, so that its answer looks like a name that lost its owner record.
        const entry = { ...entryOf(fqdn, '192.0.2.61'), published: true };
        t.strictSame(await provider(server).publish(entry), CHANGED, fqdn);
        t.strictSame(await dns.publish(entry), SETTLED);
        t.match(await lab.dig(fqdn, 'A', fqdn, 'TXT'), [/heritage=drover/, '192.0.2.61']);
        await dns.withdraw(entry);
        await dns.withdraw(entry);
        t.strictSame(await lab.dig(fqdn, 'A', fqdn, 'TXT', '-x', '192.0.2.61'), before);
      }
    },
  );

  await t.test(`${name}: a wildcard PTR gives way, a real one beside it does not`, async (t) => {
    const { warnings } = await dns.publish(entryOf(`wild-ptr.${zone}`, '10.0.0.5', '10.0.0.9'));
    t.match(warnings, { length: 1, 0: { reason: 'DnsPointerTaken', message: '10.0.0.9' } });
    t.strictSame(await lab.dig('-x', '10.0.0.5', '-x', '10.0.0.9'), ['nas.other.test.', `wild-ptr.${zone}.`]);
  });

  await t.test(`${name}: RFC 2317 aliases are followed and kept`, async (t) => {
    const entry = entryOf(`classless.${zone}`, '10.0.1.5', '10.0.1.6', '10.0.1.7');
    const { warnings } = await dns.publish(entry);
    t.strictSame(
      warnings.map(({ reason }) => reason),
      ['DnsNoReverseZone', 'DnsAliasLoop'],
    );
    const alias = `5.${lab === bind ? '0/26' : '0-63'}.1.0.10.in-addr.arpa.`;
    t.strictSame(await lab.dig(alias, 'PTR'), [`${entry.fqdn}.`]);
    await dns.withdraw(entry);
    t.strictSame(await lab.dig('-x', '10.0.1.5', alias, 'PTR'), [alias]);
  });

  await t.test(
    `${name}: a reverse zone closed to the key warns, and does not hold up withdrawal`,
    async (t) => {
      const entry = entryOf(`static.${zone}`, '10.0.2.5', '10.0.2.6');
      const reason = lab === knot ? 'DnsUnknownKey' : 'DnsUpdateRefused';
      t.match(await dns.publish(entry), { warnings: [{ reason }, { reason }] });
      await dns.withdraw({ ...entry, published: true });
      t.strictSame(await lab.dig(entry.fqdn, 'A', '-x', '10.0.2.6'), [`${entry.fqdn}.`]);
    },
  );

  await t.test(`${name}: each mistake has its own reason and message, promptly`, async (t) => {
    const withKey = (changes) => provider({ ...server, key: { ...server.key, ...changes } });
    const start = performance.now();
    const [wrongSecret, wrongName, wrongAlgorithm] =
      lab === powerDns
        ? [
            ['DnsKeyRejected', /NOTAUTH, unsigned, to the key "drover".*secret/],
            ['DnsKeyRejected', /NOTAUTH, unsigned, to the key "nobody".*name/],
            ['DnsKeyRejected', /"drover" \(hmac-sha1\)/],
          ]
        : [
            ['DnsWrongSecret', /another secret for the key "drover"/],
            ['DnsUnknownKey', /does not know the key "nobody"/],
            ['DnsUnknownKey', /"drover" \(hmac-sha1\)/],
          ];
    for (const [dns, reason, message] of [
      [withKey({ secret: randomBytes(32) }), ...wrongSecret],
      [withKey({ name: 'nobody' }), ...wrongName],
      [withKey({ algorithm: 'hmac-sha1' }), ...wrongAlgorithm],
      [provider(server, { zone: 'typo.test' }), 'DnsZoneNotServed', /no zone that holds typo\.test/],
      [provider(server, { zone: 'child.other.test' }), 'DnsZoneNotServed', /child\.other\.test/],
    ]) {
      await t.rejects(dns.check(), { reason, message });
    }
    t.ok(performance.now() - start < 4000);
    const typo = entryOf('w.typo.test', '192.0.2.26');
    await t.rejects(dns.publish(typo), { reason: 'DnsZoneNotServed' });
    await t.resolves(dns.withdraw(typo), 'a name that was never published needs no zone');
    await t.rejects(dns.withdraw({ ...typo, published: true }), { reason: 'DnsZoneNotServed' });
    await t.rejects(
      dns.publish(entryOf('w.locked.test', '192.0.2.26')),
      lab !== knot
        ? { reason: 'DnsUpdateRefused', message: /"drover" change w\.locked\.test in the zone locked\.test/ }
        : { reason: 'DnsUnknownKey', message: /zone's acl/ },
    );
  });

  await t.test(`${name}: clock skew is named, in seconds if the server tells its time`, async (t) => {
    const { now } = Date;
    t.teardown(() => Object.assign(Date, { now }));
    Date.now = () => now() - 1005_000;
    if (lab === powerDns) return t.rejects(dns.check(), { reason: 'DnsKeyRejected', message: /clocks/ });
    await t.rejects(dns.check(), { reason: 'DnsClockSkew', message: /is 100\d seconds ahead of/ });
    Date.now = () => now() + 1005_000;
    await t.rejects(dns.check(), { reason: 'DnsClockSkew', message: /is 100\d seconds behind/ });
  });
}

await t.test("PowerDNS's unsigned refusal of an update is about the key, not the zone", async (t) => {
  const server = target(powerDns);
  const client = new DnsClient(server);
  await client.zoneOf(`rekeyed.${zone}`);
  server.key.secret = randomBytes(32);
  await t.rejects(client.update(`rekeyed.${zone}`, { prerequisites: [], changes: [] }), {
    reason: 'DnsKeyRejected',
    message: /REFUSED, unsigned, to the key "drover"/,
  });
});

await t.test('an unsigned refusal names its code and the key, whatever its cause', async (t) => {
  await t.rejects(provider(target(knot), { zone: 'typo.test' }).check(), {
    message: /REFUSED.*key "drover"/,
  });
  const relay = await startRelay(powerDns);
  relay.tcp = null;
  relay.server.key.secret = randomBytes(32);
  await t.rejects(provider(relay.server).check(), {
    reason: 'DnsReplyUnverified',
    message: /NOTAUTH, unsigned, to the key "drover".*TCP/,
  });
});

await t.test('the server may be a name or an IPv6 address', async (t) => {
  const relay = await startRelay(bind);
  await t.resolves(provider({ ...relay.server, host: 'localhost' }).check());
  for (const transport of ['udp', 'tcp'] as const) {
    await t.resolves(provider(target(bind, { host: bridge.ipv6.address, transport })).check());
  }
});

await t.test('PTR records may go to another server, or nowhere', async (t) => {
  const split = provider(target(bind), { reverse: target(knot) });
  await split.check();
  await split.publish(entryOf(`split.${zone}`, '192.0.2.30'));
  t.strictSame(await knot.dig('-x', '192.0.2.30'), [`split.${zone}.`]);
  const none = provider(target(bind), { reverse: null });
  t.strictSame(await none.publish(entryOf(`none.${zone}`, '192.0.2.31')), CHANGED);
  t.strictSame(await bind.dig('-x', '192.0.2.30', '-x', '192.0.2.31'), []);
});

await t.test(
  "BIND's built-in empty zone is no reverse zone; a real one is noticed when it comes",
  async (t) => {
    const policy = 'update-policy { grant drover zonesub A AAAA TXT PTR; };';
    const lab = await startBind({ port: 5301, zones: [{ name: zone, policy }] });
    const dir = scratch('bind-5301');
    const reconfigure = async (edit) => {
      await lab.stop();
      writeFileSync(join(dir, 'named.conf'), edit(readFileSync(join(dir, 'named.conf'), 'utf8')));
      await lab.start();
    };
    await reconfigure((text) => text.replace('recursion no;', '$& empty-zones-enable yes;'));
    t.match(await lab.dig('168.192.in-addr.arpa', 'SOA'), [/ \. 0 /]);
    const relay = await startRelay(lab);
    const dns = provider(relay.server);
    const entry = entryOf(`late.${zone}`, '192.168.5.5');
    t.match(await dns.publish(entry), { warnings: [{ reason: 'DnsNoReverseZone' }] });
    t.equal(relay.requests.filter(({ bytes }) => isUpdate(bytes)).length, 1, 'only the name is sent');

    const addZone = (rule) => `zone "5.168.192.in-addr.arpa" { type primary; file "late.zone"; ${rule} };`;
    writeFileSync(
      join(dir, 'late.zone'),
      '$TTL 60\n@ SOA ns.invalid. a.invalid. 1 60 60 600 60\n@ NS ns.invalid.\n',
    );
    await reconfigure((text) => text + addZone(policy));
    await until('the zone', async () => (await lab.dig('5.168.192.in-addr.arpa', 'SOA')).length > 0);
    t.strictSame(await dns.publish(entry), CHANGED);
    t.strictSame(await lab.dig('-x', '192.168.5.5'), [`${entry.fqdn}.`]);

    await reconfigure((text) =>
      text.replace(addZone(policy), addZone('update-policy { grant drover zonesub A; };')),
    );
    await until('the zone', async () => (await lab.dig('5.168.192.in-addr.arpa', 'SOA')).length > 0);
    await t.rejects(dns.withdraw(entry), { reason: 'DnsUpdateRefused' }, 'a PTR of ours is never abandoned');
  },
);
