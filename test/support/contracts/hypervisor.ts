import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import type { Test } from 'tap';
import { GiB, MiB } from '../../../src/common/units.ts';
import type { Hypervisor } from '../../../src/model/ports/host.ts';
import {
  domainOf,
  folder,
  imageOf,
  knownView,
  markFor,
  provision,
  remove,
  rolesOf,
  seed,
  startObserving,
} from '../host-fixtures.ts';
import { dataDiskContract } from './data-disk.ts';
import { inPlaceContract } from './in-place.ts';
import { memberVolumeContract } from './member-volumes.ts';

export interface HypervisorHarness {
  /** A new, unstarted Hypervisor. Every one that it returns connects to the same host. */
  connect(installation: string): Hypervisor;
  /** A libvirt network that serves DHCP, with two free addresses in each family, IPv4 first. */
  network?: { name: string; addresses: [string[], string[]] };
}

/** The rules of the Hypervisor port, for any implementation. */
export async function hypervisorContract(t: Test, { connect, network }: HypervisorHarness): Promise<void> {
  const host = connect('home');
  const image = imageOf();
  const imageState = (digest: string) => knownView(host).storage?.images.get(digest);

  await t.test('storage is null until it is ensured', async (sub) => {
    await startObserving(t, host);
    sub.equal(knownView(host).storage, null);
    await host.ensureStorage();
    await host.ensureStorage();
    sub.ok(Number(knownView(host).storage?.available) > 0);
  });

  await t.test('an image is imported once, with progress', async (t) => {
    const reports: unknown[] = [];
    await host.importImage(image, (progress) => reports.push(progress));
    t.same(reports.at(-1), { done: 2 * MiB, total: 2 * MiB });
    t.has(imageState(image.digest), { complete: true, inUse: false });
    t.ok((imageState(image.digest)?.size ?? 0) > 0, 'its size is known');
    await host.importImage({ ...image, source: join(folder, 'absent') }, () => t.fail('read again'));
  });

  await t.test('an image with the wrong checksum is never used', async (t) => {
    const wrong = { ...imageOf(), digest: imageOf().digest };
    await t.rejects(
      host.importImage(wrong, () => {}),
      { reason: 'ChecksumMismatch' },
    );
    t.notOk(imageState(wrong.digest)?.complete);
    await t.rejects(host.createVolumes(markFor(wrong), seed), { reason: 'ImageMissing' });
  });

  await t.test('workers share a bundle, which is kept until the last of them has gone', async (t) => {
    const archive = Buffer.concat([Buffer.alloc(257), Buffer.from('ustar'), randomBytes(16)], 10_240);
    const bundle = { ...imageOf(archive), archive: 'bundle' };
    const marks = [markFor(image), markFor(image)];
    for (const { spec } of marks) spec.bundleDigest = bundle.digest;
    await t.rejects(host.createVolumes(marks[0], seed), { reason: 'ImageMissing' });
    await host.importImage(bundle, () => {});
    for (const mark of marks) await host.powerOn((await provision(host, mark)).id);
    t.same(
      marks.map((mark) => domainOf(host, mark)?.state),
      ['running', 'running'],
    );
    for (const mark of marks) {
      await host.deleteImage(bundle.digest);
      t.has(imageState(bundle.digest), { complete: true, inUse: true });
      await remove(host, mark);
    }
    await host.deleteImage(bundle.digest);
    t.equal(imageState(bundle.digest), undefined);
  });

  await t.test('each step of the lifecycle can be repeated, and shows in the view at once', async (t) => {
    const mark = markFor(image);
    const twice = (step: () => Promise<unknown>) => step().then(step);
    await twice(() => host.define(mark));
    t.strictSame(domainOf(host, mark), {
      uuid: mark.id,
      name: mark.slot.name,
      state: 'off',
      cpus: 1,
      memory: 64 * MiB,
      autostart: false,
      mark,
      unreadableMark: false,
    });
    await twice(() => host.createVolumes(mark, seed));
    t.same(rolesOf(host, mark), ['console', 'root', 'seed']);
    t.ok(Number(knownView(host).storage?.promised) >= GiB + 2 * MiB);
    await twice(() => host.powerOn(mark.id));
    t.has(domainOf(host, mark), { state: 'running', autostart: true });
    await twice(() => host.restoreVolumes(mark, seed));
    await twice(() => host.shutdown(mark.id));
    t.equal(domainOf(host, mark)?.autostart, false);
    await twice(() => host.powerOff(mark.id));
    t.equal(domainOf(host, mark)?.state, 'off');
    await twice(async () => t.same(await host.deleteVolumes(mark.id), []));
    t.notOk(knownView(host).storage?.volumes.has(mark.id));
    await twice(() => host.undefine(mark.id));
    t.equal(domainOf(host, mark), undefined);
  });

  await t.test('what is already gone can be removed, but not started', async (t) => {
    const mark = markFor(image);
    await host.shutdown(mark.id);
    t.same(await remove(host, mark), []);
    await host.deleteImage(imageOf().digest);
    t.same(await host.readConsole(mark.id, 0, 10), { data: Buffer.alloc(0), next: 0 });
    await t.rejects(host.powerOn(mark.id), { reason: 'DomainMissing' });
    await t.rejects(host.updateDomain(mark), { reason: 'DomainMissing' });
  });

  await dataDiskContract(t, host, image);
  await inPlaceContract(t, host, image);
  await memberVolumeContract(t, host, image, connect);

  await t.test('a running worker keeps its definition and its disks', async (t) => {
    const mark = await provision(host, markFor(image));
    await host.powerOn(mark.id);
    await t.rejects(host.undefine(mark.id), { reason: 'DomainRunning' });
    await t.rejects(host.deleteVolumes(mark.id), { reason: 'DomainRunning' });
    await t.rejects(host.createVolumes(mark, seed), { reason: 'DomainRunning' });
    t.same(rolesOf(host, mark), ['console', 'root', 'seed']);
    await remove(host, mark);
  });

  await t.test('a standby is saved with autostart off, and is restored with its newest mark', async (t) => {
    const plain = markFor(image);
    const mark = await provision(host, { ...plain, role: 'standby', spec: { ...plain.spec, standby: {} } });
    await host.powerOn(mark.id);
    t.equal(await host.pingStandby(mark.id, true), false, 'a guest that is not waiting does not answer');
    await host.save(mark.id);
    await host.save(mark.id);
    await host.powerOff(mark.id);
    t.has(domainOf(host, mark), { state: 'saved', autostart: false });
    t.equal(await host.pingStandby(mark.id, false), false);
    await t.rejects(host.createVolumes(mark, seed), { reason: 'DomainRunning' });
    await host.updateDomain({ ...mark, role: 'active', revision: 2 });
    await host.powerOn(mark.id);
    t.has(domainOf(host, mark), { state: 'running', autostart: true, mark: { role: 'active' } });
    await host.save(mark.id);
    await remove(host, mark);
    t.equal(domainOf(host, mark), undefined);
  });

  await t.test('define leaves a domain as it is, and updateDomain changes it', async (t) => {
    const mark = markFor(image);
    const spec = {
      ...mark.spec,
      cpus: 2,
      memory: 100 * MiB + 1,
      inputs: { '<a b="c">': "&amp; 'é😀\uffff\0 ]]>" },
    };
    const changed = { ...mark, revision: 2, spec };
    await host.define(mark);
    await host.define(changed);
    t.strictSame(domainOf(host, mark)?.mark, mark);
    await host.updateDomain(changed);
    t.has(domainOf(host, mark), { cpus: 2, memory: spec.memory });
    t.strictSame(domainOf(host, mark)?.mark, changed);
    await remove(host, mark);
  });

  await t.test('a name that another domain has is refused', async (t) => {
    const holder = markFor(image);
    await host.define(holder);
    await t.rejects(host.define({ ...markFor(image), slot: holder.slot }), { reason: 'NameTaken' });
    t.strictSame(domainOf(host, holder)?.mark, holder);
    await remove(host, holder);
  });

  await t.test('a disk smaller than its image is refused', async (t) => {
    const mark = markFor(image);
    mark.spec.disk = MiB;
    await t.rejects(host.createVolumes(mark, seed), { reason: 'DiskTooSmall', message: /1MiB.*2MiB/ });
    t.same(rolesOf(host, mark), []);
  });

  await t.test('an image stays for as long as it is in use', async (t) => {
    const own = imageOf();
    await host.importImage(own, () => {});
    const mark = await provision(host, markFor(own));
    await host.deleteImage(own.digest);
    t.has(imageState(own.digest), { complete: true, inUse: true });
    await remove(host, mark);
    await host.deleteImage(own.digest);
    t.equal(imageState(own.digest), undefined);
  });

  await t.test('another installation sees a worker as foreign, and cannot touch it', async (t) => {
    const mark = await provision(host, markFor(image));
    const other = await startObserving(t, connect('home-2'));
    t.has(domainOf(other, mark), { name: mark.slot.name, mark: null, unreadableMark: false });
    t.has(knownView(other).storage, { promised: knownView(host).storage?.promised });
    t.same([knownView(other).storage?.volumes.size, knownView(other).storage?.images.size], [0, 0]);
    for (const call of ['powerOn', 'shutdown', 'powerOff', 'deleteVolumes', 'undefine'] as const) {
      await t.rejects(other[call](mark.id), { reason: 'NotOurs' }, call);
    }
    await t.rejects(other.updateDomain(mark), { reason: 'NotOurs' });
    await t.rejects(other.changeDomain(mark), { reason: 'NotOurs' });
    await t.rejects(other.runInGuest(mark.id, 'true', 1000), { reason: 'NotOurs' });
    await other.deleteImage(image.digest);

    const restarted = await startObserving(t, connect('home'));
    t.strictSame(domainOf(restarted, mark)?.mark, mark);
    t.same(rolesOf(restarted, mark), ['console', 'root', 'seed']);
    t.has(knownView(restarted).storage?.images.get(image.digest), { complete: true, inUse: true });
    await remove(host, mark);
  });

  await t.test('a NIC on a bridge needs no reservation', async (t) => {
    const before = knownView(host).reservations;
    const link = { kind: 'bridge', name: network?.name ?? 'br0' } as const;
    await host.reserve([{ network: 'lan', link, mac: '52:54:00:00:00:09', addresses: ['192.0.2.109'] }]);
    t.same(knownView(host).reservations, before);
  });

  if (!network) return;
  await t.test('a missing network is told beforehand', async (t) => {
    const check = (name: string) => host.checkNeeds({ links: [{ kind: 'network', name }] });
    t.same(await check(network.name), []);
    t.match(await check('absent'), [{ reason: 'NetworkMissing', message: /absent/ }]);
  });

  await t.test("reservations follow their MAC, and never displace another's", async (t) => {
    const [first = [], second = []] = network.addresses;
    const link = { kind: 'network', name: network.name } as const;
    const nic = { network: 'lan', link, mac: '52:54:00:00:00:01', addresses: first };
    const rival = { ...nic, mac: '52:54:00:00:00:02' };
    const entries = () => knownView(host).reservations.get(network.name)?.entries;
    const held = (addresses: string[]) =>
      addresses.map((address) => ({ mac: nic.mac, address, complete: true }));
    t.same(knownView(host).reservations.get(network.name)?.families, ['ipv4', 'ipv6']);
    await host.reserve([nic]);
    await host.reserve([nic]);
    await t.rejects(host.reserve([rival]), { reason: 'AddressTaken' });
    await host.release([rival]);
    t.same(entries(), held(first));
    t.same(await host.leaseHolders(network.name, first[0] ?? ''), [], 'a reservation is no lease');
    await host.reserve([{ ...nic, addresses: second }]);
    t.same(entries(), held(second));
    await host.release([nic]);
    await host.release([nic]);
    t.same(entries(), []);

    const onMissingNetwork = { ...nic, link: { ...link, name: 'absent' } };
    await t.rejects(host.reserve([onMissingNetwork]), { reason: 'NetworkMissing' });
    await host.release([onMissingNetwork]);
  });
}
