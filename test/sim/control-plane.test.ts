// What a control plane does when it is asked for something unwise, or cannot know enough.
import { DAY, HOUR, MINUTE } from '../../src/common/units.ts';
import { preview } from '../../src/reconcile/requests/config-preview.ts';
import { replaceMember } from '../../src/reconcile/requests/control-plane.ts';
import { planeConfigOf } from './harness/control-plane/settings.ts';
import { PlaneSimulation } from './harness/control-plane/simulation.ts';
import t from './harness/tap.ts';

async function settled(settings = {}) {
  const sim = new PlaneSimulation(settings);
  await sim.settle(6000);
  const before = sim.effects.length;
  const destructive = () =>
    sim.effects
      .slice(before)
      .filter((effect) => /^(shutdown|powerOff|undefine|delete|removeMember)/.test(effect));
  const reasons = () => sim.verdict().attention.map(({ reason }) => reason);
  const places = () => sim.members.domains().map(({ hostName, domain }) => `${hostName} ${domain.state}`);
  const planOf = (changes) =>
    preview(sim.daemon.engine, planeConfigOf({ ...sim.plane, ...changes }), new Map());
  return { sim, destructive, reasons, places, planOf };
}

await t.test('members are spread over the hosts, also over those that come later', async (t) => {
  const { sim, places } = await settled({ replicas: 3, hosts: 1 });
  t.same(places(), Array(3).fill('local running'));
  sim.invariants.strict = true;
  sim.editPlane({ hosts: 3 });
  await sim.settle(MINUTE);
  t.same(places().sort(), ['local running', 'second running', 'third running']);
});

await t.test('a plan spells a change out, and a bad one is refused', async (t) => {
  const { planOf, destructive } = await settled({ replicas: 3 });
  t.has(planOf({ replicas: 1 }), { removes: ['control-plane-3', 'control-plane-2'], replaces: [] });
  t.equal(planOf({ version: 'v1.34.3' }).replaces.length, 3);
  t.match(planOf({ replicas: 1, memory: '3GiB' }).warnings.join(), /only member, so the API is away/);
  t.throws(() => planOf({ version: 'v1.35.1' }), /cannot skip from v?1.33 to v?1.35/);
  t.throws(() => planOf({ version: 'v1.33.1' }), /cannot go down/);
  t.same(destructive(), []);
});

await t.test('no member goes for a successor that cannot be made', async (t) => {
  for (const mistake of ['checksum', 'memory'] as const) {
    const { sim, destructive } = await settled();
    sim.editPlane({ mistake });
    await sim.run(5 * MINUTE);
    t.same([destructive(), sim.verdict().verdict], [[], 'attention'], mistake);
  }
});

await t.test(
  'a flag that no API server starts with costs one member of three, until it is undone',
  async (t) => {
    const { sim } = await settled({ replicas: 3 });
    sim.editPlane({ mistake: 'flag' });
    await sim.run(10 * MINUTE);
    t.equal(sim.members.domains().filter((member) => sim.members.isServing(member)).length, 2);
    sim.editPlane({ mistake: undefined });
    await t.resolves(sim.settle());
  },
);

await t.test('the only member stays while its successor on another host cannot serve', async (t) => {
  const { sim, places } = await settled();
  sim.ask('evacuate', 'local');
  sim.editPlane({ mistake: 'flag' });
  await sim.run(3 * MINUTE);
  t.ok(sim.members.isServing(sim.members.domains()[0]));
  sim.editPlane({ mistake: undefined });
  await sim.settle(20_000);
  t.same(places(), ['second running']);
});

await t.test('members that drover cannot reach are left alone', async (t) => {
  const { sim, destructive, reasons } = await settled({ replicas: 3 });
  sim.members.etcd.cutOff = true;
  await sim.run(10 * MINUTE);
  t.same(destructive(), []);
  t.ok(reasons().includes('QuorumLost'));
});

await t.test('a replacement that waits for quorum does not go ahead on a moment of silence', async (t) => {
  const { sim, destructive } = await settled({ replicas: 3 });
  sim.loseHost('third', true);
  await sim.run(20_000);
  t.ok(sim.request((world) => replaceMember(world, 'control-plane-1', false)));
  for (const cutOff of [false, true, false]) {
    sim.members.etcd.cutOff = cutOff;
    await sim.run(MINUTE);
  }
  t.same(destructive(), []);
  sim.regainHost('third');
  await sim.settle(20_000);
  t.ok(destructive().includes('undefine control-plane-1'));
});

await t.test('the only member, once it hangs, is replaced when that is asked for', async (t) => {
  const { sim, destructive, reasons } = await settled();
  sim.harm(sim.members.domains()[0], 'breakRoot');
  await sim.run(3 * MINUTE);
  t.same(destructive(), []);
  t.match(
    sim
      .verdict()
      .attention.map(({ message }) => message)
      .join(),
    /drover replace control-plane-1/,
    `${reasons()}`,
  );
  sim.request((world) => replaceMember(world, 'control-plane-1', false));
  await sim.settle();
  t.equal(sim.members.etcd.clusters.length, 1);
});

await t.test("a host's member stops with it only if etcd can spare it", async (t) => {
  const { sim, places } = await settled({ replicas: 3 });
  for (const host of ['second', 'third']) {
    sim.ask('stop', host);
    await sim.run(MINUTE);
  }
  t.same(places(), ['local running', 'second off', 'third running']);
  for (const host of ['second', 'third']) sim.ask('start', host);
  await t.resolves(sim.settle());
});

await t.test('snapshots follow the schedule, and only the newest stay', async (t) => {
  const { sim } = await settled({ every: '1h' });
  const { local, s3, taken } = sim.members.snapshots;
  for (const _ of [1, 2, 3]) {
    sim.site.now += HOUR;
    await sim.run(MINUTE);
  }
  const newest = [...taken.keys()].slice(2);
  t.same([taken.size, [...local], [...s3]], [4, newest, newest]);
});

await t.test('certificates that ran out while all was off are renewed, on the same data', async (t) => {
  const { sim } = await settled({ replicas: 3 });
  sim.crash(0);
  sim.site.now += 400 * DAY;
  await sim.run(MINUTE);
  await sim.settle();
  t.equal(sim.members.etcd.clusters.length, 1);
});

await t.test('with only its keys left, a cluster asks for a restore', async (t) => {
  const { sim } = await settled({ replicas: 3 });
  const [snapshot] = sim.members.snapshots.s3;
  for (const member of sim.members.domains()) sim.harm(member, 'destroy');
  sim.loseState();
  await sim.run(3 * MINUTE);
  t.match(sim.daemon.status.controlPlane, {
    phase: 'Degraded',
    message: /no members left, and must be restored/,
    lastSnapshot: String,
  });
  t.ok(await sim.restore(snapshot));
  await sim.run(10 * MINUTE);
  t.equal(sim.daemon.status.controlPlane.phase, 'Ready');
  t.same(
    sim.daemon.status.warnings.map(({ reason }) => reason),
    Array(3).fill('KeysLeft'),
  );
});
