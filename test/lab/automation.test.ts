// Follows docs/operate/automation.md, with the code that the page itself has.
import '../../lab/sandbox/enter.ts';
import { appendFileSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { attempt, run, until } from '../../lab/lab.ts';
import { checkout, scratch } from '../../lab/paths.ts';
import { ntfyProgram } from '../../lab/prepare/tools/ntfy.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { Service } from '../../lab/services/service.ts';
import { prepareSite } from '../support/lab/site.ts';

const NTFY = '127.0.0.1:2586';
/** For the operations whose types demand one. */
const BODIES = {
  scalePool: { replicas: 1 },
  forgetHost: { poweredOff: true },
  execInWorker: { command: ['true'], seconds: 1 },
  execInMember: { command: ['true'], seconds: 1 },
  restoreCluster: { from: 'any', dryRun: true },
  planCandidate: { config: '' },
};
const site = await prepareSite(t);
const { drover } = site;
const home = scratch('caller');
const file = (name) => join(home, name);

const page = readFileSync(join(checkout, 'docs/operate/automation.md'), 'utf8')
  .replaceAll('192.0.2.2', '127.0.0.1')
  .replaceAll('https://ntfy.example.com', `http://${NTFY}`)
  .replaceAll('/var/lib/drover', drover.stateDir)
  .replaceAll('sudo ', '');
const sections = page.split(/^## /m);
const recipes = (heading) =>
  [...sections.find((text) => text.startsWith(`${heading}\n`)).matchAll(/^```\w+\n(.*?)^```/gms)].map(
    ([, code]) => code,
  );
const [tokenConfig, copyFiles, cliScale] = recipes('Make a token');
const [apiFunction, scaleAndWait, takeOne, whoAsked, follow] = recipes('curl');

const prelude = `cd ${home}
PATH=${dirname(process.execPath)}:${dirname(ntfyProgram)}:$PATH
drover() { node ${droverProgram} "$@"; }
${apiFunction}`;
const shell = (script) => attempt('sh', ['-ec', prelude + script], { timeout: 300_000 });

async function succeeds(script) {
  const { code, stdout, stderr } = await shell(script);
  if (code !== 0) throw new Error(`${script} exited with ${code}: ${stdout}${stderr}`);
  return stdout;
}

async function reload(changes = {}) {
  drover.configure(changes);
  const { code, stdout, stderr } = await drover.cli('reload', '--yes');
  if (code !== 0) throw new Error(stdout + stderr);
  return stdout + stderr;
}

const { general } = parse(readFileSync(drover.configFile, 'utf8')).pools;
drover.configure({ pools: { batch: { ...general, shutdownTimeout: '0s' } }, ...parse(tokenConfig) });
await drover.start();
await succeeds(copyFiles);
const secret = readFileSync(file('night.token'), 'utf8').trim();

await t.test('the command line scales and waits with a named token, and does nothing else', async (t) => {
  const [said] = await Promise.all([succeeds(cliScale), site.untilReady(1)]);
  t.match(said, 'batch has 1 ready worker.');
  const instead = (command) => shell(cliScale.replace('scale batch 1 --wait', command));
  t.match(await instead('scale general 1'), { code: 1, stderr: /night only reads, and scales batch/ });
  t.match(await instead('delete batch-1 --yes'), { code: 1, stderr: /takes the full token/ });
  const { stdout: events } = await instead('get events');
  t.match(events, /Requested +PUT \S+ {"replicas":1}, by the token night from 127.0.0.1/);
  t.match(events, /Scaled +its size is now 1, from 0, by the token night from 127.0.0.1/);
});

await t.test('curl', async (t) => {
  const waited = succeeds(scaleAndWait).then(() => site.pool('batch'));
  await site.untilReady(2);
  t.has(await waited, { replicas: 2, ready: 2 });
  await succeeds(takeOne);
  await site.untilReady(1);
  t.same(
    (await succeeds(whoAsked)).trim().split('\n'),
    [1, 2, 1].map(
      (size) => `PUT /v1/pools/batch/scale {"replicas":${size}}, by the token night from 127.0.0.1`,
    ),
  );
  t.match(await shell(takeOne.replace('jq .generation', 'jq ".generation - 1"')), {
    code: 22,
    stdout: /"status":412/,
  });
});

await t.test('a generated client scales its pool, and gets 403 for any other change', async (t) => {
  const [generate, program] = recipes('A generated client');
  symlinkSync(join(checkout, 'node_modules'), file('node_modules'));
  writeFileSync(file('package.json'), '{"type": "module"}');
  await succeeds(generate);
  const { paths } = JSON.parse(readFileSync(file('drover.json'), 'utf8'));
  const others = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods)
      .filter(([method, { security }]) => method !== 'get' || security[0]?.token[0] === 'full')
      .map(([method, { operationId }]) => ({ method, path, operationId })),
  );
  t.ok(others.length > 30, `${others.length} operations`);
  const names = { pools: 'batch', workers: 'batch-1', hosts: 'local' };
  const calls = others.map(({ method, path, operationId }) => {
    const name = operationId === 'scalePool' ? 'general' : (names[path.split('/')[2]] ?? 'any');
    const options = { params: path.includes('{name}') ? { path: { name } } : {}, body: BODIES[operationId] };
    const call = `drover.${method.toUpperCase()}('${path}', ${JSON.stringify(options)})`;
    return `report('${operationId}', await ${call});`;
  });
  writeFileSync(
    file('client.ts'),
    `${program}
    import type { components } from './drover-api.js';
    function report(id: string, answer: { error?: components['schemas']['Problem']; response: Response }) {
      console.log(id, answer.response.status, answer.error?.reason);
    }
    ${calls.join('\n')}
    // @ts-expect-error: the types are strict enough to refuse this.
    export const wrong: components['schemas']['ScaleRequest'] = { replicas: '2' };`,
  );
  await succeeds(
    'node_modules/.bin/tsc --strict --skipLibCheck --module nodenext --target es2022 --lib es2022 --types node client.ts',
  );
  const [last] = (await site.events()).slice(-1);
  const [scaled, ...refused] = (await succeeds('NODE_EXTRA_CA_CERTS=api.crt node client.js'))
    .trim()
    .split('\n');
  t.equal(scaled, 'batch is to have 2 workers');
  t.same(
    refused,
    others.map(({ operationId: id }) => `${id} 403 ${id === 'scalePool' ? 'PoolNotAllowed' : 'ScaleOnly'}`),
  );
  t.same([(await site.pool('batch')).replicas, (await site.pool('general')).replicas], [2, 0]);
  t.equal((await site.events()).filter(({ id, reason }) => id > last.id && reason === 'Requested').length, 1);
  await site.untilReady(2);
});

await t.test('Home Assistant, played by a stand-in, whose scale spares a protected worker', async (t) => {
  const [secrets, configuration, automations, bundle] = recipes('Home Assistant');
  const play = async ({ token = secret, config = configuration, actions = '[]', env = '' }) => {
    writeFileSync(file('secrets.yaml'), secrets.replace('TOKEN', token));
    writeFileSync(file('configuration.yaml'), config);
    writeFileSync(file('automations.yaml'), actions);
    return JSON.parse(
      await succeeds(`${env} /usr/bin/python3 ${checkout}/test/support/fakes/home-assistant.py`),
    );
  };
  await until('health', async () => (await site.get('/v1/status')).healthy);
  const states = { 'Batch workers': { state: '2', replicas: 2, paused: false }, drover: { state: 'off' } };
  t.strictSame((await play({})).states, states);
  t.equal((await play({ token: 'wrong' })).states.drover.state, 'on');

  const config = configuration.replaceAll(/^ *verify_ssl.*\n/gm, '');
  await t.rejects(play({ config }), /CERTIFICATE_VERIFY_FAILED/);
  await succeeds(bundle);
  t.strictSame((await play({ config, env: 'REQUESTS_CA_BUNDLE=ca-bundle.pem' })).states, states);

  await drover.cli('protect', 'batch-1');
  t.match(await play({ actions: automations }), {
    statuses: [202],
    states: { 'Batch workers': { replicas: 0 } },
  });
  t.match(await site.untilReady(1), [{ name: 'batch-1', protected: true }]);
});

await t.test('ntfy gets requests, with who asked, and alerts', async (t) => {
  const [config, makeToken, example] = recipes('ntfy');
  const settings = [`NTFY_AUTH_FILE=${file('users.db')}`, 'NTFY_AUTH_DEFAULT_ACCESS=deny-all'];
  const command = ['env', ...settings, ntfyProgram, 'serve', '--listen-http', NTFY];
  await new Service('ntfy', command, async () => (await fetch(`http://${NTFY}/v1/health`)).ok).start();
  const made = await succeeds(`export ${settings.join(' ')} NTFY_PASSWORD=password
    exec 2>&1
    ${makeToken}
    ntfy access everyone drover read-only`);
  writeFileSync(join(drover.dir, 'ntfy.token'), /tk_\w+/.exec(made)[0]);
  drover.configure(parse(config));
  await reload({ notifications: { webhook: { after: 0 } } });
  const received = (pattern) =>
    until(`${pattern} on the topic`, async () => {
      const lines = (await (await fetch(`http://${NTFY}/drover/json?poll=1`)).text()).split('\n');
      return lines.map((line) => line && JSON.parse(line)).find(({ message }) => pattern.test(message));
    });
  await succeeds(`api /v1/pools/batch/scale --request PUT --data '{"replicas": 0}'`);
  t.has(await received(/night/), {
    title: 'drover',
    tags: ['cow'],
    message: example.trim().replace('home', 'lab').replace('192.0.2.7', '127.0.0.1'),
  });
  t.ok(await received(/POST \/v1\/reload.*, by uid \d+ \(pid \d+\) on the socket/));
  await site.libvirt.stop();
  t.ok(await received(/^drover lab: libvirt \(local\) is down/));
  await site.libvirt.start();
});

await t.test('a reload refuses a copy of the full token, and a backup has both kinds of token', async (t) => {
  const own = join(drover.dir, 'own.token');
  writeFileSync(own, readFileSync(join(drover.stateDir, 'api.token')));
  await t.rejects(
    reload({ api: { tokens: { own: { file: 'own.token' } } } }),
    /api.tokens.own: holds the same token as \S+state\/api.token/,
  );
  writeFileSync(own, 'a-secret-of-my-own-0123456789');
  t.match(await reload(), /api.tokens.own/);
  appendFileSync(own, '-renewed');
  const said = await reload();
  t.match(said, /api.tokens.own.file +its file has changed: applied in place/);
  t.equal((await drover.cli('backup', file('backup.tar'))).code, 0);
  const listed = await run('tar', ['-tf', file('backup.tar')]);
  t.match(listed, /^state\/api-tokens\/night.token$/m);
  t.match(listed, /^config\/.*own.token$/m);
  const everything = said + drover.logs() + JSON.stringify(await site.events());
  t.notMatch(everything, new RegExp(`${secret}|a-secret-of-my-own`));
});

await t.test(
  'a reload replaces a token and ends its stream, and revokes it as api.listen goes',
  async (t) => {
    const made = join(drover.stateDir, 'api-tokens/night.token');
    const stream = shell(`exec > stream.txt\n${follow}`);
    const heard = (text) => until(text, () => readFileSync(file('stream.txt'), 'utf8').includes(text));
    await heard(': open');
    await reload({ api: { tokens: { own: undefined } } });
    await drover.cli('pause', 'general');
    await heard('"reason":"Paused"');
    rmSync(made);
    await reload();
    t.not((await stream).code, 0);
    t.match(await shell('api /v1/pools'), { code: 22, stdout: /"status":401/ });
    await succeeds(`${copyFiles}api /v1/pools`);

    await reload({ api: { listen: undefined, tokens: undefined } });
    t.match(await shell('api /v1/pools'), { code: 22, stdout: /"status":401/ });
    t.notOk(existsSync(made));
  },
);
