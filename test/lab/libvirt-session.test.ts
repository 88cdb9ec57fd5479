import '../../lab/sandbox/enter.ts';
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:http';
import { homedir } from 'node:os';
import { join } from 'node:path';
import t from 'tap';
import { run, scratch, startLibvirt, until, virsh } from '../../lab/lab.ts';
import { MiB } from '../../src/common/units.ts';
import { hypervisorContract } from '../support/contracts/hypervisor.ts';
import { natNetwork } from '../support/contracts/nat-networks.ts';
import {
  domainOf,
  imageOf,
  knownView,
  markFor,
  provision,
  remove,
  rolesOf,
  seed,
  startObserving,
} from '../support/host-fixtures.ts';
import { filesOf, helpersOf, hostOn, imageFile, workerFile } from '../support/lab/libvirt-host.ts';

t.setTimeout(900_000);
const slow = { timeout: 300_000 };
const libvirt = await startLibvirt();
const pool = libvirt.storagePath;
const quiet = () => {};
// libvirt's first look at QEMU is slow, and no test should pay for it.
await virsh('capabilities');

await t.test('the port, on qemu:///session', slow, (t) =>
  hypervisorContract(t, { connect: (installation) => hostOn(libvirt, installation) }),
);

const host = await startObserving(t, hostOn(libvirt, 'home'));
const image = imageOf();
await host.importImage(image, quiet);
const worker = () => provision(host, markFor(image));
const imageState = ({ digest }) => knownView(host).storage?.images.get(digest);

await t.test('a session can have no NAT network', async (t) => {
  await t.rejects(host.ensureNatNetwork(natNetwork(0)), {
    reason: 'NatUnavailable',
    message: /use qemu:...system/,
  });
});

await t.test(
  'a worker has a private seed, an overlay, and a console that can be followed',
  slow,
  async (t) => {
    const link = { kind: 'bridge', name: 'br0' } as const;
    const mark = markFor(image, [{ network: 'lan', link, mac: '52:54:00:00:00:01', addresses: [] }]);
    const files = { ...seed, 'network-config': 'é\n'.repeat(200_000), empty: '' };
    await host.define({ ...mark, tokenSecret: 'hush' });
    await host.createVolumes(mark, files);
    t.notMatch(await virsh('dumpxml', mark.id), 'hush');

    const iso = workerFile(pool, mark, 'seed.iso');
    const out = scratch('seed');
    await run('xorriso', ['-osirrox', 'on', '-indev', iso, '-extract', '/', out]);
    t.same(
      Object.fromEntries(filesOf(out, '').map((name) => [name, readFileSync(join(out, name), 'utf8')])),
      files,
    );
    t.equal(await run('blkid', ['-p', '-s', 'LABEL', '-o', 'value', iso]), 'CIDATA');
    t.equal(statSync(iso).mode & 0o777, 0o600);
    const root = JSON.parse(
      await run('qemu-img', ['info', '--output=json', workerFile(pool, mark, 'root.qcow2')]),
    );
    t.has(root, { 'virtual-size': mark.spec.disk, 'backing-filename': imageFile(pool, image, 'raw') });

    await host.powerOn(mark.id);
    t.match(await virsh('domiflist', mark.id), /br0 +virtio +52:54:00:00:00:01/);
    let text = '';
    await until('the BIOS to give up', async () => {
      text += (await host.readConsole(mark.id, text.length, 100)).data.toString('latin1');
      return text.includes('No bootable device');
    });
    await host.powerOff(mark.id);
    const log = workerFile(pool, mark, 'console.log');
    t.ok(readFileSync(log, 'latin1').startsWith(text));
    appendFileSync(log, 'the end');
    t.same(await host.readConsole(mark.id, -3, 100), { data: Buffer.from('end'), next: statSync(log).size });
    writeFileSync(log, 'anew');
    t.same(await host.readConsole(mark.id, text.length, 100), { data: Buffer.from('anew'), next: 4 });
    t.same(await host.readConsole(mark.id, 4, 100), { data: Buffer.alloc(0), next: 4 });
    await remove(host, mark);
    t.same(filesOf(pool, mark.id), []);
  },
);

await t.test('a host without UEFI firmware says so beforehand', async (t) => {
  const check = () => host.checkNeeds({ links: [], firmware: 'uefi' });
  t.same(await check(), []);
  // libvirt takes an empty descriptor of the user's as hiding the system's.
  const folder = join(homedir(), '.config/qemu/firmware');
  mkdirSync(folder, { recursive: true });
  t.teardown(() => rmSync(folder, { recursive: true }));
  for (const name of readdirSync('/usr/share/qemu/firmware')) writeFileSync(join(folder, name), '');
  t.match(await check(), [{ reason: 'FirmwareMissing' }]);
});

await t.test('a saved UEFI worker is restored, and removed with its NVRAM', slow, async (t) => {
  const mark = markFor(image);
  mark.spec.firmware = 'uefi';
  await provision(host, mark);
  await host.powerOn(mark.id);
  const nvram = /<nvram[^>]*>([^<]+)/.exec(await virsh('dumpxml', mark.id))?.[1] ?? '';
  t.ok(existsSync(nvram));
  const save = async () => {
    await virsh('managedsave', mark.id);
    await until('the save to show', () => domainOf(host, mark)?.state === 'saved', 10_000);
  };
  await save();
  await host.updateDomain({ ...mark, revision: 2 });
  await host.powerOn(mark.id);
  t.has(
    domainOf(host, mark),
    { state: 'running', mark: { revision: 2 } },
    'a restore does not revert the mark',
  );
  await save();
  await remove(host, mark);
  t.notOk(existsSync(nvram));
  t.equal(domainOf(host, mark), undefined);
});

await t.test('changes made by hand are seen, and can be put right', slow, async (t) => {
  const mark = await worker();
  const shows = (what, check) => until(what, () => check(domainOf(host, mark)), 10_000);
  await virsh('start', mark.id, '--paused');
  await shows('a pause', (domain) => domain.state === 'paused');
  await host.shutdown(mark.id);
  await virsh('resume', mark.id);

  await virsh('undefine', mark.id);
  await shows('the lost definition', (domain) => domain.mark === null);
  await host.updateDomain(mark);
  t.strictSame(domainOf(host, mark)?.mark, mark);
  await virsh('destroy', mark.id);
  await shows('the stop', (domain) => domain.state === 'off');

  const metadata = (...args) => virsh('metadata', mark.id, 'urn:drover:mark', '--config', ...args);
  await metadata('--key', 'x', '--set', `<mark version="2" installation="home" uuid="${mark.id}">{}</mark>`);
  await shows('a newer mark', (domain) => domain.unreadableMark && domain.mark === null);
  await metadata('--remove');
  await shows('no mark', (domain) => !domain.unreadableMark);

  const description = 'Tom & "Jerry"\n  <é>';
  await virsh('desc', mark.id, '--config', description);
  await virsh('setmaxmem', mark.id, '256MiB', '--config');
  await virsh('setvcpus', mark.id, '4', '--maximum', '--config');
  await host.updateDomain(mark);
  t.has(domainOf(host, mark), { cpus: 1, memory: mark.spec.memory, mark });
  t.match(await virsh('dominfo', mark.id), /Max memory: +65536 KiB/);
  t.equal(await virsh('desc', mark.id), description);
  await remove(host, mark);
});

await t.test('a clone, an overlay and a disk attached by hand all outlive a worker', slow, async (t) => {
  const own = imageOf();
  await host.importImage(own, quiet);
  const mark = await provision(host, markFor(own));
  await run('virt-clone', ['--original', mark.slot.name, '--name', 'copy', '--auto-clone']);
  const copy = { ...mark, id: await virsh('domuuid', 'copy') };
  await until('the clone to show', () => domainOf(host, copy));
  t.has(domainOf(host, copy), { mark: null, unreadableMark: false });
  await t.rejects(host.undefine(copy.id), { reason: 'NotOurs' });

  const extra = workerFile(pool, mark, 'extra.img');
  writeFileSync(extra, Buffer.alloc(MiB));
  await virsh('attach-disk', mark.id, extra, 'vdc', '--config');
  const root = workerFile(pool, mark, 'root.qcow2');
  await run('qemu-img', ['create', '-f', 'qcow2', '-F', 'qcow2', '-b', root, join(scratch('other'), 'top')]);
  await virsh('pool-create-as', 'other', 'dir', '--target', scratch('other'));
  await t.rejects(host.createVolumes(mark, seed), { reason: 'VolumeInUse' });

  const kept = (await remove(host, mark)).map((name) => join(pool, name));
  t.has(new Set(kept), new Set([root, workerFile(pool, mark, 'seed.iso')]));
  await host.deleteImage(own.digest);
  t.same(
    [...kept, extra, imageFile(pool, own, 'raw')].filter((path) => !existsSync(path)),
    [],
  );
  await virsh('start copy; destroy copy; undefine copy; pool-destroy other');
  t.same(await host.deleteVolumes(mark.id), []);
  t.match(filesOf(pool, mark.id), [/extra\.img$/, /root-clone\.qcow2$/]);
});

await t.test('a seed or log that is gone or cut short is made again, and the root disk is not', async (t) => {
  const mark = await worker();
  const iso = workerFile(pool, mark, 'seed.iso');
  const whole = readFileSync(iso);
  const root = () => statSync(workerFile(pool, mark, 'root.qcow2')).mtimeMs;
  const made = root();
  rmSync(iso);
  rmSync(workerFile(pool, mark, 'console.log'));
  await t.rejects(host.powerOn(mark.id), { reason: 'LibvirtError', message: /seed\.iso/ });
  await until('the loss to show', () => !rolesOf(host, mark).includes('seed'), 10_000);
  await host.restoreVolumes(mark, seed);
  t.same(rolesOf(host, mark), ['console', 'root', 'seed']);
  truncateSync(iso, 0);
  await host.restoreVolumes(mark, seed);
  t.ok(readFileSync(iso).equals(whole));
  t.equal(root(), made);
  rmSync(iso);
  await remove(host, mark);
  t.same(filesOf(pool, mark.id), []);
});

await t.test('images arrive byte for byte, and raw ones stay sparse', slow, async (t) => {
  const raw = Buffer.concat([randomBytes(MiB + 7), Buffer.alloc(40 * MiB), randomBytes(9)], 64 * MiB);
  // Random bytes may begin as a gzip file does.
  raw.fill(0, 0, 8);
  const plain = imageOf(raw);
  await host.importImage(plain, quiet);
  t.ok(readFileSync(imageFile(pool, plain, 'raw')).equals(raw));
  t.ok(statSync(imageFile(pool, plain, 'raw')).blocks * 512 < 4 * MiB);

  const qcow2 = join(scratch(), 'disk');
  await run('qemu-img', ['convert', '-O', 'qcow2', plain.source, qcow2]);
  await run('xz', ['-0k', qcow2]);
  const packed = imageOf(readFileSync(`${qcow2}.xz`));
  await host.importImage(packed, quiet);
  t.ok(readFileSync(imageFile(pool, packed, 'qcow2')).equals(readFileSync(qcow2)));
  const mark = markFor(packed);
  const small = { ...mark, spec: { ...mark.spec, disk: 32 * MiB } };
  await t.rejects(host.createVolumes(small, seed), { reason: 'DiskTooSmall', message: /64MiB/ });
  await host.powerOn((await provision(host, mark)).id);
  await remove(host, mark);

  await run('bzip2', ['-k', qcow2]);
  const bzip2 = imageOf(readFileSync(`${qcow2}.bz2`));
  await host.importImage(bzip2, quiet);
  t.ok(readFileSync(imageFile(pool, bzip2, 'qcow2')).equals(readFileSync(qcow2)));
  const cut = imageOf(readFileSync(`${qcow2}.xz`).subarray(0, -100));
  await t.rejects(host.importImage(cut, quiet), { reason: 'ImageDamaged' });
  await t.rejects(host.importImage({ ...cut, digest: imageOf().digest }, quiet), {
    reason: 'ChecksumMismatch',
  });
  t.equal(imageState(cut), undefined);

  for (const option of [`backing_file=${qcow2},backing_fmt=qcow2`, `data_file=${qcow2}.data`]) {
    await run('qemu-img', ['create', '-f', 'qcow2', '-o', option, `${qcow2}.bad`, '64M']);
    await t.rejects(host.importImage(imageOf(readFileSync(`${qcow2}.bad`)), quiet), {
      reason: 'ImageUnsupported',
    });
  }
  await until("each import's helper to go", () => helpersOf().length === 1, 10_000);
});

await t.test('an import holds up nothing, and one that is cut off is never used', slow, async (t) => {
  const bytes = randomBytes(4 * MiB);
  const whole = imageOf(bytes);
  const server = createServer((_request, response) => response.write(bytes.subarray(0, 3 * MiB)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());
  const first = await startObserving(t, hostOn(libvirt, 'home'));
  const source = `http://127.0.0.1:${server.address().port}/`;
  const failed = t.rejects(first.importImage({ ...whole, source }, quiet));
  await until('part of it', () => statSync(imageFile(pool, whole, 'raw')).size >= 2 * MiB);
  await remove(first, await provision(first, markFor(image)));
  await first.deleteImage(whole.digest);
  const began = Date.now();
  await first.stop();
  t.ok(Date.now() - began < 2000, 'stop is prompt');
  await failed;
  await until('its helpers to go', () => helpersOf().length === 1, 10_000);

  await t.rejects(host.createVolumes(markFor(whole), seed), { reason: 'ImageMissing' });
  t.same(imageState(whole), { complete: false, inUse: false });
  await host.importImage(whole, quiet);
  t.ok(readFileSync(imageFile(pool, whole, 'raw')).equals(bytes));
});

await t.test('an image in use is replaced only from a good source', slow, async (t) => {
  const mark = await worker();
  rmSync(imageFile(pool, image, 'complete'));
  await t.rejects(host.powerOn(mark.id), { reason: 'ImageMissing' });
  await t.rejects(host.importImage({ ...image, source: imageOf().source }, quiet), {
    reason: 'ChecksumMismatch',
  });
  t.ok(readFileSync(imageFile(pool, image, 'raw')).equals(readFileSync(image.source)));
  await host.importImage(image, quiet);
  await host.powerOn(mark.id);
  await remove(host, mark);
});

await t.test('a pool that is stopped is unknown, not empty, and is started again', async (t) => {
  const mark = await worker();
  await virsh('pool-destroy', 'drover');
  await until('the stop to show', () => knownView(host).storage === null, 10_000);
  await t.rejects(host.deleteVolumes(mark.id), { reason: 'StorageUnavailable' });
  const late = await startObserving(t, hostOn(libvirt, 'home'));
  await host.ensureStorage();
  await until('the start to show', () => knownView(late).storage, 10_000);
  t.same(rolesOf(late, mark), ['console', 'root', 'seed']);
  t.same(rolesOf(host, mark), ['console', 'root', 'seed']);
  await remove(host, mark);

  const storagePath = join(scratch(), 'a <b> & "c"');
  const spare = await startObserving(t, hostOn(libvirt, 'home', { storagePool: 'spare', storagePath }));
  await spare.ensureStorage();
  rmSync(storagePath, { recursive: true });
  await spare.ensureStorage();
  await spare.importImage(image, quiet);
  await spare.powerOn((await provision(spare, mark)).id);
  await remove(spare, mark);
  t.match(await virsh('pool-info', 'spare'), /Autostart: +yes/);
});

await t.test('the view is unknown while libvirtd is away or frozen, and workers run on', slow, async (t) => {
  const mark = await worker();
  await host.powerOn(mark.id);
  await libvirt.stop('SIGKILL');
  await until('the loss to show', () => !host.view().known, 5000);
  await t.rejects(host.undefine(mark.id), { reason: 'HostUnreachable' });
  const late = await startObserving(t, hostOn(libvirt, 'home'));
  t.match(late.view(), { known: false, failure: { message: /cannot connect to host hyper/ } });
  await libvirt.start();
  await until('both to connect', () => [host, late].every((it) => domainOf(it, mark)?.state === 'running'));

  const idle = await startObserving(t, hostOn(libvirt, 'home'));
  libvirt.freeze();
  const hung = t.rejects(late.powerOn(mark.id), { reason: 'Stopped' });
  await late.stop();
  await hung;
  const timedOut = t.rejects(host.powerOn(mark.id), { reason: /^Host(Timeout|Unreachable)$/ });
  await until('keepalive to notice', () => !idle.view().known, 29_000);
  await timedOut;
  t.equal(host.view().known, false);
  libvirt.thaw();
  await until('it to connect again', () => domainOf(host, mark)?.state === 'running');
  await virsh('destroy', mark.id);
  await until('events to flow again', () => domainOf(host, mark)?.state === 'off', 10_000);
  await remove(host, mark);
});

await t.test('a helper dies with its parent, even in the middle of a call', slow, async (t) => {
  const program = `
    import { hostOn } from ${JSON.stringify(new URL('../support/lab/libvirt-host.ts', import.meta.url))};
    hostOn(${JSON.stringify({ uri: libvirt.uri })}, 'home').start(() => {});`;
  libvirt.freeze();
  t.teardown(() => libvirt.thaw());
  const parent = spawn(process.execPath, [
    '--import',
    import.meta.resolve('tsx'),
    '--input-type=module',
    '-e',
    program,
  ]);
  const helper = await until('a helper', () => helpersOf(parent.pid)[0]);
  await until('its call to hang', () =>
    /poll_schedule|do_sys_poll|do_poll/.test(readFileSync(`/proc/${helper}/wchan`, 'utf8')),
  );
  parent.kill('SIGKILL');
  t.ok(await until('its end', () => !existsSync(`/proc/${helper}`), 5000));
});
