// Workers whose addresses come from a router, or from libvirt's DHCP server.
import assert from 'node:assert/strict';
import { MINUTE } from '../../src/common/units.ts';
import { nodeAddresses } from '../../src/model/formats/worker.ts';
import { deleteWorker } from '../../src/reconcile/requests/pools-and-workers.ts';
import { withTrace } from './harness/convergence.ts';
import { FileSimulation } from './harness/file-simulation.ts';
import { INJECTED_FAULTS } from './harness/simulation.ts';
import { ZONE } from './harness/site.ts';
import t from './harness/tap.ts';

const PRINTER = { mac: '00:11:22:33:44:55', address: '192.0.2.50' };
const LINKS = { bridge: { libvirtNetwork: undefined, bridge: 'br0' }, libvirt: {} };

class DhcpSimulation extends FileSimulation {
  /** By worker: an address that its guest takes, and tells its Node, without a lease. */
  readonly stolen = new Map<string, string>();
  readonly leases = this.site.host.leases;
  #next = 200;

  macOf = (name) => this.named(name).mark.slot.nics[0].mac;
  inDns = (name) => this.site.zone.get(`${name}.${ZONE}`, 'A');
  certified = (name) =>
    this.daemon?.status.csrAllowlist?.identities.find((each) => each.name === name)?.addresses;
  attention = () => this.verdict().attention.map(({ name, message }) => `${name}: ${message}`);

  #running() {
    const running = this.site
      .workers()
      .filter(({ state, mark }) => state === 'running' && mark.slot.nics[0].dhcp);
    return running.map((domain) => {
      const { mac } = domain.mark.slot.nics[0];
      if (!this.leases.has(mac)) this.leases.set(mac, `192.0.2.${this.#next++}`);
      return { domain, mac, address: this.stolen.get(domain.name) ?? this.leases.get(mac) };
    });
  }

  protected override tick() {
    super.tick();
    for (const { domain, address } of this.#running()) {
      const node = this.site.nodeOf(domain);
      if (node && node.addresses[0] !== address)
        this.site.cluster.changeNode(node.name, { addresses: [address] });
    }
  }

  protected override macsAnswering(wanted) {
    return [...this.#running(), PRINTER].flatMap(({ mac, address }) => (address === wanted ? mac : []));
  }

  async settle(size) {
    const unmet = () => {
      const workers = this.site.workers();
      const behind = workers.find(({ name, mark }) => {
        const lease = this.leases.get(this.macOf(name));
        const known = [this.inDns(name), this.certified(name), nodeAddresses(mark.slot)];
        return !lease || known.some((addresses) => addresses?.join() !== lease);
      });
      if (behind) return `${behind.name} is behind its lease`;
      return workers.length === size && this.verdict()?.attention.length === 0
        ? undefined
        : 'it is not healthy';
    };
    await this.until(unmet);
    await this.run(MINUTE);
    const before = this.effects.length;
    await this.run(3 * MINUTE);
    assert.deepEqual(this.effects.slice(before), [], 'it went on writing once settled');
    assert.equal(unmet(), undefined);
    // A, TXT and PTR for each, and the site's foreign record.
    assert.equal(this.site.zone.records.size, 3 * size + 1, 'a DNS record was left behind');
  }
}

const dhcpOn = (link) => ({
  networks: { lan: { ...LINKS[link], ipv4: 'dhcp', ipv6: undefined } },
  pools: { w: { networks: ['lan'] } },
});

async function start(link = 'bridge', replicas = 2, more = {}) {
  const sim = new DhcpSimulation();
  sim.editFile(dhcpOn(link));
  sim.editFile(more, { replicas });
  await withTrace(sim, 'starting', () => sim.settle(replicas));
  return sim;
}

const CHANGES = {
  'a new worker': (sim) => sim.edit({ replicas: 3 }),
  'a new lease': (sim) => sim.leases.set(sim.macOf('w-1'), '192.0.2.77'),
  "two workers getting each other's address": (sim) => {
    const [one, other] = sim.names().map(sim.macOf);
    const [first, second] = [sim.leases.get(one), sim.leases.get(other)];
    sim.leases.set(one, second).set(other, first);
  },
};

for (const [name, change] of Object.entries(CHANGES)) {
  await t.test(`DNS and certificates follow ${name}, whatever goes wrong`, async (t) => {
    const play = async (link, kind?, at?) => {
      const sim = await start(link);
      const [before, ids] = [sim.effects.length, sim.site.workers().map(({ uuid }) => uuid)];
      if (kind) sim.injectedFaults.set(before + at, kind);
      change(sim);
      await withTrace(sim, `${kind} at ${at}`, () => sim.settle(sim.settings.replicas));
      assert.ok(
        ids.every((id) => sim.records.workers.has(id)),
        'a worker was replaced',
      );
      return sim.effects.length - before;
    };
    t.ok((await play('libvirt')) > 2, "with libvirt's leases");
    const effects = await play('bridge');
    const kinds = [...INJECTED_FAULTS, 'lostState'];
    const stride = Number(process.env.DROVER_SIM_STRIDE ?? 4);
    for (const [offset, kind] of kinds.entries())
      for (let at = offset % stride; at < effects; at += stride) await play('bridge', kind, at);
    t.ok(effects > 2, `with ${kinds.length} kinds of fault among ${effects} effects`);
  });
}

for (const link of Object.keys(LINKS)) {
  await t.test(`on a ${link} network, a guest gets nothing for another machine's address`, async (t) => {
    const sim = await start(link);
    const [, other] = sim.names();
    const victims = {
      [PRINTER.address]:
        link === 'bridge' ? /the machine with the MAC 00:11:22:33:44:55 has it/ : /leased it to nobody/,
      [sim.inDns(other)[0]]: new RegExp(`that is the address of ${other}`),
      '192.0.2.104': /that is the address of the Node w-3/,
    };
    for (const [address, cause] of Object.entries(victims)) {
      sim.stolen.set('w-1', address);
      sim.always = () => {
        assert.ok(![sim.inDns('w-1'), sim.certified('w-1')].flat().includes(address));
        assert.deepEqual(sim.inDns(other), [sim.leases.get(sim.macOf(other))], 'its victim keeps its record');
      };
      await sim.run(3 * MINUTE);
      t.match(sim.attention(), [cause], address);
      t.same(sim.inDns('w-1'), [], 'and the address that it gave up has gone');
    }
    sim.stolen.clear();
    await sim.settle(2);
  });
}

await t.test('the address of a worker that is off can pass to another', async (t) => {
  const sim = await start('bridge', 2, { pools: { w: { repair: { action: 'none' } } } });
  const [, other] = sim.names();
  const address = sim.inDns(other)[0];
  assert.ok(
    sim.request(({ records }) => ({
      writes: [{ kind: 'putPool', pool: { ...records.pools.get('w'), paused: true } }],
      events: [],
    })),
  );
  sim.named(other).state = 'off';
  sim.site.host.touch();
  sim.leases.set(sim.macOf('w-1'), address).delete(sim.macOf(other));
  await sim.run(MINUTE);
  t.same([sim.certified('w-1'), sim.certified(other)], [[address], []]);
});

await t.test('a name keeps its MAC, even through lost state, and a reservation of it stays', async (t) => {
  const sim = await start('libvirt', 1);
  const { uuid } = sim.named('w-1');
  const reservation = { mac: sim.macOf('w-1'), address: sim.inDns('w-1')[0] };
  sim.site.host.reservations.push(reservation);
  assert.ok(sim.request((world) => deleteWorker(world, 'w-1', { shrink: true, force: false })));
  await sim.until(() => (sim.records.workers.size > 0 ? 'it is still there' : undefined));
  sim.loseState();
  await sim.settle(1);
  t.not(sim.named('w-1').uuid, uuid);
  t.same([sim.macOf('w-1'), ...sim.inDns('w-1')], [reservation.mac, reservation.address]);
  t.ok(sim.site.host.reservations.includes(reservation));
});

await t.test('a roll to DHCP keeps the old workers until a new one has its address', async (t) => {
  const sim = new DhcpSimulation();
  sim.edit({ replicas: 2 });
  await sim.run(2 * MINUTE);
  const old = sim.names();
  sim.downUntil.network = sim.now + 10 * MINUTE;
  sim.editFile(dhcpOn('bridge'));
  await sim.run(9 * MINUTE);
  t.same(sim.names().slice(0, 2), old);
  t.match(sim.attention().join(), /asking the network who has its address/);
  await sim.settle(2);
  t.ok(sim.site.workers().every(({ mark }) => mark.slot.nics[0].dhcp));
});

await t.test('a scale-up rewrites a firewall once', async (t) => {
  const sim = await start('bridge', 2, {
    hosts: { local: { maxParallelBoots: 1 } },
    pools: { w: { firewall: {} } },
  });
  const before = sim.effects.length;
  sim.edit({ replicas: 5 });
  await sim.settle(5);
  t.equal(sim.effects.slice(before).filter((each) => each.startsWith('putFilter')).length, 1);
});
