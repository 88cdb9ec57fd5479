// Bundles, with the real planner against the fakes.
import assert from 'node:assert/strict';
import t from 'tap';
import { MINUTE } from '../../src/common/units.ts';
import { plan } from '../../src/reconcile/plan/plan.ts';
import { Simulation } from './simulation.ts';
import { amiss, converge, traced, withEveryMishap } from './verdict.ts';

const ids = (sim) => sim.site.workers().map(({ uuid }) => uuid);
const bundlesOf = (sim) => new Set(sim.site.workers().map(({ mark }) => mark.spec.bundleDigest));

async function started(settings) {
  const sim = new Simulation();
  sim.edit(settings);
  await sim.until(() => amiss(sim, settings.replicas));
  return sim;
}

function stallsOf(sim) {
  let stalls;
  sim.request((world) => {
    stalls = plan(world).stalls.get('w');
    return { writes: [], notes: [] };
  });
  return stalls;
}

await t.test('workers and standbys share one bundle, which a restart does not build again', async (t) => {
  const sim = await started({ replicas: 2, standby: 1, bundle: true });
  sim.crash();
  sim.edit({ replicas: 3 });
  await converge(sim, 3);
  t.match([...bundlesOf(sim)], [/^sha256:/]);
  t.same([bundlesOf(sim).size, sim.site.bundles.builds], [1, 1]);
});

await withEveryMishap(t, 'a change of version', 10, async (title, mishap) => {
  const sim = await started({ replicas: 1, bundle: true });
  const [[old], before] = [bundlesOf(sim), sim.effects.length];
  if (mishap) sim.mishaps.set(before + mishap.at, mishap.kind);
  sim.edit({ version: 'v1.34.2' });
  await traced(sim, title, () =>
    sim.until(() => (bundlesOf(sim).has(old) ? 'the old bundle' : amiss(sim, 1))),
  );
  await sim.run(MINUTE);
  assert.deepEqual([...sim.site.bundles.paths], ['/bundles/kubelet-v1.34.2-x86_64'], title);
  return sim.effects.length - before;
});

for (const [kind, settings] of Object.entries({
  'that may be taken away first': { maxSurge: 0, maxUnavailable: 1 },
  'with a retained disk': { disks: true },
  'beside a standby': { standby: 1 },
})) {
  await t.test(`a version that does not exist costs no worker ${kind}`, async (t) => {
    const sim = await started({ replicas: 2, bundle: true, ...settings });
    const before = ids(sim);
    sim.always = () => assert.deepEqual(ids(sim), before);
    sim.edit({ version: 'v1.33.99' });
    await sim.run(20 * MINUTE);
    t.match(stallsOf(sim).roll, { reason: 'ReleaseMissing', message: /keeps the old workers.*no v1.33.99/ });
    t.ok(sim.effects.filter((effect) => effect.startsWith('fetch')).length < 12, 'it backs off');
    sim.edit({ version: undefined });
    await converge(sim, 2);
    t.equal(sim.site.bundles.builds, 1, 'and the old bundle was kept meanwhile');
  });
}

await t.test('a bundle whose file has gone is built again when a host needs it', async (t) => {
  const sim = await started({ replicas: 0, bundle: true });
  sim.site.bundles.paths.clear();
  sim.site.host.images.clear();
  sim.site.host.touch();
  sim.edit({ replicas: 1 });
  await converge(sim, 1);
  t.equal(sim.site.bundles.builds, 2);
});

await t.test('going back to a version whose bundle was deleted fetches it again', async (t) => {
  const sim = await started({ replicas: 0, bundle: true });
  for (const version of ['v1.34.2', undefined]) {
    sim.edit({ version });
    await sim.run(MINUTE);
  }
  t.same([...sim.site.bundles.paths], ['/bundles/kubelet-v1.34.3-x86_64']);
  t.notMatch(sim.trace.join('\n'), 'is gone');
  t.equal(amiss(sim, 0), undefined);
});

await t.test('turning bundles on or off rolls the pool, and leaves nothing behind', async (t) => {
  const sim = await started({ replicas: 1 });
  for (const bundle of [true, false]) {
    sim.edit({ bundle });
    await sim.until(() => (bundlesOf(sim).has(undefined) === bundle ? 'an old worker' : amiss(sim, 1)));
    await converge(sim, 1);
    t.equal(sim.site.bundles.paths.size, Number(bundle));
  }
});
