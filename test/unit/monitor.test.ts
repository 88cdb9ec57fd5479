import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { SystemdNotifier } from '../../daemon/systemd-notify.ts';
import { loadConfig } from '../../src/config-loader/load.ts';
import { copyRecords } from '../../src/model/formats/records.ts';
import { Metrics } from '../../src/monitoring/metrics.ts';
import { MAX_QUEUED, NodeEvents } from '../../src/monitoring/node-events.ts';
import { LIMITS } from '../../src/monitoring/webhook/outbox.ts';
import { Webhook } from '../../src/monitoring/webhook/webhook.ts';
import { explainOutage } from '../../src/reconcile/control-plane/outage.ts';
import { Ages } from '../../src/reconcile/status/ages.ts';
import { serviceStatuses } from '../../src/reconcile/status/services-and-hosts.ts';
import { TimeToReadyTracker } from '../../src/reconcile/status/time-to-ready.ts';
import { verdictOf } from '../../src/reconcile/verdict/verdict.ts';
import { openDatabase } from '../../src/state/database.ts';
import { SqliteNotificationStore } from '../../src/state/notification-store.ts';
import { until } from '../support/api.ts';
import { MemoryControlPlane } from '../support/fakes/memory-control-plane.ts';
import { startWebhookReceiver } from '../support/fakes/webhook-receiver.ts';

const root = join(import.meta.dirname, '../..');
const log = { debug() {}, info() {}, warn() {}, error() {} };
const cluster = { kind: 'cluster', name: 'kubernetes', ok: true, message: '', connecting: false };

const item = (kind, name, state, reason, message = '') => ({
  kind,
  name,
  state,
  reason,
  message,
  ...(kind === 'worker' && { id: name }),
});
const failed = (name, message = 'it did not join') => item('worker', name, 'failed', 'JoinTimeout', message);
const down = (name, message) => ({
  attention: [item('service', name, 'down', 'ServiceDown', message)],
  services: [cluster],
});

async function startWebhook(t, { limits = {}, ...settings } = {}) {
  const receiver = await startWebhookReceiver(t);
  const db = openDatabase(t.testdir(), 'home');
  const snapshot = {
    config: { name: 'home' },
    attention: [],
    workers: [],
    hosts: [],
    components: [],
    services: [cluster],
  };
  const counts = [];
  const webhook = new Webhook(() => snapshot, {
    store: new SqliteNotificationStore(db, log),
    count: (result) => counts.push(result),
    limits: { ...LIMITS, firstRetry: 20, ...limits },
    log,
  });
  const target = { url: receiver.url, format: 'json', after: 0, ...settings };
  webhook.configure(target);
  t.teardown(() => webhook.stop());
  return {
    receiver,
    webhook,
    target,
    counts,
    rows: () => db.prepare('SELECT count(*) FROM notices').pluck().get(),
    names: () => receiver.taken.map(({ name }) => name),
    delivered: () => until(() => webhook.outbox.length === 0),
    show(changes) {
      Object.assign(snapshot, changes);
      webhook.evaluate();
    },
  };
}

t.test("the manual's table is the registry", async (t) => {
  const page = readFileSync(join(root, 'docs/reference/metrics.md'), 'utf8');
  const rows = new Metrics().registry
    .getMetricsAsArray()
    .map(
      ({ name, type, labelNames, help }) => `| \`${name}\` | ${type} | ${labelNames.join(', ')} | ${help} |`,
    );
  t.same(page.match(/^\| `drover_.*/gm), rows);
});

t.test(
  'a worker is timed once, from its waking if it was a standby, and only if it was seen coming',
  async (t) => {
    const tracker = new TimeToReadyTracker();
    const observed = (id, fields, seen) => ({
      worker: { id, createdAt: 1000, slot: { pool: 'a' }, ...fields },
      reachableSince: 0,
      ...seen,
    });
    const coming = [observed('cold'), observed('woken'), observed('unseen', {}, { reachableSince: null })];
    t.same(tracker.collect({ observedWorkers: coming }), []);
    const observedWorkers = [
      observed('cold', { readyAt: 61_000 }),
      observed('woken', { wokenAt: 58_000, readyAt: 61_000 }),
      observed('unseen', { readyAt: 61_000 }),
      observed('adopted', { readyAt: 61_000 }),
    ];
    t.same(tracker.collect({ observedWorkers }), [
      { pool: 'a', start: 'cold', ms: 60_000 },
      { pool: 'a', start: 'standby', ms: 3000 },
    ]);
    t.same(tracker.collect({ observedWorkers }), []);
  },
);

t.test(
  'an alert is sent once, is not ended while its state is unknown, and is sent again if it recurs',
  async (t) => {
    const { show, names, delivered, rows, receiver } = await startWebhook(t);
    const connecting = { attention: [], services: [cluster, { kind: 'dns', name: 'z', connecting: true }] };
    for (const state of [down('dns/z', 'a'), down('dns/z', 'b'), connecting, down('dns/z', 'a')]) show(state);
    await delivered();
    t.same(names(), ['dns/z']);
    show({ attention: [] });
    t.equal(rows(), 0, 'nothing is kept of one that is over');
    show(down('dns/z', 'a'));
    await delivered();
    t.equal(new Set(receiver.taken.map(({ id }) => id)).size, 2);
  },
);

t.test('a short outage is not sent, and a long one is with no further step', async (t) => {
  const { show, names } = await startWebhook(t, { after: 300 });
  show(down('libvirt/short'));
  show(down('libvirt/long'));
  await until(() => names().length > 0);
  t.same(names(), ['libvirt/long']);
});

t.test('a worker that repair gives up on has failed, once', async (t) => {
  const { show, receiver, delivered } = await startWebhook(t);
  const workers = [{ id: 'sick', phase: 'NotReady', conditions: [] }];
  show({ workers, attention: [item('worker', 'sick', 'notReady', 'VolumePinned')] });
  show({ attention: [] });
  show({ attention: [item('worker', 'sick', 'failed', 'Repair')] });
  await delivered();
  t.match(receiver.taken, { length: 1, 0: { type: 'WorkerFailed', name: 'sick' } });
});

t.test(
  'all else that needs attention is sent too, once for the workers of a pool, and not again after a restart',
  async (t) => {
    const { show, receiver, delivered } = await startWebhook(t);
    const workers = ['a-1', 'a-2'].map((id) => ({ id, pool: 'a' }));
    const attention = [
      ...workers.map(({ id }) => item('worker', id, 'stuck', 'InsufficientMemory', 'no room')),
      item('pool', 'a', 'failing', 'WorkersFailing', 'twice'),
    ];
    show({ workers, attention });
    show({ attention: [], warmingUp: true });
    show({ attention, warmingUp: false });
    await delivered();
    t.same(
      receiver.taken.map(({ type, message }) => `${type}: ${message}`),
      [
        'NeedsAttention: the worker a-1 is stuck: no room (and 1 more of its pool)',
        'NeedsAttention: the pool a keeps failing: twice',
      ],
    );
  },
);

const planeWith = (fields = {}) => ({ ...new MemoryControlPlane().status(), ...fields });
const quorumLost = item('system', 'control-plane', 'stuck', 'QuorumLost', 'etcd has no quorum');
const clusterDown = item('service', 'cluster/kubernetes', 'down', 'ServiceDown');
const outage = { services: [{ ...cluster, ok: false }], controlPlane: planeWith({ quorum: false }) };

t.test(
  'a lost quorum is sent once for all that follows from it, and a failed member beside it',
  async (t) => {
    const { show, receiver, delivered } = await startWebhook(t);
    const member = (name, state, reason, id = name) => ({ ...item('member', name, state, reason), id });
    const attention = [clusterDown, quorumLost, member('control-plane-1', 'notReady', 'QuorumLost')];
    const controlPlane = planeWith({ quorum: false });
    controlPlane.members[1].phase = 'Failed';
    show({ ...outage, controlPlane, attention });
    show({ attention: [...attention, member('control-plane-2', 'failed', 'JoinTimeout')] });
    // A restart of the daemon, and then another VM for that member.
    show({ attention: [], controlPlane: { ...controlPlane, quorum: null } });
    show({ attention: [...attention, member('control-plane-2', 'failing', 'MemberFailing', 'next')] });
    await delivered();
    t.match(receiver.taken, {
      length: 2,
      0: { type: 'QuorumLost', message: 'the control plane is down: etcd has no quorum' },
      1: { type: 'MemberFailed', name: 'control-plane-2' },
    });
    show({ attention: [], services: [cluster], controlPlane: planeWith() });
    show({ ...outage, attention: [quorumLost, member('control-plane-2', 'notReady', 'RepairExhausted')] });
    await delivered();
    t.equal(receiver.taken.length, 4, 'both are sent again if they recur');
  },
);

t.test('an outage that was sent is not sent again when it comes out from behind a lost quorum', async (t) => {
  const { show, receiver, delivered } = await startWebhook(t);
  for (const attention of [[clusterDown], [clusterDown, quorumLost], [clusterDown]])
    show({ ...outage, attention });
  await delivered();
  t.same(
    receiver.taken.map(({ type }) => type),
    ['ServiceDown', 'QuorumLost'],
  );
});

t.test('an outage while the control plane starts is not sent, and one with no such cause is', async (t) => {
  const { show, names, delivered } = await startWebhook(t);
  const config = { name: 'home', controlPlane: {}, machines: new Map() };
  const refused = { known: false, failure: { reason: 'ClusterUnreachable', message: 'refused' } } as const;
  for (const [controlPlane, sent] of [
    [{ established: false }, []],
    [{ established: true, restore: { stage: 'replacing' } }, []],
    [{ established: true }, ['cluster/kubernetes']],
  ]) {
    const records = { ...copyRecords(), controlPlane };
    const world = { hosts: new Map(), cluster: explainOutage(refused, config, records) };
    const services = serviceStatuses({ world, config });
    const verdict = verdictOf(new Ages(), services, [], { components: [], failures: {}, now: 0 });
    show({ ...outage, services, ...verdict });
    await delivered();
    t.same(names(), sent);
  }
});

t.test("the control plane's gauges are what its rules use, and are absent without one", async (t) => {
  const metrics = new Metrics();
  const empty = { attention: [], workers: [], pools: [], hosts: [], services: [], components: [] };
  const scrape = async (controlPlane, settings?) => {
    const config = { name: 'home', bootstrap: {}, controlPlane: settings };
    const inputs = { ...empty, verdict: 'unknown', records: copyRecords(), notificationsDue: 0, now: 0 };
    return (await metrics.scrape({ ...inputs, config, controlPlane })).match(/^drover_.*/gm);
  };
  const plane = planeWith({ quorum: false });
  plane.members[2].etcd.size = null;
  const samples = await scrape(plane, { snapshots: { every: 60_000 } });
  for (const sample of [
    'drover_control_plane_members{phase="Ready"} 3',
    'drover_control_plane_members{phase="Failed"} 0',
    'drover_control_plane_quorum 0',
    'drover_member_leader{member="control-plane-1"} 1',
    'drover_member_leader{member="control-plane-2"} 0',
    'drover_member_etcd_size_bytes{member="control-plane-1"} 8388608',
    'drover_member_certificate_expiry_timestamp_seconds{member="control-plane-1"} 1735689600',
    'drover_snapshot_last_timestamp_seconds 1704067200',
    'drover_snapshot_interval_seconds 60',
  ])
    t.ok(samples.includes(sample), sample);
  t.notMatch(samples.join('\n'), 'size_bytes{member="control-plane-3"}');
  const [, { rules }] = parse(readFileSync(join(root, 'examples/monitoring/alerts.yaml'), 'utf8')).groups;
  for (const selector of rules.flatMap(({ expr }) => expr.match(/drover_(?!needs)\w+(\{.*?\})?/g) ?? []))
    t.match(samples.join('\n'), selector, selector);
  t.notMatch((await scrape(planeWith({ quorum: null }))).join('\n'), 'quorum');
  t.notMatch((await scrape(undefined)).join('\n'), /control_plane|member|snapshot|healthy/);
});

t.test("a member's events go to its Node, and the control plane to systemd's status line", async (t) => {
  const written = [];
  const call = async (_verb, _target, { reason }) => written.push(reason);
  const events = new NodeEvents({ api: { call }, nodeOf: (name) => ({ name }), historyOf: () => [], log });
  for (const [kind, reason] of [
    ['member', 'Replacing'],
    ['member', 'DomainDefined'],
    ['system', 'Joined'],
    ['member', 'Joined'],
  ])
    events.record({ kind, reason, type: 'Normal', name: 'control-plane-1', message: '' });
  await until(() => written.includes('Joined'));
  t.same(written, ['Replacing', 'Joined']);

  const verdict = { verdict: 'attention', attention: [quorumLost] };
  new SystemdNotifier((line) => written.push(line)).stepped(
    [],
    verdict,
    planeWith({ phase: 'Degraded', ready: 1 }),
  );
  t.match(
    written.at(-1),
    /STATUS=Control plane Degraded, 1 of 3 members Ready; .*the control plane is down$/,
  );
});

t.test('the formats keep text as text', async (t) => {
  const { show, webhook, target, receiver, delivered } = await startWebhook(t);
  for (const format of ['json', 'slack', 'text']) {
    webhook.configure({ ...target, format });
    show({ attention: [] });
    show({ attention: [failed('a', '<!channel> &\n"é"')] });
    await delivered();
  }
  const [json, slack, text] = receiver.taken;
  t.equal(text, 'drover home: the worker a has failed: <!channel> & "é"');
  t.equal(json.text, text);
  t.same(slack, { text: 'drover home: the worker a has failed: &lt;!channel&gt; &amp; "é"' });
  t.equal(receiver.attempts[0].headers['idempotency-key'], json.id);
});

t.test('no redirect is followed, a silent receiver is given up on, and a wait is honoured', async (t) => {
  const { show, webhook, receiver, delivered } = await startWebhook(t, {
    token: 'x',
    limits: { answer: 1000 },
  });
  const answers = [[307, { location: '/elsewhere' }], 'hang', [429, { 'retry-after': '1' }]];
  const causes = [];
  receiver.answer = () => {
    causes.push(webhook.outbox.warnings()[0]?.message.split(': ')[1]);
    return answers.shift() ?? 204;
  };
  show({ attention: [failed('a')] });
  await delivered();
  t.match(causes, [undefined, /307, a redirect/, 'no answer within 1s', 'it answered HTTP 429']);
  t.same(new Set(receiver.attempts.map(({ url }) => url)), new Set(['/hooks/hush-hush']));
  t.ok(receiver.attempts[3].at - receiver.attempts[2].at >= 990);
  t.same(webhook.outbox.warnings(), []);
});

t.test('one that is rejected holds up no other, and is dropped at its deadline', async (t) => {
  const { show, webhook, receiver, names, delivered } = await startWebhook(t, { limits: { age: 1000 } });
  receiver.answer = ({ body }) => (body.name === 'a' ? 400 : 200);
  show({ attention: [failed('a'), failed('b')] });
  await delivered();
  t.same(names(), ['b']);
  t.ok(receiver.attempts.length <= 9, 'the retries backed off');
  t.match(webhook.outbox.warnings(), [{ reason: 'WebhookDropped', message: /missed 1 notification/ }]);
});

t.test('a later one does not wait for the retry of a rejected one, which is still shown', async (t) => {
  const { show, webhook, receiver, names } = await startWebhook(t, { limits: { firstRetry: 60_000 } });
  receiver.answer = ({ body }) => ({ a: 400, b: 500 })[body.name] ?? 200;
  show({ attention: [failed('a'), failed('b'), failed('c')] });
  await until(() => webhook.outbox.length === 2);
  show({ attention: ['a', 'b', 'c', 'd'].map((name) => failed(name)) });
  await until(() => names().length === 2 && webhook.outbox.length === 2);
  t.same(
    receiver.attempts.map(({ body }) => body.name),
    ['a', 'b', 'c', 'd'],
  );
  t.match(webhook.outbox.warnings(), [{ reason: 'WebhookFailing', message: /2 notifications waiting/ }]);
});

t.test('a wait until a date is honoured, also by a notification that comes meanwhile', async (t) => {
  const { show, receiver, names, counts, delivered } = await startWebhook(t, { limits: { lastRetry: 20 } });
  const answers = [
    [429, { date: 'Sun, 06 Nov 1994 08:49:37 GMT', 'retry-after': 'Sun, 06 Nov 1994 08:49:38 GMT' }],
  ];
  receiver.answer = () => answers.shift() ?? 200;
  show({ attention: [failed('a')] });
  await until(() => counts.length === 1);
  show({ attention: [failed('a'), failed('b')] });
  await delivered();
  t.same(names(), ['a', 'b']);
  t.ok(receiver.attempts[1].at - receiver.attempts[0].at >= 990);
});

t.test('the queue keeps the newest, and is forgotten with the webhook', async (t) => {
  const { show, webhook, names, delivered, counts, rows } = await startWebhook(t, { limits: { queue: 2 } });
  show({ attention: ['a', 'b', 'c'].map((name) => failed(name)) });
  await delivered();
  t.same(names(), ['b', 'c']);
  t.same(counts, ['dropped', 'delivered', 'delivered']);
  t.equal(rows(), 3);
  webhook.configure(undefined);
  t.equal(rows(), 0);
});

t.test('Events wait in a bounded queue behind a slow API server', async (t) => {
  const written = [];
  let answer;
  const slow = new Promise((resolve) => (answer = resolve));
  const call = (_verb, _target, { message }) => written.push(message) && slow;
  const events = new NodeEvents({ api: { call }, nodeOf: (name) => ({ name }), historyOf: () => [], log });
  const tell = (id, reason = 'Ready') =>
    events.record({ id, kind: 'worker', type: 'Normal', name: 'a', reason, message: `${id}` });
  for (let id = 1; id <= 2 * MAX_QUEUED; id++) tell(id);
  tell(0, 'NodeUpdated');
  await sleep(20);
  t.equal(written.length, 1);
  answer();
  await until(() => written.at(-1) === `${2 * MAX_QUEUED}`);
  t.equal(written.length, MAX_QUEUED);
});

t.test("the webhook's files are read as they are saved, and no mistake shows a secret", async (t) => {
  const dir = t.testdir({ examples: t.fixture('symlink', join(root, 'examples/placeholders')) });
  const base = readFileSync(join(root, 'examples/kubelet.yaml'), 'utf8').replaceAll(
    'placeholders/',
    'examples/',
  );
  const load = (webhook, files = {}) => {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
    writeFileSync(
      join(dir, 'drover.yaml'),
      stringify({ ...parse(base), pools: {}, notifications: { webhook } }),
    );
    return loadConfig(join(dir, 'drover.yaml')).credentials.webhook;
  };
  const url = 'https://hooks.test/Hush?key=hush';
  t.same(
    load({ urlFile: 'u', tokenFile: 't', format: 'Slack' }, { u: `\uFEFF${url}\r\n\r\n`, t: ' hush\r\n' }),
    {
      url,
      token: 'hush',
      format: 'slack',
      after: 120_000,
      requests: false,
    },
  );
  for (const [webhook, files, message] of [
    [{}, {}, /webhook: takes one of url and urlFile/],
    [{ url, urlFile: 'u' }, {}, /takes one of/],
    [{ url: 'ftp://hooks.test/hush' }, {}, /url: expected one http/],
    [{ url: '' }, {}, /url: expected one http/],
    [{ urlFile: url }, {}, /urlFile: expected the path of a file/],
    [{ urlFile: 'none' }, {}, /no such file/],
    [{ urlFile: 'u' }, { u: `${url}\n${url}\n` }, /must hold one http/],
    [{ url, tokenFile: 't' }, { t: 'Bearer hush' }, /must hold one token/],
    [{ url: 'https://a:hush@hooks.test', tokenFile: 't' }, { t: 'hush' }, /cannot go with a user/],
  ]) {
    const error = await (async () => load(webhook, files))().catch((thrown) => thrown);
    t.match(error.message, message);
    t.notMatch(error.message, /hush|hooks\.test/i);
  }
});

t.test('requests are sent only if wanted, and give way to alerts in a full queue', async (t) => {
  const { webhook, target, receiver, show, delivered, rows } = await startWebhook(t, {
    limits: { queue: 2 },
  });
  const ask = (message) => webhook.requested({ name: 'batch', message }, 'home');
  ask('unwanted');
  t.equal(webhook.outbox.length, 0);
  webhook.configure({ ...target, requests: true });
  receiver.answer = () => 503;
  show({ attention: [failed('general-1')] });
  for (const message of ['first', 'second', 'PUT /scale, by the token night']) ask(message);
  await until(() => receiver.attempts.length > 0);
  receiver.answer = () => 200;
  await delivered();
  t.match(receiver.taken, [
    { type: 'WorkerFailed' },
    { type: 'Requested', name: 'batch', text: 'drover home: PUT /scale, by the token night' },
  ]);
  t.equal(rows(), 1, 'only the alert stays open');
});
