import t from 'tap';
import { MINUTE, SECOND } from '../../src/common/units.ts';
import { plan } from '../../src/reconcile/plan/plan.ts';
import { scale } from '../../src/reconcile/requests.ts';
import { serviceStatuses } from '../../src/reconcile/status/services.ts';
import { Simulation } from './simulation.ts';

await t.test('DNS is called down as soon as a worker cannot reach it', async (t) => {
  const sim = new Simulation();
  const dns = () => serviceStatuses(plan(sim.daemon.engine.world()).pass).find(({ kind }) => kind === 'dns');
  sim.edit({ replicas: 0 });
  await sim.run(10 * SECOND);
  sim.downUntil.dns = sim.now + 5 * MINUTE;
  t.equal(dns().ok, true);
  sim.request((world) => scale(world, 'w', 1));
  await sim.run(5 * SECOND);
  t.equal(dns().ok, false);
});
