// Somebody else's storage pool is on a NAS that is off, for ten minutes.
import '../../lab/sandbox/enter-as-root.ts';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { scratch, until, virsh } from '../../lab/lab.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { MINUTE, SECOND } from '../../src/common/units.ts';
import { imageOf, knownView, markFor, provision, remove, startObserving } from '../support/host-fixtures.ts';
import { busyLibvirtThreads, hangFolder, helpersOf, hostOn } from '../support/lab/libvirt-host.ts';
import { prepareSite } from '../support/lab/site.ts';

const OUTAGE = 10 * MINUTE;
t.setTimeout(30 * MINUTE);
const site = await prepareSite(t);
const { drover } = site;
const nas = scratch('nas');
writeFileSync(join(nas, 'theirs.img'), 'data');
await virsh('pool-create-as', 'nas', 'dir', '--target', nas);
const NAMED = /^storage pool nas on host \w+ does not answer/;

const warnings = async () =>
  (await site.get('/v1/status')).warnings.flatMap(({ reason, message }) =>
    reason === 'StorageUnreadable' ? message : [],
  );

/** Plays kubelets until this many workers are Ready, whatever others are being deleted. */
const untilServing = (count, without?) =>
  site.untilWorkers(
    `${count} Ready workers`,
    async (workers) => {
      await site.playKubelets(workers);
      const ready = workers.filter(({ id, phase }) => phase === 'Ready' && id !== without?.id);
      return ready.length === count && ready;
    },
    4 * MINUTE,
  );

async function breakAndAwaitSuccessor(count) {
  const [victim] = await untilServing(count);
  await site.kubelets.get(victim.id).setReady(false);
  await untilServing(count, victim);
  return victim;
}

await t.test(
  'workers are made and repaired, libvirtd answers, and the warning names the pool',
  { timeout: 20 * MINUTE },
  async (t) => {
    drover.configure({ pools: { general: { repair: { after: '10s' } } } });
    await drover.start();
    await site.scale(2);
    await untilServing(2);

    const thaw = hangFolder(t, nas);
    const first = await breakAndAwaitSuccessor(2);
    await until('the warning', async () => (await warnings()).some((each) => NAMED.test(each)));
    const end = Date.now() + OUTAGE;
    let [slowest, samples] = [0, 0];
    const watching = (async () => {
      for (; Date.now() < end; samples++, await sleep(5 * SECOND)) {
        const began = performance.now();
        await virsh('list');
        slowest = Math.max(slowest, performance.now() - began);
        await until('one busy thread', async () => (await busyLibvirtThreads()) === 1, 20 * SECOND);
      }
    })();

    await site.scale(3);
    await untilServing(3);
    const down = async () => (await site.events()).filter(({ reason }) => reason === 'ServiceDown');
    await sleep(3 * MINUTE);
    t.same(await down(), [], 'the host was never unknown');

    // The oldest helper holds the main connection.
    process.kill(helpersOf(drover.pid)[0], 'SIGKILL');
    await until('the loss to show', async () => (await down()).length > 0);
    await sleep(3 * MINUTE);
    const second = await breakAndAwaitSuccessor(3);
    await watching;
    t.equal((await down()).length, 1, 'but for the connection that the test cut');
    t.same(
      (await warnings()).map((each) => NAMED.test(each)),
      [true],
    );
    t.match(await site.worker(first.name), { id: first.id, phase: 'Deleting', message: /storage pool nas/ });
    t.comment(`the slowest of ${samples} runs of virsh list took ${slowest.toFixed(0)} ms`);

    thaw();
    await site.untilReady(3);
    t.same([await warnings(), await site.tracesOf(first), await site.tracesOf(second)], [[], [], []]);
    await drover.stop();
    await site.stopKubelets();
  },
);

await t.test(
  'a hung call to a remote host is given up with its connection, and not repeated at once',
  { timeout: 5 * MINUTE },
  async (t) => {
    const folder = scratch('far-nas');
    writeFileSync(join(folder, 'theirs.img'), 'data');
    const far = await startRemoteLibvirt();
    await far.virsh('pool-create-as', 'nas', 'dir', '--target', folder);
    const host = await startObserving(t, hostOn(far, 'home'));
    const image = imageOf();
    await host.ensureStorage();
    await host.importImage(image, () => {});
    const mark = await provision(host, markFor(image));

    const thaw = hangFolder(t, folder, far.pid);
    await t.rejects(host.deleteVolumes(mark.id), { message: NAMED });
    await far.plug(false);
    await until('the loss to show', () => !host.view().known, 90 * SECOND);
    await far.plug(true);
    thaw();
    await until('a new connection', () => host.view().known);
    await t.rejects(host.deleteVolumes(mark.id), { message: NAMED });
    await until('the warning to go', () => knownView(host).warnings?.length === 0, 90 * SECOND);
    t.same(await remove(host, mark), []);
  },
);
