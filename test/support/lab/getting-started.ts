// Types the commands and answers of the manual's first pages on a terminal under real systemd, and expects their output.
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { kubeGet, run, scratch, until, virsh } from '../../../lab/lab.ts';
import { etcdReleases, tinyReleases } from '../../../lab/prepare/release-mirror.ts';
import { Kubelet } from '../fakes/kubelet.ts';

const read = (page) => readFileSync(new URL(`../../../docs/${page}.md`, import.meta.url), 'utf8');
const linesOf = (shown) => shown.split('\n').filter((line) => line && line !== '...');

/** The page's first block of one command that begins with `start`, and the output that is shown after it. */
function step(page, start) {
  const blocks = [...read(page).matchAll(/```sh\nsudo (.*)\n```(?:[^`]*```text\n([^`]*)\n```)?/g)];
  const [, command, shown = ''] = blocks.find(([, command]) => command.startsWith(start));
  return { command, lines: linesOf(shown) };
}

const [deb, npm, initNew, install, scale] = [
  'apt',
  'npm',
  'drover init',
  'drover install',
  'drover scale',
].map((start) => step('start/getting-started', start));
const init = step('start/existing-cluster', 'drover init');
const purge = step('operate/uninstall', 'drover uninstall --purge');
const clusterPurge = linesOf(/```text\n(It also deletes[^`]*)```/.exec(read('operate/uninstall'))[1]);
const untyped = (lines) => lines.map((line) => line.replace(/ y$/, ''));

/** `way` is `deb` or `npm`, whose package is in `folder`. `settings` are variables, as `NAME=value`. */
export async function followGuide(t, { cluster, container, way, folder, settings = [] }) {
  mkdirSync(join(container.root, 'root/.kube'));
  copyFileSync(cluster.kubeconfig, join(container.root, 'root/.kube/config'));
  await run('ip', ['route', 'add', 'default', 'via', '192.0.2.254']);
  await container.run('qemu-img', 'create', '-f', 'qcow2', '/srv/blank.qcow2', '64M');

  async function type({ command, lines }, answers = [], expected = 0) {
    const input = join(scratch(), 'typed');
    writeFileSync(input, answers.map((answer) => `${answer}\n`).join(''));
    const terminal = ['sh', '-c', 'script -qec "$1" /dev/null <"$2"', 'sh', command, input];
    const { code, stdout } = await container.attempt('env', '-C', folder, ...settings, ...terminal);
    t.equal(code, expected, command, { stdout });
    for (const line of lines) t.match(stdout, line);
  }

  await type({ deb, npm }[way]);

  // The lab has no Debian or Kubernetes to download, and little memory.
  etcdReleases(tinyReleases(join(container.root, 'srv/releases')));
  function answer({ command, lines }, more = '') {
    const flags = `--image /srv/blank.qcow2 --bundle-mirror /srv/releases --memory 128MiB ${more}`;
    const said = lines.filter((line) => /^(Wrote|The cluster will)/.test(line));
    const asked = lines.filter(
      (line) => !said.includes(line) && !/^(Cluster|Host|Image|Memory)\b/.test(line),
    );
    const answers = asked.map((line) => /[^:]*$/.exec(line)[0].trim());
    const labels = asked.map((line) => /^[^[:]*/.exec(line)[0].trim());
    return type({ command: `${command} ${flags}`, lines: [...labels, ...said] }, answers);
  }
  async function expectNothingLeft() {
    t.equal(await virsh('list', '--all', '--name'), '');
    t.equal(await virsh('pool-list', '--all', '--name'), '');
    t.notMatch(await virsh('net-list', '--all', '--name'), 'drover');
    for (const path of ['etc/drover', 'var/lib/drover'])
      t.notOk(existsSync(join(container.root, path)), path);
    t.equal((await container.attempt('id', 'drover')).code, 1);
    t.ok(existsSync(join(container.root, 'srv/blank.qcow2')));
  }
  const started = install.lines.filter((line) => line.startsWith('Done'));

  await answer(init);
  // A domain with no OS ignores the power button.
  await container.run(
    'sed',
    '-i',
    's/^    replicas: 0$/&\\n    shutdownTimeout: 0s/',
    '/etc/drover/drover.yaml',
  );

  await type({ ...install, lines: started });

  const [kubelet] = await Promise.all([joinFakeKubelet(cluster, container), type(scale)]);
  await kubelet.stop();

  const keep = ['Removed:', 'drover.service', /general-1: \d{4}-/];
  await type({ command: 'drover uninstall --keep-workers', lines: keep });
  t.not((await container.attempt('systemctl', 'is-active', 'drover')).code, 0);
  t.equal(await virsh('list', '--name'), 'general-1');

  await type({ ...purge, lines: untyped(purge.lines) }, ['y']);
  await expectNothingLeft();

  // A new cluster, as far as a member with no OS gets. A bridge with no default route is not offered first.
  await run('ip', ['route', 'delete', 'default']);
  await answer(initNew, '--member-memory 128MiB');
  await type({ command: `${install.command} --no-wait`, lines: [...started, 'kubeconfig admin'] });
  await until('a running member', () => virsh('list', '--name'), 120_000);
  const waiting = [
    install.lines.find((line) => line.startsWith('Waiting')),
    'control-plane-1',
    'timed out after 3s',
  ];
  await type({ command: `${install.command} --timeout 3s`, lines: waiting }, [], 1);
  const nobody = [
    'setpriv',
    '--reuid=65534',
    '--regid=65534',
    '--clear-groups',
    'drover',
    'doctor',
    '--timeout=2s',
  ];
  t.match(
    (await container.attempt(...nobody)).stdout,
    /fail +control-plane +this user may not read.*\n.*sudo/,
  );
  await type({ ...purge, lines: ['nothing was changed'] }, ['n'], 1);
  t.equal(await virsh('list', '--name'), 'control-plane-1');
  await type({ ...purge, lines: untyped(clusterPurge) }, ['y']);
  await expectNothingLeft();
}

/** Joins general-1, with a fake kubelet, once its domain runs. */
export async function joinFakeKubelet(cluster, container) {
  await until(
    'a running domain',
    async () => {
      if (await virsh('list', '--name')) return true;
      throw new Error(await container.run('drover', 'describe', 'general-1'));
    },
    120_000,
  );
  const worker = JSON.parse(await container.run('drover', 'get', 'worker', 'general-1', '-o', 'json'));
  const { items } = await kubeGet('secrets', '-n', 'kube-system', '-l', 'drover/installation=home');
  const { data } = items.find(({ data }) => data['token-id']);
  const token = `${atob(data['token-id'])}.${atob(data['token-secret'])}`;
  const caPem = readFileSync(cluster.caFile, 'utf8');
  const kubelet = new Kubelet({ ...worker, server: cluster.server, caPem, token });
  await kubelet.join();
  return kubelet;
}
