// Other people's domains, networks, pools and volumes, odd, broken or hung, beside a real host's workers.
import '../../lab/sandbox/enter-as-root.ts';
import { spawn } from 'node:child_process';
import { existsSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bridge, nat, run, scratch, startLibvirt, until, virsh } from '../../lab/lab.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { MiB } from '../../src/common/units.ts';
import { ODD_METADATA } from '../support/configs/odd-metadata.ts';
import {
  domainOf,
  imageOf,
  knownView,
  markFor,
  provision,
  remove,
  startObserving,
} from '../support/host-fixtures.ts';
import {
  busyLibvirtThreads,
  hangFolder,
  helpersOf,
  hostOn,
  imageFile,
  workerFile,
} from '../support/lab/libvirt-host.ts';

t.setTimeout(900_000);
const slow = { timeout: 300_000 };
const libvirt = await startLibvirt();
await virsh('capabilities');
const host = await startObserving(t, hostOn(libvirt, 'home'));
const image = imageOf();
await host.ensureStorage();
await host.importImage(image, () => {});

const warnings = (of = host) => (knownView(of).warnings ?? []).map(({ message }) => message);
const untilNoWarning = (of = host) => until('the warning to go', () => warnings(of).length === 0, 45_000);

function withDisk(storagePool, retain = false) {
  const mark = markFor(image);
  return { ...mark, spec: { ...mark.spec, dataDisks: [{ name: 'data', size: MiB, retain, storagePool }] } };
}

async function define(command, xml) {
  const file = join(scratch(), 'definition.xml');
  writeFileSync(file, xml);
  await virsh(command, file);
}

const defineDomain = (name, more) =>
  define(
    'define',
    `<domain type="qemu"><name>${name}</name>${more}<memory>65536</memory><vcpu>2</vcpu><os><type>hvm</type></os></domain>`,
  );

async function createPool(name) {
  const folder = scratch(name);
  writeFileSync(join(folder, 'theirs.img'), Buffer.alloc(MiB));
  await virsh('pool-create-as', name, 'dir', '--target', folder);
  return folder;
}

await t.test('odd metadata costs nothing, on a foreign domain, a network or a worker', slow, async (t) => {
  const metadata = `<metadata>${ODD_METADATA.map((odd, at) => `<app xmlns="urn:app:${at}">${odd}</app>`).join('')}</metadata>`;
  await defineDomain('odd', metadata);
  await defineDomain(
    'mimic',
    `<metadata><mark xmlns="urn:drover:mark">${ODD_METADATA.join('')}</mark></metadata>`,
  );
  const ip = '<ip address="203.0.113.1" prefix="24"><dhcp><host name="a" ip="203.0.113.5"/></dhcp></ip>';
  await define('net-define', `<network><name>odd</name>${metadata}${ip}</network>`);

  const late = await startObserving(t, hostOn(libvirt, 'home'));
  const { domains, reservations } = knownView(late);
  const foreign = { cpus: 2, memory: 64 * MiB, mark: null, unreadableMark: false };
  t.has(domains, [foreign, foreign]);
  t.has(reservations.get('odd'), { entries: [{ address: '203.0.113.5' }] });
  t.same(warnings(late), []);

  const mark = await provision(host, markFor(image));
  const own = await virsh('dumpxml', mark.id);
  await define(
    'define',
    own.replace('</metadata>', () => metadata.replace('<metadata>', '')),
  );
  const theirs = () => virsh('dumpxml', mark.id).then((xml) => /<app .*<\/app>/s.exec(xml)?.[0]);
  const before = await theirs();
  await host.updateDomain({ ...mark, spec: { ...mark.spec, cpus: 2 } });
  t.has(domainOf(host, mark), { cpus: 2, mark: { id: mark.id } });
  t.equal(await theirs(), before, "a resize keeps other programs' metadata");
  await remove(host, mark);
  await virsh('undefine odd; undefine mimic; net-undefine odd');
});

await t.test('a domain or network that cannot be read is named, and only deletions wait', slow, async (t) => {
  // Once escaped, this is more than libvirt can send.
  const huge = `<metadata><app xmlns="urn:app">${'>'.repeat(1.2 * MiB)}</app></metadata>`;
  await defineDomain('huge', huge);
  await define('net-define', `<network><name>vast</name>${huge}</network>`);
  await until('both warnings', () => warnings().length === 2);
  t.match(warnings(), [/^domain huge on host hyper cannot be read/, /^libvirt network vast on host hyper/]);
  t.has(knownView(host).domains, [{ name: 'huge', cpus: 2, memory: 64 * MiB }]);
  const mark = await provision(host, markFor(image));
  await t.rejects(host.deleteVolumes(mark.id), { reason: 'StorageUnreadable', message: /domain huge/ });
  await virsh('undefine huge');
  t.same(await remove(host, mark), []);
  await virsh('net-undefine vast');
  await untilNoWarning();
});

await t.test(
  'an overlay protects its base whatever its name, and a broken volume is named',
  slow,
  async (t) => {
    const folder = await createPool('odd');
    const mark = await provision(host, markFor(image));
    const root = workerFile(libvirt.storagePath, mark, 'root.qcow2');
    const create = 'qemu-img create -f qcow2 -F qcow2 -b "$1" "$2/$(printf "<_>\\377")"';
    await run('sh', ['-c', create, 'sh', root, folder]);
    await virsh('pool-refresh', 'odd');
    t.match(await host.deleteVolumes(mark.id), [/root\.qcow2$/], 'a name that is not UTF-8');

    const file = join(folder, 'theirs.img');
    rmSync(file);
    await run('mkfifo', [file]);
    await t.rejects(host.deleteVolumes(mark.id), { reason: 'StorageUnreadable' });
    t.match(warnings(), [/^volume theirs.img in storage pool odd on host hyper cannot be read/]);
    await virsh('pool-destroy', 'odd');
    t.same(await remove(host, mark), []);
    t.notOk(existsSync(root));
    t.same(warnings(), []);
  },
);

await t.test('a retained disk is found in a pool that the config no longer names', slow, async (t) => {
  const folder = await createPool('former');
  const first = await provision(host, withDisk('former', true));
  await remove(host, first);
  const late = await startObserving(t, hostOn(libvirt, 'home'));
  const second = await provision(late, { ...withDisk(undefined, true), slot: first.slot });
  t.match(await virsh('domblklist', second.id), folder);
  await remove(late, second);
  await late.deleteDisk(first.slot.name, 'data');
  await virsh('pool-destroy', 'former');
});

await t.test('a hung pool costs a warning and one thread, and holds up only deletions', slow, async (t) => {
  const [nas] = [await createPool('nas'), await createPool('nas2'), await createPool('ssd')];
  host.setDataPools(['ssd']);
  const unused = imageOf();
  await host.importImage(unused, () => {});
  const thaw = hangFolder(t, nas);

  const late = await startObserving(t, hostOn(libvirt, 'home'));
  const old = await provision(host, markFor(image));
  t.same([warnings(), warnings(late), await busyLibvirtThreads()], [[], [], 0], 'nothing reads it unasked');
  await late.stop();

  const waits = { reason: 'StorageUnreadable', message: /^storage pool nas on host hyper does not answer/ };
  const deletion = t.rejects(host.deleteVolumes(old.id), waits);
  await host.powerOn((await provision(host, markFor(image))).id);
  await deletion;
  t.match(knownView(host).warnings, [waits]);

  // The oldest helper holds the main connection.
  process.kill(helpersOf()[0], 'SIGKILL');
  await until('the loss to show', () => !host.view().known);
  await until('a new connection', () => host.view().known);
  for (let retry = 0; retry < 25; retry++) await host.deleteVolumes(old.id).catch(() => {});
  await t.rejects(host.deleteImage(unused.digest), waits);
  t.match(await host.checkNeeds({ links: [], deletion: true }), [waits]);
  await host.powerOn((await provision(host, withDisk('ssd'))).id);
  t.match(knownView(host).warnings, [waits]);
  await until('one busy thread', async () => (await busyLibvirtThreads()) === 1, 5000);
  t.ok(existsSync(imageFile(libvirt.storagePath, unused, 'raw')));

  thaw();
  await untilNoWarning();
  t.same(await host.checkNeeds({ links: [], deletion: true }), []);
  t.same(await remove(host, old), []);
  host.setDataPools([]);
  await virsh('pool-destroy ssd; pool-destroy nas; pool-destroy nas2');
});

await t.test(
  "a data pool that hangs in somebody else's call holds up only its own disks",
  slow,
  async (t) => {
    const nas = await createPool('data');
    host.setDataPools(['data']);
    await until('the pool to show', () => knownView(host).storage.otherPools.get('data')?.promised === MiB);
    const thaw = hangFolder(t, nas);
    spawn('virsh', ['vol-info', '--pool', 'data', 'theirs.img'], { stdio: 'ignore' });
    // The first host reads this pool too, so a call of its own may be waiting as well.
    await until('that call to hang', async () => (await busyLibvirtThreads()) >= 1);

    const late = hostOn(libvirt, 'home');
    late.setDataPools(['data']);
    await startObserving(t, late);
    await late.powerOn((await provision(late, markFor(image))).id);
    await until('the warning', () => warnings(late).length > 0);
    t.match(warnings(late), [/^storage pool data on host hyper does not answer/]);
    t.notOk(knownView(late).storage.otherPools.has('data'));
    await t.rejects(late.define(withDisk('data')), { reason: 'StorageUnreadable' });
    thaw();
    await untilNoWarning(late);
    await provision(late, withDisk('data'));
  },
);

await t.test('what a VM would lack is told beforehand, and only if it is certain', slow, async (t) => {
  const remote = await startObserving(t, hostOn(await startRemoteLibvirt(), 'home'));
  const reasons = async (of, needs) =>
    (await of.checkNeeds({ links: [], ...needs })).map(({ reason }) => reason);
  const link = (kind, name) => ({ links: [{ kind, name }] });
  const device = (address) => ({ devices: [{ name: 'gpu', addresses: [address] }] });
  const share = (source) => ({ shares: [{ name: 'media', source, readOnly: false }] });

  await define('net-define', '<network><name>idle</name></network>');
  const [present] = readdirSync('/sys/bus/pci/devices');
  t.same(await reasons(host, link('network', nat.name)), []);
  t.same(await reasons(host, link('network', 'idle')), ['NetworkInactive']);
  for (const each of [host, remote]) {
    t.same(await reasons(each, link('bridge', bridge.name)), []);
    t.same(await reasons(each, link('bridge', 'br9')), ['BridgeMissing']);
    t.same(await reasons(each, device(present)), []);
    t.same(await reasons(each, device('0000:fe:1f.6')), ['DeviceMissing']);
  }

  const folder = scratch('shares');
  writeFileSync(join(folder, 'file'), '');
  symlinkSync('/home/nobody/media', join(folder, 'link'));
  t.same(await reasons(host, share(folder)), []);
  for (const name of ['absent', 'file'])
    t.same(await reasons(host, share(join(folder, name))), ['ShareMissing']);
  for (const hidden of ['/home/nobody/media', '/tmp/no-such-share', join(folder, 'link')])
    t.same(await reasons(host, share(hidden)), [], `the service cannot see ${hidden}`);
  t.same(await reasons(remote, share(join(folder, 'absent'))), []);

  const thaw = hangFolder(t, folder);
  const answers = Promise.all([1, 2, 3].map(() => reasons(host, share(join(folder, 'absent')))));
  t.equal(await until('a probe', () => run('pgrep', ['-cx', 'stat'])), '1');
  t.same(await answers, [[], [], []], 'a hung share counts as present');
  thaw();

  const began = performance.now();
  await reasons(remote, { ...link('bridge', bridge.name), ...device(present) });
  await reasons(host, share(folder));
  t.comment(`a bridge, a device and a share: ${(performance.now() - began).toFixed(1)} ms`);
});
