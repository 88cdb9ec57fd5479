// drover's own NAT network: the real planner against the fake host.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { MINUTE, SECOND } from '../../src/common/units.ts';
import { preview } from '../../src/reconcile/requests/config-preview.ts';
import { dryRun } from '../../src/reconcile/requests/dry-run.ts';
import { natContract } from '../support/contracts/nat-networks.ts';
import { FakeHost } from './fakes/host.ts';
import { FileSimulation } from './harness/file-simulation.ts';
import { INJECTED_FAULTS } from './harness/simulation.ts';
import { INSTALLATION } from './harness/site.ts';
import t from './harness/tap.ts';

await t.test('the fake host', (t) => {
  const host = new FakeHost((source) => readFileSync(source));
  return natContract(t, {
    connect: (name) => host.connect(name),
    async meddle(name, ...verbs) {
      for (const verb of verbs) host.nat[verb](name);
      host.touch();
    },
    defineForeign: async (defined) =>
      host.nat.networks.set(defined.name, { installation: null, defined, running: null, autostart: false }),
    addRoute: async (address, prefix) => host.nat.routes.push({ address, prefix }),
    until: async (description, check) => assert.ok(check(), description),
  });
});

const nameOf = (octet) => `drover-${INSTALLATION}-10.77.${octet}.0-24`;
const subnet = (octet) => ({ networks: { private: { nat: true, ipv4: { subnet: `10.77.${octet}.0/24` } } } });
const ids = (sim) => sim.site.workers().map(({ uuid }) => uuid);
const attention = (sim) => sim.verdict().attention.map(({ reason }) => reason);

/** Until the one network is whole, with two Ready workers on it. */
function untilOn(sim, octet) {
  return sim.until(() => {
    const networks = sim.site.host.nat.viewFor(INSTALLATION);
    const { running, autostart, unplugged } = networks.get(nameOf(octet)) ?? {};
    if (networks.size !== 1 || !running || !autostart || unplugged.length > 0)
      return 'the network is not settled';
    const workers = sim.site.workers();
    const ready = workers.filter(
      (each) => sim.site.nodeOf(each)?.ready && each.mark.slot.nics[0].link.name === nameOf(octet),
    );
    return workers.length === 2 && ready.length === 2
      ? undefined
      : `${ready.length} of ${workers.length} are Ready on it`;
  });
}

class NatSimulation extends FileSimulation {
  constructor() {
    super();
    const pool = { networks: ['private'], rollout: { maxSurge: 0, maxUnavailable: 1 } };
    this.editFile({ ...subnet(0), dns: undefined, pools: { w: pool } }, { replicas: 2 });
  }

  /** What `drover plan` says of this edit. */
  async planFor(changes) {
    const draft = new NatSimulation();
    draft.editFile(changes);
    const { engine } = this.daemon;
    let outcomes;
    void dryRun(engine, draft.config(), new Map()).then((found) => {
      outcomes = found;
    });
    await this.until(() => (outcomes ? undefined : 'the dry run goes on'));
    return preview(engine, draft.config(), new Map(), outcomes);
  }
}

async function started() {
  const sim = new NatSimulation();
  await untilOn(sim, 0);
  await sim.run(MINUTE);
  return sim;
}

await t.test('a settled network is silent, also under a new name and with the state lost', async (t) => {
  const sim = await started();
  const [workers, before] = [ids(sim), sim.effects.length];
  await sim.run(6 * MINUTE);
  t.same([sim.effects.slice(before), sim.verdict().verdict], [[], 'healthy']);
  sim.editFile({
    networks: { private: undefined, inside: subnet(0).networks.private },
    pools: { w: { networks: ['inside'] } },
  });
  sim.loseState();
  await sim.run(3 * MINUTE);
  t.same([ids(sim), sim.effects.slice(before).filter((each) => /Nat/.test(each))], [workers, []]);
});

await t.test('a new subnet gets its network first, and the old one goes last, after any fault', async (t) => {
  const play = async (fault?) => {
    const sim = await started();
    const before = sim.effects.length;
    if (fault) sim.injectedFaults.set(before + fault.at, fault.kind);
    sim.editFile(subnet(1));
    await untilOn(sim, 1);
    return sim.effects.slice(before);
  };
  const effects = await play();
  const own = effects.flatMap((effect, at) => (/NatNetwork/.test(effect) ? at : []));
  t.equal(own.length, 2);
  t.ok(own[0] < effects.findIndex((each) => /patchNode/.test(each)));
  t.ok(own[1] > effects.findLastIndex((each) => /undefine/.test(each)));
  for (const kind of INJECTED_FAULTS) for (const at of own) await play({ kind, at });
});

await t.test('it comes back when it is stopped or undefined, even while the cluster is down', async (t) => {
  const sim = await started();
  const workers = ids(sim);
  for (const verbs of [['stop'], ['stop', 'start'], ['undefine'], ['stop', 'undefine']]) {
    sim.downUntil.cluster = sim.now + 10 * MINUTE;
    sim.crash();
    for (const verb of verbs) sim.site.host.nat[verb](nameOf(0));
    await untilOn(sim, 0);
    t.ok(sim.now < sim.downUntil.cluster - 9 * MINUTE, verbs.join());
  }
  t.same(ids(sim), workers);
});

await t.test(
  'a clash shows in the plan and the verdict, costs no worker, and passes when it ends',
  async (t) => {
    const sim = await started();
    const workers = ids(sim);
    const clean = await sim.planFor(subnet(1));
    t.same(clean.warnings, []);
    t.match(
      clean.steps.map(({ message }) => message).join(),
      `setting up a NAT network: ${nameOf(1)} does not exist`,
    );
    sim.site.host.nat.routes = [{ address: '10.77.1.128', prefix: 25 }];
    t.match((await sim.planFor(subnet(1))).warnings.join(), /can make no worker on local: .* clashes with/);
    sim.editFile(subnet(1));
    await sim.run(5 * MINUTE);
    t.same([ids(sim), attention(sim)[0]], [workers, 'SubnetClash']);
    sim.site.host.nat.stop(nameOf(0));
    sim.site.host.touch();
    await sim.run(5 * SECOND);
    t.match(
      sim.site.host.nat.viewFor(INSTALLATION).get(nameOf(0)),
      { running: Object, unplugged: { length: 0 } },
      'the old one is kept up',
    );
    sim.site.host.nat.routes = [];
    await untilOn(sim, 1);
  },
);

await t.test('a clash that comes later is a warning, and workers are still made', async (t) => {
  const sim = await started();
  sim.site.host.nat.routes = [{ address: '10.0.0.0', prefix: 8 }];
  await sim.run(2 * MINUTE);
  sim.edit({ replicas: 3 });
  await sim.run(2 * MINUTE);
  t.same([ids(sim).length, attention(sim)], [3, []]);
  t.match(sim.daemon.status.warnings, [{ reason: 'SubnetClash' }]);
});

await t.test('settings with which it does not start are tried once, and cost no worker', async (t) => {
  const sim = await started();
  const [workers, before] = [ids(sim), sim.effects.length];
  sim.site.host.nat.starts = ({ mtu }) => mtu === undefined;
  sim.editFile({ networks: { private: { mtu: 9000 } } });
  await sim.run(10 * MINUTE);
  t.equal(sim.effects.slice(before).filter((each) => /Nat/.test(each)).length, 1);
  t.same([ids(sim), attention(sim)[0]], [workers, 'NetworkChangeUndone']);
  sim.site.host.nat.starts = () => true;
  sim.edit({});
  await sim.until(() => (ids(sim).some((id) => workers.includes(id)) ? 'an old worker is left' : undefined));
});

await t.test('a router that refuses the subnet does not make its addresses look taken', async (t) => {
  const sim = new NatSimulation();
  for (let last = 10; last < 255; last++) sim.answering.add(`10.77.0.${last}`);
  await untilOn(sim, 0);
  t.same(
    sim.site.workers().flatMap(({ mark }) => mark.slot.nics[0].addresses),
    ['10.77.0.10', '10.77.0.11'],
  );
});

await t.test(
  "a refusal on the way into another machine's NAT is not taken for an open firewall",
  async (t) => {
    const sim = new NatSimulation();
    sim.site.host.remote = true;
    sim.editFile({ hosts: { local: { uri: 'qemu+ssh://far/system' } }, pools: { w: { firewall: {} } } });
    await untilOn(sim, 0);
    // This has the test packet answered.
    sim.site.host.enforcesFilters = false;
    await sim.run(3 * MINUTE);
    t.same([sim.site.workers().map(({ filter }) => filter?.complete), attention(sim)], [[true, true], []]);
  },
);
