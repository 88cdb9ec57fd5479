import type { Test } from 'tap';
import type { Hypervisor } from '../../../src/model/ports/host.ts';
import type { NatNetwork } from '../../../src/model/ports/nat-networks.ts';
import { imageOf, knownView, markFor, provision, remove, startObserving } from '../host-fixtures.ts';

export interface NatHarness {
  connect(installation: string): Hypervisor;
  /** Does to a network what a person would with virsh. */
  meddle(name: string, ...verbs: ('stop' | 'start' | 'undefine')[]): Promise<unknown>;
  /** Defines an inactive network with no mark. */
  defineForeign(network: NatNetwork): Promise<unknown>;
  addRoute(address: string, prefix: number): Promise<unknown>;
  until(description: string, check: () => unknown): Promise<unknown>;
}

export const natNetwork = (octet: number, more = {}): NatNetwork => ({
  name: `drover-home-10.77.${octet}.0-24`,
  gateways: [{ address: `10.77.${octet}.1`, prefix: 24 }],
  mtu: undefined,
  ...more,
});

export const nicOn = ({ name }: NatNetwork, last: number) => ({
  network: 'private',
  link: { kind: 'network' as const, name },
  mac: `52:54:00:77:00:${last}`,
  addresses: [`10.77.0.${last}`],
});

/** The rules of the capability NatNetworks, for any implementation. */
export async function natContract(t: Test, { connect, meddle, defineForeign, addRoute, until }: NatHarness) {
  const [host, other] = await Promise.all(['home', 'other'].map((name) => startObserving(t, connect(name))));
  const network = natNetwork(0);
  const { name } = network;
  const view = () => knownView(host).natNetworks.get(name);
  const reasons = async (nat) => (await host.checkNeeds({ links: [], nat })).map(({ reason }) => reason);
  const settled = { defined: network, running: network, autostart: true, inUse: true, unplugged: [] };
  const image = imageOf();
  const mark = markFor(image, [nicOn(network, 10)]);

  await t.test('a network passes its check before it exists, and after', async (t) => {
    t.same([await reasons(network), view()], [[], undefined]);
    await host.ensureNatNetwork(network);
    await host.ensureNatNetwork(network);
    t.same([await reasons(network), view()], [[], { ...settled, inUse: false }]);
  });

  await t.test('it stays while a domain is on it, even one that is off', async (t) => {
    await host.ensureStorage();
    await host.importImage(image, () => {});
    await provision(host, mark);
    await host.deleteNatNetwork(name);
    t.same(view(), settled);
    await host.powerOn(mark.id);
  });

  for (const [verbs, seen] of [
    [['stop'], () => view()?.running === null],
    [['stop', 'start'], () => view()?.running && view()?.unplugged[0] === mark.id],
    [['undefine'], () => view()?.defined === null],
    [['stop', 'undefine'], () => view() === undefined],
  ] as const) {
    await t.test(`it is put right after a ${verbs.join(' and ')}`, async (t) => {
      await meddle(name, ...verbs);
      await until('the view to show that', seen);
      await host.ensureNatNetwork(network);
      t.same(view(), settled);
    });
  }

  await t.test('a running network takes an MTU and IPv6', async (t) => {
    const changed = { name, mtu: 1400, gateways: [...network.gateways, { address: 'fd77::1', prefix: 64 }] };
    await host.ensureNatNetwork(changed);
    t.same(view(), { ...settled, defined: changed, running: changed });
  });

  await t.test('a clash with a route or an inactive network stops it from being made', async (t) => {
    await addRoute('10.77.2.0', 23);
    await defineForeign(natNetwork(4, { name: 'idle' }));
    for (const clashing of [natNetwork(3), natNetwork(4)]) {
      t.same(await reasons(clashing), ['SubnetClash']);
      await t.rejects(host.ensureNatNetwork(clashing), { reason: 'SubnetClash' });
    }
    t.same([...knownView(host).natNetworks.keys()], [name]);
  });

  await t.test('a network that is only defined does not keep an older one from starting again', async (t) => {
    await defineForeign(natNetwork(0, { name: 'later' }));
    t.same(await reasons(network), ['SubnetClash']);
    await meddle(name, 'stop');
    await host.ensureNatNetwork(network);
    t.same(view(), settled);
  });

  await t.test("a network that is not this installation's is never touched", async (t) => {
    const foreign = natNetwork(5);
    await defineForeign(foreign);
    await t.rejects(host.ensureNatNetwork(foreign), { reason: 'NetworkNameTaken' });
    await host.deleteNatNetwork(foreign.name);
    t.same(await reasons(foreign), ['NetworkNameTaken']);
    await remove(host, mark);
    await t.rejects(other.ensureNatNetwork(network), { reason: 'NetworkNameTaken' });
    await other.deleteNatNetwork(name);
    await host.ensureNatNetwork(network);
    t.same([view(), knownView(other).natNetworks.size], [{ ...settled, inUse: false }, 0]);
  });

  await t.test('with no domain on it, it can be deleted', async (t) => {
    await host.deleteNatNetwork(name);
    await host.deleteNatNetwork(name);
    t.equal(view(), undefined);
  });
}
