import type { Test } from 'tap';
import type { Opening } from '../../../src/model/ports/firewall.ts';
import type { Hypervisor } from '../../../src/model/ports/host.ts';
import {
  domainOf,
  imageOf,
  knownView,
  markFor,
  provision,
  remove,
  startObserving,
} from '../host-fixtures.ts';

export const OPENINGS: Opening[] = [
  { protocol: 'all', from: { first: '192.0.2.100', last: '192.0.2.199' } },
  { protocol: 'all', from: { first: '0.0.0.0', last: '255.255.255.255' }, mac: '52:54:0a:0b:0c:0d' },
  { protocol: 'tcp', from: { first: '::', last: '::ffff:c000:201' }, ports: { first: 80, last: 80 } },
  { protocol: 'udp', from: { first: '10.0.0.1', last: '10.0.0.1' }, ports: { first: 1, last: 65_535 } },
  { protocol: 'icmp', from: { first: '2001:db8::', last: '2001:db8::ff' } },
];

/** The Hypervisor port's rules for firewalls. `network` is a libvirt network, and the host has the bridge br0. */
export async function firewallContract(
  t: Test,
  connect: (installation: string) => Hypervisor,
  network: string,
) {
  const host = await startObserving(t, connect('walled'));
  const image = imageOf();
  await host.ensureStorage();
  await host.importImage(image, () => {});
  const mark = await provision(
    host,
    markFor(image, [
      { network: 'a', link: { kind: 'network', name: network }, mac: '52:54:00:00:0f:01', addresses: [] },
      { network: 'b', link: { kind: 'bridge', name: 'br0' }, mac: '52:54:00:00:0f:02', addresses: [] },
    ]),
  );
  const filters = (of = host) => Object.fromEntries(knownView(of).filters ?? []);
  const seen = () => [domainOf(host, mark)?.state, domainOf(host, mark)?.filter];
  const filtered = { pools: ['w'], complete: true };

  await t.test('a filter reads back as it was put, and only for its installation', async (t) => {
    await host.putFilter('w', []);
    t.strictSame(filters(), { w: [] });
    await host.putFilter('w', OPENINGS);
    await host.putFilter('w', OPENINGS);
    t.strictSame(filters(), { w: OPENINGS });
    t.strictSame(filters(await startObserving(t, connect('walled'))), { w: OPENINGS });
    const other = await startObserving(t, connect('wall'));
    await other.deleteFilter('w');
    t.strictSame(filters(other), {});
    await t.rejects(other.setFilter(mark.id, 'w'), { reason: 'NotOurs' });
  });

  await t.test('a domain that is off keeps its filter from being deleted, and starts with it', async (t) => {
    await host.setFilter(mark.id, 'w');
    await host.setFilter(mark.id, 'w');
    await host.deleteFilter('w');
    t.strictSame(filters(), { w: OPENINGS });
    await host.powerOn(mark.id);
    t.strictSame(seen(), ['running', filtered]);
  });

  await t.test('a running domain loses and gets its filter', async (t) => {
    await host.setFilter(mark.id, null);
    t.strictSame(seen(), ['running', undefined]);
    await host.setFilter(mark.id, 'w');
    t.strictSame(seen(), ['running', filtered]);
  });

  await t.test('a saved domain is restored with the filter that it has by then', async (t) => {
    await host.save(mark.id);
    await host.setFilter(mark.id, null);
    await host.deleteFilter('w');
    await host.deleteFilter('w');
    t.strictSame([...seen(), filters()], ['saved', undefined, {}]);
    await host.powerOn(mark.id);
    await host.save(mark.id);
    await host.putFilter('w', []);
    await host.setFilter(mark.id, 'w');
    t.strictSame(seen(), ['saved', filtered]);
    await host.powerOn(mark.id);
    t.strictSame(seen(), ['running', filtered]);
  });

  await remove(host, mark);
  await host.deleteFilter('w');
  await host.deleteImage(image.digest);
}
