import { Packet } from 'dns2';
import t from 'tap';
import { decode, RCODE } from '../../src/dns/rfc2136/wire-format.ts';
import { Authority } from '../../src/dns/serve/authority.ts';
import { forwardingInstructions, forwardingOf } from '../../src/dns/serve/forwarding.ts';
import { ownReverseZones, servedNames } from '../../src/dns/serve/names.ts';
import { MAX_CLIENTS, QUERIES_PER_SECOND, RateLimit } from '../../src/dns/serve/rate-limit.ts';
import { replyTo } from '../../src/dns/serve/reply.ts';
import { generateKeys } from '../../src/members/keys.ts';
import { adminKubeconfig } from '../../src/members/kubeconfigs.ts';
import { capabilitiesFor } from '../../src/setup/install/sandbox-needs.ts';
import { damagedPackets, queryFor, recordsOf, servedConfig, ZONE } from '../support/served-zone.ts';

const WORKERS = {
  'general-1': ['192.0.2.100', '2001:db8::100'],
  'general-2': ['10.77.1.10'],
  'general-3': [],
};
const withNames = (...dnsNames) => ({ pools: { general: { image: 'os', networks: ['lan'], dnsNames } } });

function serverOf({ config = servedConfig(), records = recordsOf(WORKERS), complete = true } = {}) {
  const authority = new Authority(servedNames(config, records, complete));
  const send = (bytes, via: 'udp' | 'tcp' = 'udp') =>
    replyTo(bytes, via, (question) => authority.answer(question));
  /** dns2 reads the reply, once `decode` has shown that it is exactly one message. */
  const ask = (name, type?, options?, via?) => {
    const reply = send(queryFor(name, type, options), via);
    decode(reply);
    return Packet.parse(reply);
  };
  const brief = (name, type?, options?) => {
    const { header, answers, authorities } = ask(name, type, options);
    const code = Object.keys(RCODE).find((key) => RCODE[key] === header.rcode);
    const values = answers.map((each) => each.address ?? each.domain ?? each.ns ?? each.primary ?? each.data);
    return [code, ...values.sort(), ...authorities.map((each) => `SOA ${each.name}`)].join(' ');
  };
  return { send, ask, brief };
}
const { send, ask, brief } = serverOf();
const [NODATA, NXDOMAIN] = [`NOERROR SOA ${ZONE}`, `NXDOMAIN SOA ${ZONE}`];
const POOL = 'NOERROR 10.77.1.10 192.0.2.100';

t.test('a missing name is told from a missing type', async (t) => {
  for (const [label, type, expected] of [
    ['general-1', 'A', 'NOERROR 192.0.2.100'],
    ['general-1', 'AAAA', 'NOERROR 2001:db8::100'],
    ['general-1', 'ANY', 'NOERROR 192.0.2.100'],
    ['general-1', 65, NODATA],
    ['general-1', 'SOA', NODATA],
    ['general-2', 'AAAA', NODATA],
    ['general-3', 'A', NODATA],
    ['general-3', 'ANY', NODATA],
    ['general-4', 'A', NXDOMAIN],
    ['x.general-1', 'A', NXDOMAIN],
    ['ingress', 'A', POOL],
    ['batch', 'A', NODATA],
  ])
    t.equal(brief(`${label}.${ZONE}`, type), expected, `${label} ${type}`);
  t.equal(brief(ZONE, 'SOA'), `NOERROR ${ZONE}`);
  t.equal(brief(ZONE, 'NS'), `NOERROR ${ZONE}`);
  t.equal(brief(ZONE, 'A'), 'NOERROR 192.0.2.2');
  t.equal(brief(ZONE, 'MX'), NODATA);
  t.match(ask(`general-1.${ZONE}`), {
    header: { id: 0x1234, qr: 1, aa: 1, rd: 1, ra: 0 },
    answers: [{ ttl: 60 }],
  });
  t.match(ask(`nas.${ZONE}`), { header: { aa: 1 }, authorities: [{ ttl: 5, minimum: 5 }] });
});

t.test('wildcards follow RFC 4592', async (t) => {
  for (const [label, expected] of [
    ['wiki.apps', POOL],
    ['a.b.apps', POOL],
    ['*.apps', POOL],
    ['apps', NODATA],
    ['deep.apps', NODATA],
    ['y.deep.apps', NXDOMAIN],
    ['a.*.apps', NXDOMAIN],
    ['*', NXDOMAIN],
  ])
    t.equal(brief(`${label}.${ZONE}`), expected, label);
  t.equal(brief(`wiki.apps.${ZONE}`, 'MX'), NODATA);
  const all = serverOf({ config: servedConfig(withNames('*')) });
  t.equal(all.brief(`a.b.${ZONE}`), POOL);
  t.equal(all.brief(`general-3.${ZONE}`), NODATA, 'a worker with no lease is not sent to the others');
  t.equal(all.brief(`x.general-1.${ZONE}`), NXDOMAIN);
  t.equal(all.brief(ZONE), 'NOERROR 192.0.2.2');
});

t.test('it denies a reverse name only on its own network', async (t) => {
  const own = '1.77.10.in-addr.arpa';
  for (const [name, expected, type = 'PTR'] of [
    ['100.2.0.192.in-addr.arpa', `NOERROR general-1.${ZONE}`],
    [`0.0.1${'.0'.repeat(21)}.8.b.d.0.1.0.0.2.ip6.arpa`, `NOERROR general-1.${ZONE}`],
    ['100.2.0.192.in-addr.arpa', 'NOERROR SOA 100.2.0.192.in-addr.arpa', 'TXT'],
    ['101.2.0.192.in-addr.arpa', 'REFUSED'],
    ['2.0.192.in-addr.arpa', 'REFUSED', 'SOA'],
    [`10.${own}`, `NOERROR general-2.${ZONE}`],
    [`11.${own}`, `NXDOMAIN SOA ${own}`],
    [own, `NOERROR ${ZONE}`, 'NS'],
    ['10.2.77.10.in-addr.arpa', 'REFUSED'],
  ])
    t.equal(brief(name, type), expected, name);
  const zonesOf = (address, prefix) =>
    ownReverseZones({
      networks: new Map([['n', { nat: true, ipv4: { subnet: { address, prefix } } }]]),
    } as never);
  t.same(zonesOf('10.77.0.0', 16), ['77.10.in-addr.arpa']);
  t.same(zonesOf('10.77.0.128', 25), [], 'the other half of that zone is not its own');
  t.same(zonesOf('fd00:1::', 31), ['0.0.0.0.0.0.d.f.ip6.arpa', '1.0.0.0.0.0.d.f.ip6.arpa']);
});

t.test('what is not known yet is not denied for long', async (t) => {
  const records = recordsOf({ 'general-1': ['192.0.2.100'] });
  records.pools.clear();
  records.workers.get('general-1').spec = null;
  const early = serverOf({ records, complete: false });
  t.match(early.ask(`general-1.${ZONE}`), { header: { rcode: 3 }, authorities: [{ ttl: 0, minimum: 0 }] });
  for (const name of ['ingress', 'wiki.apps']) t.equal(early.brief(`${name}.${ZONE}`), 'SERVFAIL');
});

t.test('members and the endpoint have names, which no kubeconfig uses', async (t) => {
  const controlPlane = { address: '192.0.2.10', dnsName: 'api', image: 'os', networks: ['lan'] };
  const config = servedConfig({ cluster: { join: 'kubeadm', version: 'v1.34.3' }, controlPlane });
  const records = recordsOf({ 'control-plane-1': ['192.0.2.101'] });
  [records.members, records.workers] = [records.workers as never, new Map()];
  const { brief } = serverOf({ config, records });
  t.equal(brief(`api.${ZONE}`), 'NOERROR 192.0.2.10');
  t.equal(brief('101.2.0.192.in-addr.arpa', 'PTR'), `NOERROR control-plane-1.${ZONE}`);
  const identity = { address: '192.0.2.10', keys: await generateKeys() } as never;
  const { kubeconfig } = await adminKubeconfig('home', config.controlPlane, identity, Date.now() + 60_000);
  t.match(kubeconfig, 'https://192.0.2.10:6443');
});

t.test('anything else is refused', async (t) => {
  for (const name of ['', 'home.arpa', `x${ZONE}`, `${ZONE}.test`, 'example.test'])
    t.match(ask(name), { header: { rcode: RCODE.REFUSED, aa: 0, ra: 0, ancount: 0, nscount: 0 } }, name);
  const dotted = queryFor('general-1_k8s.home.arpa');
  dotted[dotted.indexOf('_')] = 46;
  t.equal(decode(send(dotted)).rcode, RCODE.REFUSED, 'a dot within a label does not end it');
  for (const type of ['AXFR', 251]) t.equal(ask(ZONE, type, {}, 'tcp').header.rcode, RCODE.REFUSED);
  t.equal(brief(ZONE, 'TXT', { class: 3 }), 'REFUSED');
  t.equal(brief(ZONE, 'MAILB'), 'NOTIMP');
  for (const opcode of [1, 2, 4, 5])
    t.match(ask(ZONE, 'SOA', { header: { opcode } }).header, { opcode, rcode: RCODE.NOTIMP, ancount: 0 });
  t.equal(send(queryFor(ZONE, 'A', { header: { qr: 1 } })), undefined, 'a response gets no reply');
});

t.test('a malformed query gets FORMERR', async (t) => {
  const query = queryFor(ZONE, 'A', { edns: {} });
  const counted = (bytes, at, count) => Buffer.from(bytes).fill(count, at + 1, at + 2);
  const named = (...name) => Buffer.concat([queryFor('').subarray(0, 12), ...name, Buffer.of(0, 1, 0, 1)]);
  const label = (length) => Buffer.concat([Buffer.of(length), Buffer.alloc(length, 'a')]);
  const long = (last) => named(label(63), label(63), label(63), label(last), Buffer.of(0));
  for (const [what, bytes] of Object.entries({
    'no question': Buffer.alloc(12),
    'two questions': counted(query, 4, 2),
    'two OPT records': counted(Buffer.concat([query, query.subarray(-11)]), 10, 2),
    'an OPT record as an answer': counted(counted(query, 10, 0), 6, 1),
    'a byte too many': Buffer.concat([query, Buffer.of(0)]),
    'a name that points at itself': named(Buffer.of(0xc0, 12)),
    'a name of 256 bytes': long(62),
  }))
    t.equal(decode(send(bytes)).rcode, RCODE.FORMERR, what);
  t.equal(decode(send(long(61))).rcode, RCODE.REFUSED, 'a name of 255 bytes is well formed');
});

t.test("the question's own letters come back", async (t) => {
  const name = 'GeNeRaL-1.K8s.hOmE.aRpA';
  t.match(ask(name), { questions: [{ name }], answers: [{ name, address: '192.0.2.100' }] });
  t.equal(brief(`x.${name}`), 'NXDOMAIN SOA K8s.hOmE.aRpA');
});

t.test('EDNS and truncation', async (t) => {
  const pool = (size) => {
    const entries = Array.from({ length: size }, (_, n) => [`general-${n}`, [`10.77.0.${n}`]]);
    const { ask } = serverOf({ records: recordsOf(Object.fromEntries(entries)) });
    return (options?, via?) => ask(`ingress.${ZONE}`, 'A', options, via);
  };
  const count = ({ header }) => (header.tc ? `TC ${header.ancount}` : header.ancount);
  t.same([pool(29)(), pool(30)(), pool(30)({ edns: {} })].map(count), [29, 'TC 0', 30]);
  t.same([pool(100)({ edns: { size: 4096 } }), pool(100)({}, 'tcp')].map(count), ['TC 0', 100]);
  t.equal(count(pool(20)({ edns: { size: 1 } })), 20, 'a size below 512 means 512');
  t.not(...([1, 2].map((id) => pool(3)({ header: { id } }).answers[0].address) as [string, string]));
  t.same(ask(ZONE).additionals, []);
  t.match(ask('example.test', 'A', { edns: { flags: 0x80 } }).additionals, [
    { type: 41, class: 1232, doFlag: true },
  ]);
  t.match(ask(ZONE, 'A', { edns: { version: 1 } }), {
    header: { rcode: 16, ancount: 0 },
    additionals: [{ version: 0 }],
  });
});

t.test('seeded random, damaged and truncated packets get nothing from outside the zones', async (t) => {
  const names = [
    `general-1.${ZONE}`,
    `a.apps.${ZONE}`,
    ZONE,
    '100.2.0.192.in-addr.arpa',
    '9.0.77.10.in-addr.arpa',
    'example.test',
  ];
  const seeds = names.flatMap((name) => [queryFor(name, 'ANY'), queryFor(name, 'A', { edns: {} })]);
  const apexes = [ZONE, '100.2.0.192.in-addr.arpa', '0.77.10.in-addr.arpa', '1.77.10.in-addr.arpa'];
  const wire = apexes.map((apex) => Packet.Name.encode(apex).toString('latin1'));
  /** By the bytes alone, with none of the server's own reading. */
  const isInZone = (query) => {
    const lower = query.toString('latin1').toLowerCase();
    for (let at = 12; query[at] > 0; at += 1 + query[at])
      if (wire.some((apex) => lower.startsWith(apex, at))) return true;
    return false;
  };
  const seen = new Set();
  for (const bytes of damagedPackets(seeds, 1, 60_000)) {
    const reply = send(bytes);
    const fail = (why) => {
      throw new Error(`${why}: ${bytes.toString('hex')}`);
    };
    if (!reply !== (bytes.length < 12 || bytes.length > 1232 || bytes[2] >= 0x80))
      fail('a wrong silence or reply');
    if (!reply) continue;
    const [rcode, records] = [reply[3] & 15, reply.readUInt16BE(6) + reply.readUInt16BE(8)];
    seen.add(rcode);
    if (reply.readUInt16BE(0) !== bytes.readUInt16BE(0) || reply[2] < 0x80 || reply[3] & 0x80)
      fail('a wrong header');
    if (records === 0 && (reply.length > bytes.length || reply[2] & 4)) fail('a refusal says too much');
    if (records > 0 && !isInZone(bytes)) fail('an answer from outside');
    if (records > 0 && bytes[0] % 16 === 0) decode(reply);
  }
  t.same([...seen].sort(), [0, 1, 3, 4, 5], 'the packets reached every kind of reply');
});

t.test('each client has its own allowance, and half of the rest are sent to TCP', async (t) => {
  const limit = new RateLimit();
  const judge = (count, client, now) => Array.from({ length: count }, () => limit.judge(client, now));
  t.same(new Set(judge(QUERIES_PER_SECOND, 'a', 0)), new Set(['answer']));
  t.same(judge(4, 'a', 999), ['truncate', 'drop', 'truncate', 'drop']);
  t.same([...judge(1, 'b', 999), ...judge(1, 'a', 1000)], ['answer', 'answer']);
  const crowd = Array.from({ length: 2 * MAX_CLIENTS }, (_, n) => limit.judge(`c${n}`, 1000));
  t.equal(crowd.filter((each) => each === 'answer').length, MAX_CLIENTS - 1 + QUERIES_PER_SECOND);
  t.same(judge(1, 'a', 1000), ['answer'], 'a client that was known goes on');
});

t.test('the service is given port 53, and nothing for a high port', async (t) => {
  const on = (listen) => [...capabilitiesFor(servedConfig({ dns: { zone: ZONE, serve: { listen } } }))];
  t.same(on('192.0.2.2'), [['dns.serve.listen', ['CAP_NET_BIND_SERVICE']]]);
  t.same(on('192.0.2.2:5300'), []);
});

t.test('the config', async (t) => {
  const listen = (listen) => servedConfig({ dns: { zone: ZONE, serve: { listen } } }).dns.serve.listen;
  t.same(listen('[2001:DB8::2]:5300'), { host: '2001:db8::2', port: 5300 });
  for (const bad of ['0.0.0.0:53', '::', ':53', 'nas:53', '192.0.2.2:0', 53])
    t.throws(() => listen(bad), /one address of this machine/, String(bad));
  const hostsFile = { path: '/hosts' };
  t.throws(
    () => servedConfig({ dns: { zone: ZONE, hostsFile, serve: { listen: '::1' } } }),
    /exactly one of serve/,
  );
  t.throws(
    () => servedConfig({ dns: { zone: ZONE, hostsFile } }),
    /\*\.apps is a wildcard, which a hosts file cannot/,
  );
  t.same(servedConfig(withNames('*.', '*.Apps.K8s.home.arpa.')).pools.get('general').dnsNames, [
    '*',
    `*.apps.${ZONE}`,
  ]);
  for (const bad of ['a.*', '*a', '**', '*.*.a', '*..'])
    t.throws(() => servedConfig(withNames(bad)), /a wildcard such as/, bad);
  const cluster = { kubeconfig: 'k', join: 'kubelet', endpoint: `https://ingress.${ZONE}:6443` };
  t.throws(() => servedConfig({ cluster }), /lose the cluster whenever drover stops/);
  const lan = { bridge: 'br0', ipv4: 'dhcp', nameservers: ['192.0.2.2'], searchDomains: [ZONE] };
  const { warnings } = servedConfig({ networks: { lan }, ...withNames('*') });
  t.match(warnings.join(), /also the resolver of workers on lan/);
  t.match(warnings.join(), /also answers for outside names/);
  t.match(forwardingInstructions(forwardingOf(servedConfig())), `  [/${ZONE}/]192.0.2.2:53\n`);
});
