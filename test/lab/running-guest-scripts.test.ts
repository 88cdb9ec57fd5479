// The scripts that change a running guest, each in a root folder of its own with this machine's programs.
import '../../lab/sandbox/enter-as-root.ts';
import { existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { attempt, run, scratch } from '../../lab/lab.ts';
import { applyScript, undoScript } from '../../src/guest/running/change.ts';
import { SSH_KEYS_STATUS, sshKeysScript } from '../../src/guest/running/ssh-keys.ts';
import { firstBoot, SPECIAL_CHARACTERS } from '../support/configs/first-boot.ts';

const ENTER = `mount --bind -o ro /usr "$1/usr"; mount -t tmpfs dev "$1/dev"; mount -t proc proc "$1/proc"
mknod "$1/dev/null" c 1 3; ln -s /proc/self/fd/0 "$1/dev/stdin"; cp -a "$1/.dev/." "$1/dev/"
mount --bind -o ro /etc/alternatives "$1/etc/alternatives"
exec chroot "$1" sh /script`;

let count = 0;
function guestWith(files) {
  const root = scratch(`guest-${count++}`);
  for (const folder of ['usr', 'dev', '.dev', 'proc', 'root', 'var/log', 'etc/drover', 'etc/alternatives'])
    mkdirSync(join(root, folder), { recursive: true });
  for (const name of ['bin', 'sbin', 'lib', 'lib64']) symlinkSync(`usr/${name}`, join(root, name));
  const put = (path, text, mode = 0o644) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode });
  };
  for (const [path, text] of Object.entries(files)) put(path, text);
  return {
    root,
    put,
    read: (path) => (existsSync(join(root, path)) ? readFileSync(join(root, path), 'utf8') : undefined),
    async run(script) {
      put('script', `#!/bin/sh\n${script}`);
      // SC2016 is a `$` within single quotes, which is how a user's text is kept as it is.
      await run('shellcheck', ['--exclude=SC2016', '--severity=warning', join(root, 'script')]);
      const { code, stderr } = await attempt('unshare', ['--mount', 'sh', '-ec', ENTER, 'sh', root]);
      if (stderr) throw new Error(stderr);
      return code;
    },
  };
}

const key = (letter, comment = letter) =>
  `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${letter.repeat(43)} ${comment}`;
const lines = (...texts) => texts.map((text) => `${text}\n`).join('');
const accounts = (user) => ({
  'etc/passwd': lines('root:x:0:0::/root:/bin/sh', `${user}:x:1000:1000::/home/${user}:/bin/sh`),
  'etc/group': lines('root:x:0:', `${user}:x:1000:`),
});
const CLOUD_INIT = {
  'etc/cloud/cloud.cfg': 'system_info:\n  default_user:\n    name: "ann"\n  distro: debian\n',
  'var/lib/cloud/instance/sem/config_ssh': '',
};

await t.test("SSH keys: drover's own are changed, and no others", async (t) => {
  const settings = (sshKeys) => ({
    pool: { sshKeys, snippets: ['keys.yaml'] },
    files: { 'keys.yaml': `#cloud-config\nssh_authorized_keys: ["${key('S')}"]\n` },
  });
  const file = 'home/ann/.ssh/authorized_keys';
  const guest = guestWith({
    ...accounts('ann'),
    ...CLOUD_INIT,
    'var/lib/cloud/instance/user-data.txt': firstBoot(settings([key('A'), key('B')])).seed['user-data'],
    // Added by hand, with no line end.
    [file]: lines(key('A'), key('B'), key('S')) + key('H'),
    'root/.ssh/authorized_keys': lines(`command="echo no" ${key('A')}`, key('B'), key('H')),
  });
  const set = (sshKeys) => guest.run(sshKeysScript(firstBoot(settings(sshKeys)).guest));
  const next = [`from="192.0.2.9" ${key('B', SPECIAL_CHARACTERS)}`, key('N')];
  for (const time of ['first', 'second']) {
    t.equal(await set(next), 0);
    t.equal(guest.read(file), lines(key('S'), key('H'), ...next), `the ${time} time`);
  }
  t.equal(guest.read('root/.ssh/authorized_keys'), lines(key('B'), key('H')));
  t.equal(await set([]), 0);
  t.equal(guest.read(file), lines(key('S'), key('H')));
  t.equal(await set([]), 0);
  t.equal(guest.read(file), lines(key('S'), key('H')), 'also when drover has none there');
  t.equal(guest.read('root/.ssh/authorized_keys'), lines(key('H')));
});

await t.test('SSH keys: a guest that had none, one that is too new, and one with no such user', async (t) => {
  const script = sshKeysScript(firstBoot({ site: { sshKeys: [key('N')] } }).guest);
  const guest = guestWith({ ...accounts('ann'), ...CLOUD_INIT, 'home/ann/.profile': '' });
  t.equal(await guest.run(script), 0);
  t.equal(guest.read('home/ann/.ssh/authorized_keys'), lines(key('N')));
  t.match(statSync(join(guest.root, 'home/ann/.ssh/authorized_keys')), { uid: 1000, mode: 0o100600 });
  t.equal(await guestWith(accounts('ann')).run(script), SSH_KEYS_STATUS.tooEarly);
  t.equal(await guestWith({ ...accounts('bob'), ...CLOUD_INIT }).run(script), SSH_KEYS_STATUS.noUser);
});

await t.test("SSH keys: Ignition's own file is changed too", async (t) => {
  const fragment = 'home/core/.ssh/authorized_keys.d/ignition';
  const guest = guestWith({ ...accounts('core'), [fragment]: lines(key('A'), key('B')) });
  const sshKeys = [`no-pty ${key('B')}`, key('N')];
  t.equal(
    await guest.run(sshKeysScript(firstBoot({ image: { flavor: 'flatcar' }, pool: { sshKeys } }).guest)),
    0,
  );
  t.strictSame(
    [guest.read(fragment), guest.read('home/core/.ssh/authorized_keys')],
    [lines(...sshKeys), lines(...sshKeys)],
  );
});

const CHANGES = [
  ['kubelet', 'cloud-init', 'etc/kubernetes/kubelet.yaml', 'etc/cloud/cloud.cfg.d/90-drover-network.cfg'],
  [
    'kubeadm',
    'flatcar',
    'etc/kubernetes/kubelet.conf.d/20-drover.conf',
    'etc/systemd/network/10-drover-0.network',
  ],
  [
    'k3s',
    'fedora-coreos',
    'etc/rancher/k3s/kubelet.yaml',
    'etc/NetworkManager/system-connections/drover-0.nmconnection',
  ],
];
for (const [method, flavor, kubeletFile, networkFile] of CHANGES) {
  await t.test(`${method} on ${flavor} is changed twice over, and put back`, async (t) => {
    const { guest: worker } = firstBoot({
      cluster: { join: method },
      image: { flavor, install: 'bundle' },
      network: { nameservers: ['192.0.2.53'] },
      pool: { kubelet: { maxPods: 42, podLogsDir: SPECIAL_CHARACTERS } },
    });
    const guest = guestWith({
      [kubeletFile]: 'old',
      'var/lib/kubelet/config.yaml': 'old',
      'etc/netplan/50.yaml': 'old',
    });
    const attach = async (version) => {
      guest.put('.bundle/bin/kubelet', version);
      guest.put('.bundle/bin/kubeadm', '#!/bin/sh\necho "$@" >/var/lib/kubelet/config.yaml\n', 0o755);
      guest.put('.dev/disk/by-id/virtio-drover.bundle', '');
      await run('tar', [
        '-cf',
        join(guest.root, '.dev/disk/by-id/virtio-drover.bundle'),
        '-C',
        join(guest.root, '.bundle'),
        'bin',
      ]);
    };
    t.equal(await guest.run(undoScript(1, true)), 0, 'with nothing to undo');
    await attach('new');
    for (const _ of [1, 2])
      t.equal(await guest.run(applyScript(1, worker, ['bundle', 'kubelet', 'network'])), 0);
    t.match(parse(guest.read(kubeletFile)), { maxPods: 42, podLogsDir: SPECIAL_CHARACTERS });
    t.match(guest.read(networkFile), '192.0.2.53');
    t.equal(guest.read('opt/bin/kubelet'), 'new');
    t.match(
      guest.read('var/lib/kubelet/config.yaml'),
      method === 'kubeadm' ? /^upgrade node --patches / : 'old',
    );

    // As cloud-init does at the next boot.
    if (flavor === 'cloud-init') guest.put('etc/netplan/50.yaml', 'new');
    await attach('old');
    t.equal(await guest.run(undoScript(1, true)), 0);
    const paths = [
      kubeletFile,
      'var/lib/kubelet/config.yaml',
      'etc/netplan/50.yaml',
      'opt/bin/kubelet',
      networkFile,
    ];
    t.strictSame(paths.map(guest.read), ['old', 'old', 'old', 'old', undefined]);
  });
}
