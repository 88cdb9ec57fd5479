// A stock Debian 13 on a remote host is put on a VLAN that nothing else is on. Its owner gets in, and finds out why it
// does not join.
import '../../lab/sandbox/enter-as-root.ts';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import t from 'tap';
import { attempt, bridge, until } from '../../lab/lab.ts';
import { stockImage } from '../../lab/prepare/images/stock-image.ts';
import { realReleases } from '../../lab/prepare/release-mirror.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { MINUTE, MiB } from '../../src/common/units.ts';
import { startObserving } from '../support/host-fixtures.ts';
import { hostOn } from '../support/lab/libvirt-host.ts';
import { prepareSite } from '../support/lab/site.ts';

const NAME = 'general-1';
const BOOT = 25 * MINUTE;

const site = await prepareSite(t, { guest: true });
const far = await startRemoteLibvirt();
const { drover } = site;
const { ipv4 } = bridge;
drover.configure({
  hosts: { local: { uri: far.uri, storagePath: far.storagePath } },
  networks: {
    lan: {
      libvirtNetwork: undefined,
      bridge: bridge.name,
      vlan: 42,
      ipv4: { subnet: ipv4.subnet, ranges: [ipv4.range], gateway: ipv4.address },
      ipv6: undefined,
    },
  },
  site: { bundle: realReleases() },
  images: { debian: { source: stockImage(), install: 'bundle' } },
  pools: { general: { joinTimeout: '1h', keepFailed: '1h' } },
});
await drover.start();
await site.scale(1);

const attachCommand = [droverProgram, '--socket', drover.socket, 'console', NAME, '--attach'];
const attach = (input) => attempt(process.execPath, attachCommand, { input, timeout: 5 * MINUTE });
const exec = (...command) => drover.cli('exec', NAME, '--timeout', '5m', '--', ...command);
const output = async (script) => (await exec('sh', '-c', script)).stdout.trim();
const consoleLog = async () => (await drover.cli('console', NAME)).stdout;
const untilAgent = () =>
  until(
    'the agent',
    async () => /drover.agent' state='connected'/.test(await far.virsh('dumpxml', NAME)),
    BOOT,
  );
const untilPrompt = () =>
  until(
    'the login prompt in place of the shell',
    async () =>
      (await output('systemctl is-active drover-console serial-getty@ttyS0')) === 'inactive\nactive',
    3 * MINUTE,
  );

/** `console --attach` on a terminal, which script(1) gives it. */
function attachOnTerminal() {
  const line = `stty rows 40 cols 120; stty -g; ${process.execPath} ${attachCommand.join(' ')}; echo "status $?"; stty -g`;
  const child = spawn('script', ['-qc', line, '/dev/null'], { env: { ...process.env, TERM: 'xterm' } });
  let text = '';
  child.stdout.on('data', (data) => (text += data));
  const closed = once(child, 'close').then(() => text);
  const shows = (pattern) =>
    until(`${pattern}`, () => pattern.test(text) || Promise.reject(new Error(text)), 3 * MINUTE);
  return { type: (keys) => child.stdin.write(keys), shows, closed };
}

const { id } = await site.untilPhase(NAME, 'Joining', BOOT);

await t.test('the agent answers, and gives a shell, before first boot has begun', async (t) => {
  t.match(await exec('true'), {
    code: 1,
    stderr: /agent in general-1 is not running; the guest may still be booting/,
  });
  await untilAgent();
  t.comment(`${Math.round(process.uptime())} s: the agent runs`);
  t.notMatch(await consoleLog(), 'done cloud-init;');
  // Booting leaves an emulated CPU little time for anything else.
  await until(
    'a shell',
    async () => /I am root/.test((await attach('echo "I am $(id -un)"\n')).stdout),
    BOOT,
  );
});

await t.test('through console --attach, its journal says why it does not join', async (t) => {
  await until('the kubelet to start', async () => (await consoleLog()).includes('done kubelet;'), BOOT);
  t.comment(`${Math.round(process.uptime())} s: first boot is done`);
  const reason = /dial tcp 192\.0\.2\.1:\d+: connect: no route to host/;
  const find = "until journalctl -u kubelet -o cat | grep -m1 'no route to hos[t]'; do sleep 5; done";
  const { code, stdout, stderr } = await attach(`ip -color=never -br address\n${find}\n`);
  t.same([code, stderr], [0, `Attached to ${NAME}; starting a root shell.\n`]);
  t.match(stdout, /eth0\.42@eth0 +UP +192\.0\.2\.100\/24/);
  t.match(stdout, reason);
  t.match(await consoleLog(), reason, 'which the console log has too');
  t.equal(await output('command -v qemu-ga || echo none'), 'none');
  await untilPrompt();
});

await t.test(
  'on a terminal, Ctrl-C goes to the guest and Ctrl-] leaves; a second caller is refused',
  async (t) => {
    const terminal = attachOnTerminal();
    await terminal.shows(/root@general-1:~# /);
    terminal.type('echo "$TERM $(stty size)"; sleep 1000\r');
    await terminal.shows(/xterm 40 120/);
    t.match(await attach(''), { code: 1, stderr: /somebody is attached.*--force/ });
    terminal.type('\x03');
    await terminal.shows(/\^C.*root@general-1:~# /s);
    terminal.type('\x1d');
    const text = await terminal.closed;
    t.match(text, /Left the console.*status 0/s);
    const modes = text.match(/^[\da-f:]{40,}/gm);
    t.same(modes, [modes[0], modes[0]], 'the terminal is as it was');
    await untilPrompt();
  },
);

await t.test(
  'a stop of the daemon ends the shell, and a crash in mid-call harms no later call',
  async (t) => {
    const terminal = attachOnTerminal();
    await terminal.shows(/root@general-1:~# /);
    await drover.stop();
    t.match(await terminal.closed, /status 3/);
    await drover.start();
    await untilPrompt();

    const cut = exec('sh', '-c', 'touch /run/began; sleep 20; echo stale');
    await until(
      'calls to overlap',
      async () => (await exec('test', '-e', '/run/began')).code === 0,
      2 * MINUTE,
    );
    await drover.stop('SIGKILL');
    t.equal((await cut).code, 3);
    await drover.start();
    t.equal(await until('an answer', () => output('sleep 20; echo fresh'), 2 * MINUTE), 'fresh');
  },
);

await t.test('the agent takes 1 MiB, uses no CPU when idle, and survives a save and restore', async (t) => {
  const host = await startObserving(t, hostOn(far, 'lab'));
  const text = 'x'.repeat(MiB - 100);
  const began = performance.now();
  const { stdout } = await host.runInGuest(id, `cat <<END\n${text}\nEND\n`, 5 * MINUTE);
  t.comment(`1 MiB there and back took ${Math.round(performance.now() - began)} ms`);
  t.ok(String(stdout) === `${text}\n`);

  // It counts once this call has been collected.
  await output(`status=/proc/$(systemctl show -P MainPID drover-guest-agent)/status
{ for pause in 20 10; do sleep $pause; grep ^voluntary $status; done >/run/idle; echo idle-counted >/dev/ttyS0; } >/dev/null 2>&1 &`);
  await until('the measurement', async () => (await consoleLog()).includes('idle-counted'), 3 * MINUTE);
  const [before, after] = (await output('cat /run/idle')).split('\n');
  t.match(before, /\d+/);
  t.equal(after, before, 'it was not woken once in ten seconds');

  const boot = await output('cat /proc/sys/kernel/random/boot_id');
  await host.save(id);
  await host.powerOn(id);
  t.equal(await until('an answer', () => output('cat /proc/sys/kernel/random/boot_id'), 2 * MINUTE), boot);
});

await t.test("a flood on the agent's port fails that guest's call, and nothing else", async (t) => {
  const flood = `sleep 10; systemctl stop drover-guest-agent
{ echo flooding >/dev/ttyS0; timeout 30 cat /dev/zero; } >/dev/virtio-ports/org.drover.agent
systemctl start drover-guest-agent`;
  await exec('systemd-run', 'sh', '-c', flood);
  await until('the flood', async () => (await consoleLog()).includes('flooding'), 3 * MINUTE);
  // QEMU reports a port's state at most once a second, so it may still count as closed.
  await untilAgent();
  t.match(await exec('true'), { code: 1, stderr: /floods the agent's port/ });
  t.match(await site.get('/v1/hosts'), [{ reachable: true }]);
  t.equal(await until('the agent again', () => output('echo back'), 3 * MINUTE), 'back');
});

await t.test('once it has failed, it is left running and describe shows its journal', async (t) => {
  drover.configure({ pools: { general: { joinTimeout: '1m' } } });
  t.match(await drover.cli('reload', '--yes'), { code: 0 });
  t.equal((await site.untilPhase(NAME, 'Failed')).id, id);
  await until(
    'the journal',
    async () => (await drover.cli('describe', NAME)).stdout.includes('no route to host'),
    3 * MINUTE,
  );
  t.equal(await far.virsh('domstate', NAME), 'running');
  t.match(await attach('echo "still $((6 * 7))"\n'), { code: 0, stdout: /still 42/ });
});
