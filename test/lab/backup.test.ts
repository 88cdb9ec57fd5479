// The real daemon's backup, over TCP, and a start from it by the commands in docs/operate/backup.md.
import '../../lab/sandbox/enter.ts';
import { mkdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import t from 'tap';
import { run, scratch, until } from '../../lab/lab.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { documentedSteps } from '../support/backup.ts';
import { boots, idsOf } from '../support/lab/checks.ts';
import { startSite } from '../support/lab/site.ts';

const site = await startSite(t, { config: { api: { listen: '127.0.0.1:7480' } } });
const { drover } = site;
const file = join(scratch('backups'), 'drover.tar');
const json = async (...args) => JSON.parse((await drover.cli(...args, '-o', 'json')).stdout);
const remotely = (token) => [
  '--server',
  'http://127.0.0.1:7480',
  '--token-file',
  join(drover.stateDir, token),
];

/** The steps that unpack. test/full/backup.test.ts runs those for systemd too. */
async function unpack(heading, archive) {
  const steps = documentedSteps(heading)[0].filter((line) => line.startsWith('tar '));
  for (const step of steps)
    await run('sh', [
      '-c',
      step.replace(/\S*drover\.tar/, archive).replace('/var/lib/drover', drover.stateDir),
    ]);
}

await until('readiness', () => site.get('/readyz'));
await site.scale(1);
const [workers, running] = [await site.untilReady(1), await boots()];
await drover.cli('pause', 'general');
drover.configure({ pools: { general: { joinTimeout: '20m' } } });
await drover.cli('reload');
const token = readFileSync(join(drover.stateDir, 'api.token'), 'utf8');

/** Neither a pause, nor events, nor the token can be rebuilt from the domains. */
async function assertRestored(t) {
  await drover.start();
  t.strictSame(idsOf(await site.untilReady(1)), idsOf(workers));
  t.strictSame(await boots(), running);
  t.match(await json('get', 'pool', 'general', ...remotely('api.token')), { paused: true });
  t.equal(readFileSync(join(drover.stateDir, 'api.token'), 'utf8'), token);
  t.equal((await site.events()).filter(({ reason }) => reason === 'DomainDefined').length, 1);
}

await t.test('the image is listed with its size, host and worker', async (t) => {
  const { imageDigest } = await site.worker('general-1');
  t.match((await json('get', 'images')).items, [
    { name: 'debian', digest: imageDigest, size: 64 * 2 ** 20, state: 'present', workers: ['general-1'] },
  ]);
});

await t.test('a backup over TCP takes the full token, and leaves events', async (t) => {
  t.match(await drover.cli('backup', file, ...remotely('api-read.token')), { code: 1, stderr: /full token/ });
  t.match(await drover.cli('backup', file, ...remotely('api.token')), {
    code: 0,
    stderr: /secret files are left out/,
  });
  t.notMatch(await run('tar', ['-tf', file]), 'config/');
  t.equal(statSync(file).mode & 0o777, 0o600);
  t.match((await json('get', 'events', '--since', '1m', '--limit', '2')).items, [
    { message: /POST \/v1\/backup.*the full token from 127.0.0.1/ },
    { reason: 'BackupSent' },
  ]);
  const piped = `"$0" "$1" --config "$2" backup - | tar -xOf - backup.json`;
  const manifest = await run('sh', ['-c', piped, process.execPath, droverProgram, drover.configFile]);
  t.match(JSON.parse(manifest), { installation: 'lab', warnings: { length: 0 } });
  t.ok(JSON.parse(manifest).files.includes(join('config', drover.dir, 'tsig.key')), 'after a reload too');
});

await t.test('it is restored over the newer state of a daemon that crashed', async (t) => {
  await drover.cli('resume', 'general');
  await drover.stop('SIGKILL');
  await unpack('Restore drover', file);
  await assertRestored(t);
});

await t.test('one made with the daemon stopped brings back the config, its keys and the state', async (t) => {
  await drover.stop();
  // No guest runs here to have a journal.
  new Sqlite(join(drover.stateDir, 'drover.db'))
    .exec(`UPDATE instances SET record = json_set(record, '$.journal', json('["a last line"]'))`)
    .close();
  t.match(await drover.cli('backup', file, '--force'), { code: 0, stderr: /is not running/ });
  for (const name of ['drover.yaml', 'kubeconfig', 'tsig.key', 'state'])
    rmSync(join(drover.dir, name), { recursive: true });
  mkdirSync(drover.stateDir, { mode: 0o700 });
  await unpack('On a new machine', file);
  await assertRestored(t);
  t.strictSame(await site.get('/v1/workers/general-1/journal'), {
    id: workers[0].id,
    lines: ['a last line'],
  });
  t.notMatch(JSON.stringify([await site.workers(), await site.events()]), 'a last line');
});
