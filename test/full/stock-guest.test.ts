// Debian 13 as its cloud image has it, with no package repository and no route out, joins from a bundle.
import '../../lab/sandbox/enter.ts';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { stringify } from 'yaml';
import { kubeGet, runPod, until } from '../../lab/lab.ts';
import { stockImage } from '../../lab/prepare/images/stock-image.ts';
import { allowKubeadmJoin } from '../../lab/services/cluster.ts';
import { POD_NETWORK, serveBundles, untilJoined } from '../support/lab/bundle-site.ts';
import { conditionOf } from '../support/lab/checks.ts';
import { prepareSite } from '../support/lab/site.ts';

const site = await prepareSite(t, { guest: true });
const { drover } = site;
await allowKubeadmJoin(site.cluster);
const { proxy, releases, versions, ssh } = await serveBundles(site, { https: true });
writeFileSync(
  join(drover.dir, 'network.yaml'),
  `#cloud-config\n${stringify({ write_files: [POD_NETWORK] })}`,
);
drover.configure({
  cluster: { join: 'kubeadm' },
  images: { debian: { source: stockImage(), install: 'bundle' } },
  pools: { general: { snippets: ['network.yaml'], joinTimeout: '25m', repair: { after: '25m' } } },
});
await drover.start();
await site.scale(1);
const { worker, log, said } = await untilJoined(t, site);
const inGuest = (script) => ssh('debian', worker, script);
const hello = (name) =>
  runPod(name, 'echo "hello from $((6 * 7))"; cat /proc/self/attr/current', 'busybox:1');

await t.test('it joins by kubeadm, with the containerd 2 of its bundle', async (t) => {
  const { spec, status } = await kubeGet('node', worker.name);
  t.equal(spec.providerID, worker.providerID);
  t.match(status.nodeInfo, {
    osImage: 'Debian GNU/Linux 13',
    kubeletVersion: 'v1.34.3',
    containerRuntimeVersion: `containerd://${versions.containerd}`,
  });
  t.match(versions.containerd, /^2\./);
  // The status is read at intervals, so only the console is sure to show a step as short as install.
  t.match(said, /step site:.*step kubeadm:/s, 'its long steps show, beside the serial getty');
  t.match(log, /start install;.*done install;.*start kubeadm;/s, 'the console marks the short one');
  t.match(log, 'This node has joined the cluster');
  t.match(releases.requests.join(), /amd64\/kubeadm,/);
});

await t.test('it runs a pod, under AppArmor', async (t) => {
  t.match(await hello('first'), /^hello from 42\ncri-containerd.apparmor.d \(enforce\)/);
});

await t.test('it is stock, and got no package', async (t) => {
  const checks = {
    'systemctl is-active serial-getty@ttyS0 apparmor | xargs': 'active active',
    'grep -o BOOT_IMAGE /proc/cmdline': 'BOOT_IMAGE',
    'apt-get indextargets --no-release-info | wc -l': '0',
    'dpkg -l | grep -cE "^ii +(containerd|kube|runc|qemu-guest)"': '0',
    'readlink /proc/$(pidof containerd)/exe /proc/$(pidof kubelet)/exe | xargs':
      '/opt/bin/containerd /opt/bin/kubelet',
    'systemctl is-active drover-first-boot': 'active',
    // It ran, and found no repository.
    'systemctl is-failed drover-extras': 'failed',
  };
  await until('the extras to be tried', () => inGuest('systemctl is-failed drover-extras'), 300_000);
  for (const [command, wanted] of Object.entries(checks))
    t.equal(await inGuest(`sudo sh -c '${command}; true'`), wanted, command);
  t.strictSame(
    proxy.requests.filter((request) => !request.startsWith('CONNECT mirror.')),
    [],
  );
  t.equal(conditionOf(await site.worker(worker.name), 'GuestAgent').status, 'False');
  t.match((await drover.cli('describe', worker.name)).stdout, 'qemu-guest-agent is optional');
});

await t.test('it survives its own reboot', async (t) => {
  const before = await kubeGet('node', worker.name);
  await inGuest('sudo systemd-run --on-active=2 systemctl reboot');
  const rebooted = async () => {
    const node = await kubeGet('node', worker.name);
    return node.status.nodeInfo.bootID !== before.status.nodeInfo.bootID && node;
  };
  t.equal((await until('another boot', rebooted, 15 * 60_000)).metadata.uid, before.metadata.uid);
  t.equal((await untilJoined(t, site)).worker.id, worker.id);
  t.match(await hello('second'), /^hello from 42/);
});
