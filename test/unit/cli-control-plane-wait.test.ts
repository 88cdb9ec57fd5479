import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { DaemonClient } from '../../src/api-client/client.ts';
import { socketTarget } from '../../src/api-client/target.ts';
import { Output } from '../../src/cli/output/output.ts';
import { waitForControlPlane } from '../../src/cli/wait/control-plane.ts';
import { until } from '../support/api.ts';
import { setUp } from '../support/cli.ts';
import { SNAPSHOT, TAKEN_AT as since } from '../support/fakes/memory-control-plane.ts';

const item = (kind, name, state, reason, more = {}) => ({
  kind,
  name,
  state,
  reason,
  message: 'why',
  since,
  ...more,
});
const condition = (type, status) => ({ type, status, reason: type, message: '', since });
const flannel = (state) => [{ name: 'flannel', kind: 'chart', state, version: null, message: '' }];

async function withPlane(t, replicas = 3) {
  const api = await setUp(t);
  const plane = api.operations.withControlPlane(replicas);
  /** Makes a change, and wakes whatever waits. */
  const change = (make) => {
    make();
    api.operations.emit('control-plane');
  };
  const wait = (timeout = 20_000) => {
    let err = '';
    const stderr = new PassThrough().on('data', (data) => (err += data));
    const [client, output] = [new DaemonClient(socketTarget(api.socket)), new Output(stderr, stderr)];
    const done = waitForControlPlane({ client, output, timeout });
    return {
      done,
      says: (words) => until(() => err.includes(words)),
      lines: () => err.match(/(?<=s {2}).*/g),
    };
  };
  return { ...api, plane, change, wait };
}

const isWaiting = async ({ done }) => (await Promise.race([done, sleep(150, 'waiting')])) === 'waiting';

t.test('a first start shows each step once, and waits for the components', async (t) => {
  const { plane, operations, change, wait } = await withPlane(t, 0);
  plane.fields = { phase: 'Creating', message: 'checking the address' };
  operations.componentList = flannel('Waiting');
  const waiting = wait();
  await waiting.says('checking the address');
  change(() => {
    plane.put('control-plane-1', { phase: 'Joining', message: 'booting' });
    plane.fields.message = 'control-plane-1: booting';
  });
  await waiting.says('booting');
  change(() => {
    plane.put('control-plane-1', { phase: 'Ready', message: '' });
    plane.fields = {};
  });
  await waiting.says('flannel');
  t.ok(await isWaiting(waiting));
  change(() => (operations.componentList = flannel('Installed')));
  t.match(await waiting.done, { phase: 'Ready' });
  t.same(waiting.lines(), [
    'control-plane  Creating: checking the address',
    'control-plane  Creating',
    'control-plane-1  Joining: booting',
    'control-plane-1  Ready',
    'control-plane  Ready',
    'flannel  Waiting',
    'flannel  Installed',
  ]);
});

t.test('it stops for what holds the control plane up, and for nothing else', async (t) => {
  const { plane, operations, wait } = await withPlane(t);
  plane.fields = { phase: 'Updating', message: 'waiting' };
  const now = { since: new Date().toISOString() };
  for (const [problem, message] of [
    [item('system', 'control-plane', 'stuck', 'AddressInUse'), /control-plane is stuck: why/],
    [
      item('member', 'control-plane-2', 'failed', 'JoinTimeout', now),
      /failed: why.*console control-plane-2/s,
    ],
    [item('service', 'libvirt/hyper', 'down', 'ServiceDown'), /libvirt \(hyper\) is down/],
  ]) {
    operations.attention = [problem];
    await t.rejects(wait().done, { message });
  }
  operations.attention = [
    item('system', 'etcd', 'stuck', 'JustFailedOnce', now),
    item('system', 's3', 'stuck', 'S3Unreachable'),
    item('service', 'libvirt/other', 'down', 'ServiceDown'),
    item('member', 'control-plane-1', 'notReady', 'MemberNotReady'),
    item('worker', 'general-1', 'failed', 'JoinTimeout'),
    item('component', 'flannel', 'failed', 'ComponentFailed'),
  ];
  await t.rejects(wait(1500).done, { reason: 'TimedOut', message: /was Updating: waiting/ });
});

t.test('S3 holds up a new cluster, but not a restore', async (t) => {
  const { plane, operations, wait } = await withPlane(t, 0);
  operations.attention = [item('system', 's3', 'stuck', 'S3Unreachable')];
  plane.fields = { phase: 'Creating' };
  await t.rejects(wait().done, { reason: 'S3Unreachable' });
  plane.fields = { phase: 'Restoring' };
  await t.rejects(wait(500).done, { reason: 'TimedOut' });
});

t.test('a component that fails ends the wait for a first start', async (t) => {
  const { plane, operations, change, wait } = await withPlane(t, 1);
  plane.fields.phase = 'Creating';
  operations.componentList = flannel('Failed');
  operations.attention = [item('component', 'flannel', 'failed', 'ComponentFailed')];
  const waiting = wait();
  await waiting.says('Creating');
  change(() => (plane.fields = {}));
  await t.rejects(waiting.done, { message: /component flannel has failed.*describe flannel/s });
});

t.test("replace --wait passes over the old VM's failure, and not the new one's", async (t) => {
  const { plane, operations, change, begin } = await withPlane(t);
  const name = 'control-plane-2';
  const fail = (id) => {
    plane.put(name, { id, phase: 'Failed' });
    operations.attention = [item('member', name, 'failed', 'JoinTimeout', { id })];
  };
  fail('first');
  const failing = begin(`replace ${name} --wait`);
  await failing.says('Updating');
  t.ok(await isWaiting(failing));
  change(() => fail('second'));
  t.match(await failing.done, { code: 1, err: /control-plane-2 has failed/ });

  const command = begin(`replace ${name} --wait`);
  await command.says('Replacing');
  change(() => plane.put(name, { id: 'third', phase: 'Joining' }));
  await command.says('Joining');
  change(() => plane.put(name, { phase: 'Ready' }));
  t.match(await command.done, { code: 0, out: `${name} is replaced.` });
});

t.test('restore --wait outlasts the lost quorum, and knows a restore that was given up', async (t) => {
  const { plane, operations, change, begin } = await withPlane(t, 1);
  operations.attention = [item('system', 'control-plane', 'stuck', 'QuorumLost')];
  const abandoned = begin(`restore ${SNAPSHOT} --yes --wait`);
  await abandoned.says('control-plane  Restoring');
  change(() => (plane.fields = {}));
  t.match(await abandoned.done, { code: 1, err: /given up/ });

  const command = begin(`restore ${SNAPSHOT} --yes --wait`);
  await command.says('control-plane  Restoring');
  change(() => {
    plane.put('control-plane-1', { id: 'new' });
    plane.fields = {};
  });
  t.match(await command.done, { code: 0, out: /is restored/ });

  const older = begin(`restore ${SNAPSHOT} --yes --wait`);
  await older.says('control-plane  Restoring');
  change(() => {
    plane.put('control-plane-1', { id: 'newer' });
    plane.fields = { phase: 'Upgrading', targetVersion: 'v1.35.0', message: 'it is held' };
  });
  t.match(await older.done, { code: 0, out: /is restored/, err: /warning: it is held/ });
});

t.test('reload --wait follows the control plane, and then the pools', async (t) => {
  const { plane, operations, change, begin, step } = await withPlane(t);
  operations.sizes.general.replicas = 1;
  operations.put('general-1');
  plane.fields.phase = 'Upgrading';
  const command = begin('reload --wait');
  await command.says('Upgrading');
  change(() => {
    plane.fields = {};
    operations.put('general-1', { outOfDate: ['version'] });
  });
  await command.says('control-plane  Ready');
  t.ok(await isWaiting(command));
  step('general-1');
  step('general-2', {});
  t.match(await command.done, { code: 0, out: /have followed the config/ });
});

t.test('host stop waits for a spare member, and says which runs on', async (t) => {
  const { plane, change, begin, drover } = await withPlane(t);
  plane.put('control-plane-3', { host: 'other' });
  const command = begin('host stop hyper --wait');
  await command.says('control-plane-2  Ready');
  change(() => plane.put('control-plane-1', { conditions: [condition('NeededForQuorum', 'True')] }));
  t.ok(await isWaiting(command));
  change(() => plane.put('control-plane-2', { conditions: [condition('Running', 'False')] }));
  const runsOn = /\ncontrol-plane-1 runs on, since etcd needs it[^\n]*\n$/;
  t.match(await command.done, { code: 0, out: 'hyper is stopped.', err: runsOn });
  t.match(await drover('host stop hyper'), { code: 0, err: runsOn });
});

t.test('host evacuate waits until the members have left, or cannot', async (t) => {
  const { plane, operations, change, begin, drover } = await withPlane(t, 1);
  const command = begin('host evacuate hyper --wait');
  await command.says('control-plane-1  Ready');
  change(() => plane.put('control-plane-2', { host: 'other', phase: 'Joining' }));
  await command.says('control-plane-2  Joining');
  t.ok(await isWaiting(command));
  change(() => plane.members.shift());
  t.match(await command.done, { code: 0, out: 'hyper is evacuated.' });

  plane.put('control-plane-2', { host: 'hyper' });
  operations.attention = [item('system', 'control-plane', 'stuck', 'InsufficientMemory')];
  t.match(await drover('host evacuate hyper --wait'), { code: 1, err: /control-plane is stuck: why/ });
});
