import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { EMPTY, setUp, start } from '../support/cli.ts';
import { SNAPSHOT } from '../support/fakes/memory-control-plane.ts';

async function withPlane(t, replicas = 3) {
  const api = await setUp(t);
  return { ...api, plane: api.operations.withControlPlane(replicas) };
}

t.test('members and snapshots are listed, described and completed', async (t) => {
  const { drover, operations, plane, socket } = await withPlane(t);
  plane.put('control-plane-3', { phase: 'Joining', message: 'booting' });
  operations.emit('control-plane-3', 'it was made', 'member');
  operations.emit('snapshots', 'took a snapshot', 'system');
  operations.emit('general-1', 'not about it');
  operations.logs.set('control-plane-3', 'a serial log');
  for (const [line, out] of Object.entries({
    'get members':
      /control-plane-1 +Ready +leader +v1.34.3 +hyper.*control-plane-3 +Joining +voter.*booting/s,
    'get member control-plane-1 -o wide': /yes +8MiB +control-plane-1.etcd-000001/,
    'get snapshots': new RegExp(`${SNAPSHOT} .* 5MiB +local,s3\n`),
    [`get snapshot ${SNAPSHOT} -o json`]: /"reason": "scheduled"/,
    'get events control-plane-3': /member\/control-plane-3/,
    status: /Control plane:.*2 of 3 Ready.*yes, led by control-plane-1.*Members:.*Joining.*Pools:/s,
    'describe control-plane': /Last snapshot: +2024-01-01.*Members:.*it was made.*took a snapshot\n$/s,
    'describe member/control-plane-3': /Member: +control-plane-3.*voter, healthy, 8MiB.*it was made/s,
    'describe hyper': /Members:.*control-plane-2/s,
    'console control-plane-3': /^a serial log$/,
  }))
    t.match(await drover(line), { code: 0, out, err: EMPTY }, line);
  const offered = async (words) => (await start(`__complete -- --socket=${socket} ${words}`).done).out;
  t.equal(await offered('restore 2'), `${SNAPSHOT}\n`);
  t.equal(await offered('kubeconfig a'), 'admin\n');
  for (const words of ['ssh', 'console', 'replace', 'restore', 'describe', 'get members', 'get events'])
    t.match(await offered(`${words} c`), 'control-plane-2\n', words);
  t.equal(await offered('delete c'), 'component\n');
});

t.test('a location that cannot be listed is not taken for an empty one', async (t) => {
  const { drover, plane } = await withPlane(t);
  plane.warnings = ['S3 does not answer'];
  t.match(await drover('get snapshots'), { code: 0, out: SNAPSHOT, err: 'warning: S3 does not answer' });
  plane.stored = [];
  t.match(await drover('get snapshots'), { code: 1, err: /S3 does not answer.*not every location/s });
});

t.test("ssh logs in to a member as the control plane's user", async (t) => {
  const { drover } = await withPlane(t);
  const PATH = t.testdir({ ssh: '#!/bin/sh\necho "$@" >"$0.args"\n' });
  chmodSync(join(PATH, 'ssh'), 0o755);
  t.equal((await drover('ssh control-plane-2', { env: { PATH } })).code, 0);
  t.match(readFileSync(join(PATH, 'ssh.args'), 'utf8'), /drover-member-2 .* -l debian -- 192.0.2.102\n/);
});

t.test("a worker's or pool's verb says what to do instead", async (t) => {
  const { drover, plane } = await withPlane(t);
  for (const [line, err] of Object.entries({
    'delete control-plane-2 --force --yes':
      /a member.*"drover replace control-plane-2".*controlPlane.replicas/,
    'delete control-plane': /uninstall --purge/,
    'protect control-plane-1': /takes no protection/,
    'unprotect control-plane': /takes no protection/,
    'scale control-plane 5': /controlPlane.replicas to 1, 3 or 5/,
    'scale control-plane-1 0': /controlPlane.replicas/,
    'pause control-plane': /cannot be paused/,
    'roll control-plane': /drover replace MEMBER/,
    'get workers control-plane-1': /drover get members control-plane-1/,
    'replace control-plane': /name one member/,
    'replace control-plane-9': /no member named control-plane-9/,
    'delete control-plane-9': /no worker named control-plane-9/,
  }))
    t.match(await drover(line), { code: 1, out: EMPTY, err }, line);
  t.same(plane.replaced, []);
});

t.test('without a control plane, a pool may have its name', async (t) => {
  const { drover, operations } = await setUp(t);
  t.match(await drover('scale control-plane 1'), { code: 1, err: /no pool named control-plane/ });
  operations.sizes['control-plane'] = { replicas: 1, generation: 1 };
  operations.put('control-plane-1', { pool: 'control-plane' });
  operations.planned = { ...operations.planned, digest: 'a1', replaces: ['control-plane-1'] };
  for (const [line, out] of Object.entries({
    'describe control-plane': /^Pool: +control-plane/,
    'pause control-plane': /is paused/,
    plan: /1 worker would be replaced/,
    'replace control-plane-1': /Replacing/,
    'delete control-plane-1': /Deleting/,
  }))
    t.match(await drover(line), { code: 0, out }, line);
  t.same(operations.replacing, ['control-plane-1']);
  t.match(await drover('replace control-plane-1 --force'), { code: 2, err: /--force is for a member/ });
  t.match(await drover('kubeconfig admin'), { code: 1, err: /no account named admin/ });
  t.match(await drover('get members'), { code: 1, err: /the config has no controlPlane/ });
});

t.test('kubeconfig admin lasts a year, and an account of that name wins', async (t) => {
  const { drover, operations } = await withPlane(t);
  t.match(await drover('kubeconfig admin'), {
    out: 'user: admin\nseconds: 31536000\n',
    err: /certificate expires 2.*\(in 36[45]d/,
  });
  t.match(await drover('kubeconfig admin --duration 1h'), { out: 'seconds: 3600\n' });
  t.match(await drover('kubeconfig oidc'), { out: 'user: oidc', err: /no secret/ });
  t.match(await drover('kubeconfig oidc --duration 1h'), { code: 2, out: EMPTY });
  operations.components.kubeconfig = async (name, seconds) => ({
    kubeconfig: `account ${name} ${seconds}`,
    expiresAt: new Date().toISOString(),
  });
  for (const name of ['admin', 'oidc'])
    t.match(await drover(`kubeconfig ${name}`), { out: `account ${name} 86400\n`, err: /token expires/ });
});

t.test('the only member, or an undrained one, is replaced only with consent', async (t) => {
  const one = await withPlane(t, 1);
  t.match(await one.drover('replace control-plane-1'), { code: 1, err: /only member.*API is away.*--yes/s });
  t.same(one.plane.replaced, []);
  t.equal((await one.drover('replace control-plane-1 --yes')).code, 0);
  const three = await withPlane(t);
  t.match(await three.drover('replace control-plane-1 --force'), { code: 1, err: /undrained.*--yes/ });
  t.match(await three.drover('replace control-plane-1 --force -y'), { code: 0, err: EMPTY });
  t.same(three.plane.replaced, [{ name: 'control-plane-1', force: true }]);
});

t.test('snapshot prints only the name on stdout, and warns of a missed upload', async (t) => {
  const { drover, plane } = await withPlane(t);
  plane.warnings = ['it is not in S3 yet'];
  t.match(await drover('snapshot'), {
    code: 0,
    out: /^20240102T000000Z-manual-\S+\n$/,
    err: /stored on the host \(6MiB\).\nwarning: it is not in S3 yet/,
  });
});

t.test('no timeout is set on either side of a snapshot or a restore', async (t) => {
  const { drover, app } = await withPlane(t);
  const limits = [];
  const note = ({ request }) => limits.push(request.timeout);
  subscribe('http.client.request.start', note);
  t.teardown(() => unsubscribe('http.client.request.start', note));
  for (const line of ['snapshot', `restore ${SNAPSHOT} --yes`, 'get members']) await drover(line);
  t.same(limits, [0, 0, 0, 30_000]);
  t.equal(app.server.timeout, 0);
});

t.test("restore alone lists the choices, a surviving member's own data first", async (t) => {
  const { drover, operations, plane } = await withPlane(t);
  await plane.snapshot();
  const disk = (name) => {
    const [worker, disk] = name.split('.');
    const rest = { storagePool: 'p', volume: 'v', size: 1, retained: true, inUse: false };
    return { name, worker, disk, host: 'hyper', persistentVolumes: [], ...rest };
  };
  const [silent, , alive] = plane.members;
  silent.etcd.size = null;
  const names = [silent.etcd.disk, alive.etcd.disk, 'control-plane-1.etcd-old000', 'general-1.data'];
  operations.retained = names.map(disk);
  const { code, out } = await drover('restore');
  t.equal(code, 0);
  t.same(out.match(/^\S+/gm), [
    'SOURCE',
    'control-plane-3',
    'control-plane-1',
    plane.stored[1].name,
    SNAPSHOT,
    'control-plane-1.etcd-old000',
  ]);
  t.match(await drover('restore --yes'), { code: 2, err: /name what to restore from/ });
  [operations.retained, plane.stored] = [[], []];
  t.match(await drover('restore'), { code: 1, err: /no snapshot, and no member with data/ });
  t.same(plane.restores, []);
});

t.test('restore verifies, shows what it would replace, and asks', async (t) => {
  const { drover, begin, plane } = await withPlane(t);
  plane.warnings = ['etcd has a quorum'];
  const answer = async (text) => {
    const command = begin(`restore ${SNAPSHOT}`, { isTTY: true });
    await command.says('[y/N]');
    command.stdin.end(text);
    return command.done;
  };
  const shown = /Taken: +2024-01-01T00:00:00Z \(\w+ ago\).*control-plane-1, .*warning: etcd has a quorum/s;
  t.match(await answer('\n'), { code: 1, err: shown });
  t.match(await drover(`restore ${SNAPSHOT}`), { code: 1, err: /nothing was changed.*--yes/ });
  t.match(await drover('restore control-plane-2 --dry-run --yes'), { code: 0, out: /Replaces:/ });
  t.match(await drover('restore nothing --yes'), { code: 1, err: /no snapshot, member or etcd disk/ });
  t.ok(plane.restores.every(({ dryRun }) => dryRun));
  t.match(await answer('y\n'), { code: 0, out: /Restoring from/ });
  t.same(plane.restores.at(-1), { from: SNAPSHOT, dryRun: false });
});

t.test('plan and reload tell members from workers', async (t) => {
  const { drover, operations } = await withPlane(t);
  operations.planned = {
    digest: 'a1',
    changes: ['controlPlane.cpus', 'pools.general.cpus'].map((key) => ({ key, change: 'rolls' })),
    steps: [],
    removes: ['control-plane-2', 'control-plane-3'],
    replaces: ['control-plane-1', 'general-1'],
    warnings: [],
  };
  const { out } = await drover('plan');
  t.match(out, /controlPlane.cpus +makes members out of date\n +pools.general.cpus +makes workers out/);
  t.match(
    out,
    /2 members would be removed.*1 member would be replaced.*1 worker would be replaced: general-1/s,
  );
  operations.planned.replaces = [];
  t.match(await drover('reload'), { code: 1, err: /changed: members would go/ });
  t.same(operations.reloads, []);
});

t.test('host forget names the members that it gives up', async (t) => {
  const { drover, plane, operations } = await withPlane(t);
  plane.put('control-plane-2', { host: 'other' });
  t.match(await drover('host forget hyper'), {
    code: 1,
    err: /gives up control-plane-1, control-plane-3 of/,
  });
  t.equal(operations.hostState, 'active');
});
