import assert from 'node:assert/strict';
import { familyOf, ipToNumber } from '../../src/common/ip.ts';
import { MINUTE } from '../../src/common/units.ts';
import { firewall } from '../../src/config/schema/sections/firewall.ts';
import { openingsOf } from '../../src/reconcile/plan/firewall/openings.ts';
import { converge, whyNotConverged, withEveryInjectedFault, withTrace } from './harness/convergence.ts';
import { configOf } from './harness/settings.ts';
import { Simulation } from './harness/simulation.ts';
import { INSTALLATION } from './harness/site.ts';
import t from './harness/tap.ts';

const WEB = { allow: [{ ports: [80] }] };
const KEY = `${INSTALLATION} w`;
const [FOREIGN_NODE, STRANGER] = ['198.51.100.7', '203.0.113.9'];

class FirewallSimulation extends Simulation {
  /** As written in the file. */
  firewall: unknown;
  /** Changes to the rest of the config. */
  more = (config) => config;
  resolved: (string | null)[] = [];

  protected override config() {
    const config = super.config();
    const pool = { ...config.pools.get('w'), firewall: this.firewall && firewall.parse(this.firewall) };
    return this.more({ ...config, pools: new Map([['w', pool]]) });
  }

  protected override lookUpPeers() {
    return this.resolved;
  }

  protected override checkCall(name, args) {
    super.checkCall(name, args);
    const { boots, filter, mark } = this.site.host.domains.get(args[0]) ?? {};
    if (name !== 'powerOn' || boots !== 0 || !this.firewall) return;
    this.checked(() => {
      assert.ok(filter?.complete && this.site.host.enforcesFilters, 'a new worker booted unfiltered');
      for (const address of mark.slot.nics[0].addresses)
        assert.ok(this.admits(address), 'its peers shut it out');
    });
  }

  set(value: unknown, settings = {}) {
    this.firewall = value;
    this.edit(settings);
  }

  admits(address: string, port = 10_250) {
    return (this.site.host.filters.get(KEY) ?? []).some(
      ({ from, ports, mac }) =>
        !mac &&
        familyOf(from.first) === familyOf(address) &&
        ipToNumber(from.first) <= ipToNumber(address) &&
        ipToNumber(address) <= ipToNumber(from.last) &&
        (!ports || (ports.first <= port && port <= ports.last)),
    );
  }

  filtered = () => this.site.workers().map(({ filter }) => filter?.complete === true);
  boots = () => this.site.workers().map(({ uuid, boots, state }) => [uuid, boots, state]);
  flagged = () => this.verdict().attention.map(({ kind, reason }) => `${kind} ${reason}`);
}

async function start(value: unknown, settings = {}, prepare = (_sim: FirewallSimulation) => {}) {
  const sim = new FirewallSimulation();
  prepare(sim);
  sim.set(value, { replicas: 1, ...settings });
  await sim.until(() => whyNotConverged(sim, sim.settings.replicas));
  return sim;
}

await t.test('adding, editing and removing it reaches workers and standbys, and restarts none', async (t) => {
  const sim = await start(undefined, { standby: 1 });
  const before = sim.boots();
  sim.set(WEB);
  await converge(sim, 1);
  t.same(sim.filtered(), [true, true]);
  t.same([sim.admits(STRANGER, 80), sim.admits(STRANGER, 81)], [true, false]);
  sim.set({ allow: [] });
  await converge(sim, 1);
  t.notOk(sim.admits(STRANGER, 80));
  sim.set(undefined);
  await converge(sim, 1);
  t.same([sim.filtered(), sim.site.host.filters.size], [[false, false], 0]);
  t.same(sim.boots(), before);
});

await t.test('a new worker changes no filter, and the last one takes it along', async (t) => {
  const sim = await start(WEB);
  sim.edit({ replicas: 3 });
  await converge(sim, 3);
  t.equal(sim.effects.filter((each) => each.startsWith('putFilter')).length, 1);
  sim.edit({ replicas: 0 });
  await converge(sim, 0);
  t.equal(sim.site.host.filters.size, 0);
});

await withEveryInjectedFault(t, 'a first worker behind a firewall', 10, async (title, fault) => {
  const sim = new FirewallSimulation();
  if (fault) sim.injectedFaults.set(fault.at, fault.kind);
  sim.set(WEB, { replicas: 1 });
  await withTrace(sim, title, () => sim.until(() => whyNotConverged(sim, 1)));
  assert.deepEqual(sim.filtered(), [true], title);
  return sim.effects.length;
});

await t.test('a filter or reference that somebody changed is put back', async (t) => {
  const sim = await start(WEB);
  const { host } = sim.site;
  const [worker] = sim.site.workers();
  const original = host.filters.get(KEY);
  for (const tamper of [
    () => host.filters.set(KEY, null),
    () => host.filters.set(KEY, original.slice(1)),
    () => Object.assign(worker, { filter: undefined }),
    () => Object.assign(worker, { filter: { pools: ['w'], complete: false } }),
    () => Object.assign(worker, { state: 'off' }) && host.filters.delete(KEY),
  ]) {
    tamper();
    host.touch();
    await sim.run(MINUTE);
    t.same([host.filters.get(KEY), sim.filtered(), worker.state], [original, [true], 'running']);
  }
});

await t.test('a peer is dropped only when the cluster says that it has gone', async (t) => {
  const sim = await start(WEB);
  const { cluster, host } = sim.site;
  t.notOk(sim.admits(FOREIGN_NODE));
  cluster.addNode({ name: 'far', addresses: [FOREIGN_NODE, 'far.example'] });
  await sim.run(MINUTE);
  t.ok(sim.admits(FOREIGN_NODE));

  sim.downUntil.cluster = sim.now + 6.5 * MINUTE;
  sim.crash();
  host.filters.set(KEY, null);
  sim.set({ allow: [{ ports: [81] }] });
  await sim.run(3 * MINUTE);
  t.same([sim.admits(FOREIGN_NODE), sim.admits(STRANGER, 81)], [true, true], 'after a restart and an edit');
  sim.loseState();
  await sim.run(3 * MINUTE);
  t.same([sim.admits(FOREIGN_NODE), sim.filtered()], [true, [true]], 'with the state lost too');

  cluster.nodes.delete('far');
  cluster.touch();
  await converge(sim, 1);
  t.notOk(sim.admits(FOREIGN_NODE));
});

await t.test('a first firewall waits for the cluster, and says so', async (t) => {
  const sim = await start(undefined);
  sim.downUntil.cluster = sim.now + 1.5 * MINUTE;
  sim.set(WEB);
  await sim.run(MINUTE);
  t.same(sim.filtered(), [false]);
  t.ok(sim.flagged().includes('pool FirewallWaiting'));
  await converge(sim, 1);
  t.same([sim.filtered(), sim.flagged()], [[true], []]);
});

await t.test("an endpoint's name is looked up, and a failed look-up forgets nothing", async (t) => {
  const sim = await start(WEB, {}, (sim) => {
    sim.more = (config) => ({ ...config, cluster: { ...config.cluster, endpoint: 'https://api.example' } });
    sim.resolved = [FOREIGN_NODE];
  });
  sim.resolved = [null];
  await sim.run(3 * MINUTE);
  t.ok(sim.admits(FOREIGN_NODE));
  sim.resolved = [STRANGER];
  await sim.run(3 * MINUTE);
  t.same([sim.admits(FOREIGN_NODE), sim.admits(STRANGER)], [false, true]);
});

await t.test(
  'a pool that leaves the config keeps its firewall, which still follows the cluster',
  async (t) => {
    const sim = await start(WEB);
    sim.more = (config) => ({ ...config, pools: new Map() });
    sim.edit({});
    sim.site.cluster.addNode({ name: 'far', addresses: [FOREIGN_NODE] });
    await sim.run(MINUTE);
    t.same([sim.filtered(), sim.admits(FOREIGN_NODE), sim.admits(STRANGER)], [[true], true, false]);
  },
);

await t.test(
  'a host that would not enforce it is flagged, boots no new worker, and loses none',
  async (t) => {
    const sim = await start(undefined);
    const { host } = sim.site;
    const [old] = sim.site.workers();
    host.enforcesFilters = false;
    old.state = 'off';
    sim.set(WEB, { replicas: 2, image: 'new' });
    await sim.run(10 * MINUTE);
    t.ok(sim.flagged().includes('pool FirewallNotEnforced'));
    t.same(
      sim.site.workers().filter(({ state }) => state === 'running'),
      [old],
    );
    t.equal(old.filter, undefined);
    host.enforcesFilters = true;
    await converge(sim, 2);
    t.same([sim.filtered(), sim.flagged()], [[true, true], []]);
  },
);

await t.test('on another machine, a worker that answers the canary is flagged', async (t) => {
  const sim = await start(WEB, {}, (sim) => {
    sim.site.host.remote = true;
    const far = (config) => ({ ...config.hosts.get('local'), uri: 'qemu+ssh://far/system' });
    sim.more = (config) => ({ ...config, hosts: new Map([['local', far(config)]]) });
    sim.resolved = [STRANGER];
  });
  t.ok(sim.admits(STRANGER), "drover's own machine is let in");
  for (const [enforced, flagged] of [
    [false, ['pool FirewallNotEnforced']],
    [true, []],
  ] as const) {
    sim.site.host.enforcesFilters = enforced;
    await sim.run(2 * MINUTE);
    t.same(sim.flagged(), flagged);
  }
});

await t.test('a NIC under DHCP is let in by its MAC, and behind a router by its lease too', async (t) => {
  // It has no network `home`, as after a rename.
  const config = configOf(new Simulation().settings);
  const vms = [
    ['w', 'lan', ['192.0.2.100']],
    ['leased', 'home', []],
    ['leased', 'home', [FOREIGN_NODE]],
  ].map(([pool, network, addresses], at) => ({
    spec: { inputs: {} },
    slot: {
      pool,
      nics: [
        { network, link: { name: 'br0' }, addresses, mac: `52:54:00:00:00:0${at}`, dhcp: network === 'home' },
      ],
    },
  }));
  const peers = ['10.0.0.0/9', '10.128.0.0/9', '10.1.0.0/16', '10.0.0.0/99', 'nonsense'];
  const sources = (pool: string) =>
    openingsOf(config, vms, pool, { allow: [], peers }).map(
      ({ mac, from }) => mac?.slice(-2) ?? `${from.first}-${from.last}`,
    );
  const ipv4 = ['10.0.0.0-10.255.255.255', '192.0.2.100-192.0.2.130'];
  const rest = ['2001:db8::100-2001:db8::130', '01', '01', '02', '02'];
  t.same(sources('leased'), [...ipv4, ...rest]);
  const routed = [...ipv4, `${FOREIGN_NODE}-${FOREIGN_NODE}`, ...rest];
  t.same(sources('w'), routed);
  vms[2].spec.inputs = { 'networks.home.vlan': 'another' };
  t.same(sources('leased'), routed, 'during a roll to another VLAN');
  vms[2].spec.inputs = {};
  vms[2].slot.nics[0].link.name = 'br1';
  t.same(sources('leased'), routed, 'during a roll to another bridge');
});
