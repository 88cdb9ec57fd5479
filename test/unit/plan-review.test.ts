import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import t from 'tap';
import { stringify } from 'yaml';
import * as checks from '../../daemon/check.ts';
import { mergeValues } from '../../src/common/mappings.ts';
import { changesBetween } from '../../src/config/changes.ts';
import { loadCandidate, packCandidate } from '../../src/config-loader/candidate.ts';
import { loadConfig } from '../../src/config-loader/load.ts';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { EMPTY, setUp, start } from '../support/cli.ts';

const BASE = {
  name: 'home',
  cluster: { kubeconfig: 'kubeconfig', join: 'k3s' },
  networks: { lan: { bridge: 'br0', ipv4: { subnet: '192.0.2.0/24', ranges: ['192.0.2.100-192.0.2.199'] } } },
  images: { debian: { source: 'debian.qcow2', install: 'preinstalled' } },
  pools: { general: { replicas: 2 } },
};
const textWith = (settings) => stringify(mergeValues(BASE, settings));
const pool = (general) => ({ pools: { general } });
const load = { check: async () => checks };

function changes(before, after) {
  const [old, next] = [before, after].map((each) => parseConfig(textWith(each), '/etc/drover/drover.yaml'));
  const shown = changesBetween(old, next, 'withValues');
  return Object.fromEntries(shown.map(({ key, change, from, to }) => [key, `${change}: ${from} -> ${to}`]));
}

t.test('a new name for a network or an image makes no worker out of date', async (t) => {
  const [{ lan }, { debian }] = [BASE.networks, BASE.images];
  const rolling = (before, after) =>
    Object.entries(changes(before, after)).flatMap(([key, text]) => (text.startsWith('rolls') ? key : []));
  const renamed = (network = {}, image = {}) => ({
    networks: { lan: undefined, home: { ...lan, ...network } },
    images: { debian: undefined, os: { ...debian, ...image } },
  });
  const ranges = { ipv4: { ...lan.ipv4, ranges: ['192.0.2.200-192.0.2.210'] } };
  t.match(changes({}, renamed())['pools.general.networks'], /^inPlace/);
  t.same(rolling({}, renamed()), []);
  t.same(rolling({}, renamed(ranges, { sshUser: 'me' })), []);
  t.same(rolling({}, renamed({ mtu: 9000 })), ['pools.general.networks']);
  t.same(rolling({}, renamed({}, { firmware: 'uefi' })), ['pools.general.image']);

  const san = { bridge: 'br1', ipv4: { subnet: '203.0.113.0/24', ranges: ['203.0.113.10-203.0.113.20'] } };
  const using = (networks, ...names) => ({ networks, ...pool({ networks: names }) });
  const both = using({ san }, 'lan', 'san');
  t.same(rolling(both, using({ lan: san, san: lan }, 'san', 'lan')), [], 'swapped names');
  t.same(rolling(both, using({ san }, 'san', 'lan')), ['pools.general.networks'], 'another order');
  t.same(rolling(both, using({ san: { ...san, bridge: 'br2' } }, 'lan', 'san')), ['networks.san.bridge']);
  const twin = { ...lan, ...ranges };
  t.same(rolling(using({ twin }, 'lan'), using({ twin }, 'twin')), ['pools.general.networks']);
});

t.test('values are as they were written, or the default', async (t) => {
  const before = pool({ memory: '4096MiB', disk: '30G', labels: { a: 'b' } });
  const after = pool({ memory: '8GiB', joinTimeout: '1h30m', taints: ['a=b:NoSchedule'] });
  t.strictSame(changes(before, after), {
    'pools.general.memory': 'rolls: 4096MiB -> 8GiB',
    'pools.general.disk': 'rolls: 30G -> 20GiB (default)',
    'pools.general.labels.a': 'inPlace: b -> undefined',
    'pools.general.taints': 'inPlace: [] (default) -> [a=b:NoSchedule]',
    'pools.general.joinTimeout': 'inPlace: 15m (default) -> 1h30m',
  });
  t.strictSame(changes({}, { pools: { server: { cpus: 4, annotations: { values: 'a, b\nc' } } } }), {
    'pools.server': 'inPlace: undefined -> {cpus: 4, annotations: {values: "a, b\\nc"}}',
  });
});

t.test(
  'a host that is added or renamed makes no worker out of date, and one that a pool drops does',
  async (t) => {
    const two = { hosts: { local: {}, far: { uri: 'qemu+ssh://virt@far/system?keyfile=/k' } } };
    t.strictSame(changes({}, two), {
      'hosts.far': 'inPlace: undefined -> {uri: qemu+ssh://virt@far/system?keyfile=/k}',
      'pools.general.hosts': 'inPlace: [local] (default) -> [local, far] (default)',
    });
    t.match(changes({}, { hosts: { oak: {} } }), { 'pools.general.hosts': /^inPlace/ });
    t.match(changes(two, { ...two, ...pool({ hosts: ['far'] }) }), { 'pools.general.hosts': /^rolls/ });
  },
);

t.test('no value that may hold a secret is shown, whether it or its whole section changes', async (t) => {
  const secrets = (word) => ({
    hosts: { local: { uri: `qemu+libssh2://virt:${word}@far/system` } },
    images: {
      debian: { source: `https://me:${word}@nas/a.qcow2`, checksum: 'a'.repeat(64) },
      signed: { source: `https://nas/b.qcow2?signature=${word}`, checksum: 'b'.repeat(64) },
    },
    dns: { zone: 'k8s.test', hostsFile: { path: '/hosts', reloadCommand: ['curl', word] } },
    netboot: { address: '192.0.2.1', kernelArgs: `token=${word}` },
    machines: {
      ash: {
        mac: '02:00:00:00:00:01',
        disk: '/dev/sda',
        power: { command: { on: word, off: word, status: word } },
      },
      elm: {
        mac: '02:00:00:00:00:02',
        disk: '/dev/sda',
        power: { wakeOnLan: { broadcast: '192.0.2.255', shutdown: word } },
      },
    },
    notifications: { webhook: { url: `https://chat.test/hooks/${word}` } },
    components: {
      coredns: { values: { a: [{ b: word }] } },
      charts: { app: { repository: 'https://charts.test', version: '1.0.0', values: { password: word } } },
    },
    ...pool({
      image: 'debian',
      agent: { 'vpn-auth': `name=tailscale,joinKey=${word}` },
      beforeJoin: [`login ${word}`],
      afterJoin: [['login', word]],
      rollout: { beforeDelete: `ask ${word}` },
    }),
  });
  const edited = changes(secrets('hunter2'), secrets('hunter3'));
  t.equal(Object.keys(edited).length, 16);
  t.has(edited, {
    'images.debian.source': 'rolls: https://(hidden)@nas/a.qcow2 -> https://(hidden)@nas/a.qcow2',
    'pools.general.agent.vpn-auth': 'rolls: (hidden) -> (hidden)',
  });
  const renamed = {
    ...secrets('hunter2'),
    pools: { general: { image: 'debian' }, other: secrets('hunter2').pools.general },
  };
  for (const shown of [edited, changes({}, renamed), changes(renamed, {})])
    t.notMatch(JSON.stringify(shown), 'hunter');
});

const WITH_SECRETS = {
  dns: { zone: 'k8s.test', rfc2136: { server: '192.0.2.1', keyFile: 'tsig.key' } },
  api: { listen: '127.0.0.1:7480', tokenFile: 'token', tls: { certFile: 'api.crt', keyFile: 'api.key' } },
  hosts: { far: { uri: 'qemu+ssh://far/system?keyfile=/nowhere/key' } },
  site: { trustedCAs: ['ca.crt'], registries: { nas: { username: 'me', passwordFile: 'password' } } },
  components: { manifests: ['objects'], coredns: { valuesFiles: ['private.yaml'] } },
  ...pool({ snippets: ['snippets/a.yaml'] }),
};
const checkout = (more = {}) => ({
  'drover.yaml': `\uFEFF${textWith(WITH_SECRETS)}`.replaceAll('\n', '\r\n'),
  'ca.crt': rootCertificates[0],
  snippets: { 'a.yaml': 'timezone: UTC\n' },
  objects: { 'a.yaml': '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}' },
  ...more,
});

t.test('check --skip-secrets passes in a checkout, lists what it skipped, and checks the rest', async (t) => {
  const dir = t.testdir(checkout({ 'tsig.key': 'encrypted' }));
  const check = (flags) => start(`check ${dir}/drover.yaml${flags}`, { load }).done;
  t.match(await check(''), { code: 1, err: /cluster.kubeconfig: .*no such file/ });
  const { code, out, err } = await check(' --skip-secrets');
  t.match([code, out], [0, /drover.yaml is valid/]);
  t.strictSame(err.match(/(?<=^skipped: the file of ).*/gm).sort(), [
    'api.tls',
    'api.tokenFile',
    'cluster.kubeconfig',
    'components.coredns.valuesFiles[0]',
    'dns.rfc2136.keyFile',
    'hosts.far.uri',
    'images.debian.source',
    'site.registries.nas.passwordFile',
  ]);
  writeFileSync(join(dir, 'private.yaml'), '- a list');
  rmSync(join(dir, 'ca.crt'));
  t.match(await check(' --skip-secrets'), { code: 1, err: /trustedCAs.*no such file.*must be a mapping/s });
});

t.test(
  'a candidate brings its files and no secret, and reads as it would where it is to stand',
  async (t) => {
    const dir = t.testdir({
      mine: checkout({ password: 'hunter2' }),
      daemons: checkout({ password: 'hunter2' }),
    });
    const [mine, installed] = ['mine', 'daemons'].map((name) => join(dir, name, 'drover.yaml'));
    const candidate = packCandidate(mine);
    t.strictSame(Object.keys(candidate.files).sort(), ['ca.crt', 'objects/a.yaml', 'snippets/a.yaml']);
    const { config } = await loadCandidate(installed, candidate);
    const own = loadConfig(installed, { skipSecrets: true }).config;
    t.strictSame(changesBetween(own, config), []);
    t.equal(config.images.get('debian').source, join(dir, 'daemons', 'debian.qcow2'));
    const withPassword = parseConfig(
      textWith(WITH_SECRETS).replace(/valuesFiles:\n.*/, 'values: {}'),
      installed,
    );
    t.strictSame(config.pools.get('general').inputs, withPassword.pools.get('general').inputs);

    // These are all there on the daemon's side.
    const named = {
      ...pool({ snippets: ['password'] }),
      site: { trustedCAs: [join(dir, 'daemons', 'ca.crt')] },
    };
    await t.rejects(loadCandidate(installed, { config: textWith(named) }), {
      message: /^the candidate:\d+: .*password: no such file\n.*daemons\/ca.crt: no such file$/,
    });
    const tooLarge = { config: '', files: { a: Buffer.alloc(9 << 20).toString('base64') } };
    await t.rejects(loadCandidate(installed, tooLarge), { reason: 'CandidateTooLarge' });
  },
);

t.test('plan prints values, sizes and restarts, and --exit-code tells a change from a failure', async (t) => {
  const { drover, operations } = await setUp(t);
  const sizes = [
    { pool: 'a', live: 5, file: 2, after: 5, autoscaled: false },
    { pool: 'b', live: 5, file: 2, after: 2, autoscaled: false },
    { pool: 'c', live: 5, file: 2, after: 5, autoscaled: true },
  ];
  operations.planned = { ...operations.planned, sizes };
  t.match(await drover('plan --exit-code'), {
    code: 0,
    out: /a +5 now, 2 in the file +a reload leaves it.*scale a 2.*\n.*a reload sets it to 2\n.*its autoscaler/,
  });
  const memory = { key: 'pools.a.memory', change: 'rolls', from: '4GiB', to: '8GiB' };
  operations.planned = { ...operations.planned, changes: [memory], restarts: ['a-1'] };
  t.match(await drover('plan --exit-code'), {
    code: 4,
    out: /4GiB -> 8GiB\n.*1 worker would be drained and restarted in place: a-1/s,
    err: EMPTY,
  });
  t.equal((await drover('plan')).code, 0);
  t.match(await drover('reload'), { code: 1, err: /workers would be restarted.*--yes/ });
  t.strictSame(operations.reloads, []);
});

t.test("a candidate's text stays out of the events, and one past the limit is refused", async (t) => {
  const { app, drover, operations } = await setUp(t);
  const dir = t.testdir({ 'a.yaml': textWith(pool({ agent: { 'vpn-auth': 'hunter2' } })) });
  t.has(await drover(`plan -f ${dir}/a.yaml`, { load }), { code: 0 });
  t.match(operations.reported, { length: 1, 0: { message: /^POST \/v1\/plan, by uid/ } });
  const post = (config) => app.inject({ method: 'POST', url: '/v1/plan', payload: { config } });
  t.match((await post('#'.repeat(17 << 20))).json(), { status: 413, detail: /16MiB/ });
  t.match((await post(1)).json(), { status: 400, detail: /config/ });
});
