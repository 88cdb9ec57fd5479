// Every command of the manual that makes or restores a backup, as root under systemd.
import '../../lab/sandbox/enter-as-root.ts';
import t from 'tap';
import { bridge, nat, startCluster, startLibvirt, until, virsh } from '../../lab/lab.ts';
import { startSystemdContainer } from '../../lab/services/hosts/systemd-container.ts';
import { documentedSteps } from '../support/backup.ts';
import { installedService, shareWithContainer } from '../support/lab/installed-service.ts';

const [cluster, machine] = await Promise.all([startCluster(), startLibvirt().then(startSystemdContainer)]);
await machine.installPackage();
const { drover, json, succeeds, configure, show } = installedService(machine);
const follow = (heading) =>
  succeeds('sh', '-ec', ['cd /srv/backups', ...documentedSteps(heading)[0]].join('\n'));

await machine.run('mkdir', '-p', '/srv/backups');
await machine.run('qemu-img', 'create', '-f', 'qcow2', '/srv/blank.qcow2', '64M');
await drover(
  ...[
    'init',
    '--kubeconfig',
    shareWithContainer(cluster.kubeconfig),
    '--join',
    'kubelet',
    '--network',
    nat.name,
  ],
  ...['--memory', '128MiB', '--image', '/srv/blank.qcow2', '--image-install', 'preinstalled'],
  ...['--nameservers', bridge.ipv4.address, '--ssh-key', 'none'],
);
configure({ 'pools.general.shutdownTimeout': '1s', 'pools.general.disk': '1GiB', 'pools.general.cpus': 1 });
await drover('install');
await drover('scale', 'general', '1');
await until('a running domain', () => virsh('list', '--name', '--state-running'), 90_000);
await drover('pause', 'general');

async function state() {
  const { id } = await json('get', 'worker', 'general-1');
  const { paused } = await json('get', 'pool', 'general');
  const [first] = (await json('get', 'events', '--since', '1d')).items;
  return { id, paused, first, domains: await virsh('list', '--all') };
}
const before = await state();

await t.test('the sandboxed service backs up the secrets that only root may read', async (t) => {
  t.notMatch(await follow('Back up drover'), 'warning');
  t.match(
    await machine.run('tar', '-tvf', '/srv/backups/drover.tar'),
    /^-r.------- .* config\/etc\/drover\/\S*kubeconfig$/m,
  );
});

await t.test('it is restored over newer state', async (t) => {
  await drover('resume', 'general');
  await follow('Restore drover');
  t.strictSame(await state(), before);
});

await t.test('it is restored where there is no service, user, config or state', async (t) => {
  await drover('uninstall', '--keep-workers');
  await succeeds('sh', '-c', 'rm -r /etc/drover /var/lib/drover; userdel drover');
  await follow('On a new machine');
  t.strictSame(await state(), before);
  await until('the cluster', async () => (await json('status')).services.every(({ ok }) => ok));
  t.equal(await show('NRestarts'), '0');
});
