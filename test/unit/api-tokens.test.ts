import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { listenOnTcp } from '../../src/api/listeners/tcp.ts';
import { buildApi } from '../../src/api/server.ts';
import { checkMadeTokens } from '../../src/config/files/api-tokens.ts';
import { secretFilesOf } from '../../src/config/secret-files.ts';
import { loadConfig } from '../../src/config-loader/load.ts';
import { findLocalInstall, removeLocal } from '../../src/setup/uninstall/local-files.ts';
import { MemoryOperations } from '../support/fakes/memory-operations.ts';

const SECRET = 'hush-0123456789-abcdefghij';
const log = { debug() {}, info() {}, warn() {}, error() {} };

function load(t, api, files = {}, options = {}) {
  const folder = t.testdir({
    ...files,
    'debian.qcow2': '',
    'drover.yaml': `name: home
stateDir: state
cluster: {join: kubeadm, version: v1.34.3}
controlPlane: {address: 192.0.2.10}
networks: {lan: {bridge: br0, ipv4: {subnet: 192.0.2.0/24, ranges: [192.0.2.100-192.0.2.199]}}}
images: {debian: {source: debian.qcow2, install: preinstalled}}
pools: {batch: {}}
api: ${api}
`,
  });
  return loadConfig(join(folder, 'drover.yaml'), options);
}

const listening = (tokens, more = '') => `{listen: "127.0.0.1:7480", ${more} tokens: ${tokens}}`;

t.test('a token is read as it was saved, and needs neither a file nor pools', async (t) => {
  const api = listening('{night: {file: a, scale: [batch]}, grafana: }');
  const { config, credentials } = load(t, api, { a: `\uFEFF${SECRET} \r\n\r\n` });
  t.strictSame(config.api.tokens, { night: { file: 'a', scale: ['batch'] }, grafana: { scale: [] } });
  t.strictSame([...credentials.api.named], [['night', SECRET]]);
  t.same(secretFilesOf(config.file), ['a']);
  t.notMatch(JSON.stringify(config), SECRET);
  t.match(load(t, api, {}, { skipSecrets: true }).skipped, ['api.tokens.night.file']);
});

t.test('each mistake is named, and no secret is quoted', async (t) => {
  const files = { a: SECRET, b: `${SECRET}\n`, empty: '', short: 'hush', same: 'ab'.repeat(20) };
  for (const [api, message] of [
    [
      listening('{night: {scale: [bacth]}}'),
      /night.scale: "bacth" is not one of pools; the nearest is batch/,
    ],
    [listening('{night: {scale: [control-plane]}}'), /is not one of pools/],
    [listening('{x: {file: a}, y: {file: b}}'), /tokens.y.file: holds the same token as tokens.x.file/],
    [listening('{x: {file: a}}', 'tokenFile: b,'), /tokens.x.file: holds the same token as tokenFile/],
    [listening('{x: {file: a}}', 'readTokenFile: b,'), /holds the same token as readTokenFile/],
    [listening('{x: {file: empty}}'), /empty must hold one token of 20 or more/],
    [listening('{x: {file: short}}'), /short must hold one token of 20 or more/],
    [listening('{x: {file: same}}'), /too easy to guess/],
    [listening('{x: {file: none}}'), /none: no such file; write a token there.*leave out `file`/],
    [listening('{x: {file: ~/a}}'), /does not expand ~/],
    [listening('{full: {}}'), /tokens.full: this name stands for another caller/],
    [listening('{"uid 0": {}}'), /a name takes lower-case letters/],
    [listening(`{x: ${SECRET}}`), /tokens.x: expected a mapping/],
    [listening(`{x: {token: ${SECRET}}}`), /tokens.x.token: unknown key/],
    ['{tokens: {night: {}}}', /api.tokens: needs api.listen/],
  ]) {
    const error = t.throws(() => load(t, api, files), message, api);
    t.notMatch(error.message, 'hush');
  }
});

t.test('a token may not be a copy of one that drover made', async (t) => {
  for (const [state, message] of [
    [{ 'api.token': SECRET }, /api.tokens.own: holds the same token as \S+api.token/],
    [{ 'api-read.token': SECRET }, /same token as \S+api-read.token/],
    [{ 'api-tokens': { 'made.token': SECRET } }, /api.tokens.made: holds the same token as api.tokens.own/],
    [{ 'api-tokens': { 'made.token': '' } }, /api.tokens.made: \S+made.token must hold one token/],
  ]) {
    const { config, credentials } = load(t, listening('{own: {file: a}, made: {}}'), { a: SECRET, state });
    t.throws(() => checkMadeTokens(config, credentials.api), message);
  }
});

t.test("a purge removes the tokens that drover made, and none of the user's files", async (t) => {
  const state = { 'api-tokens': { 'made.token': '', 'own.token': SECRET, 'notes.txt': '' } };
  const { config } = load(t, listening('{own: {file: state/api-tokens/own.token}, made: {}}'), { state });
  const local = await findLocalInstall(join(t.testdirName, 'drover.yaml'), config, undefined);
  const socket = join(config.stateDir, 'api.sock');
  const snapshots = { files: [], folder: join(config.stateDir, 'snapshots') };
  await removeLocal({ ...local, user: false, socket }, snapshots, () => {});
  t.same(readdirSync(join(config.stateDir, 'api-tokens')).sort(), ['notes.txt', 'own.token']);
});

async function serve(t, tokens) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const listen = { host: '127.0.0.1', port: probe.address().port };
  await once(probe.close(), 'close');
  const [operations, stateDir] = [new MemoryOperations(), t.testdir()];
  operations.sizes.batch = { replicas: 0, generation: 1 };
  const configWith = (named) => ({ stateDir, api: { listen, tokens: named } });
  const tcp = await listenOnTcp({ operations, log, version: '1' }, configWith(tokens), {});
  t.teardown(() => tcp.close());
  const pathOf = (name) => join(stateDir, 'api-tokens', `${name}.token`);
  const as = (name, path = pathOf(name)) => {
    const token = readFileSync(path, 'utf8').trim();
    const call = (method, route, body?, accept = 'application/json') =>
      fetch(`http://127.0.0.1:${listen.port}${route}`, {
        method,
        body,
        headers: { authorization: `Bearer ${token}`, accept },
      });
    return {
      token,
      call,
      status: async (...request) => (await call(...request)).status,
      stream: () => call('GET', '/v1/events', undefined, 'text/event-stream'),
    };
  };
  const reload = (named, secrets = {}) => tcp.reconfigure(configWith(named), secrets);
  return { operations, stateDir, port: listen.port, pathOf, as, reload };
}

const NIGHT = { night: { scale: ['general'] } };
const SCALE = ['PUT', '/v1/pools/general/scale', '{"replicas": 3}'];

t.test('a named token reads what the read-only one does, and without pools no more', async (t) => {
  const { as, stateDir } = await serve(t, { ...NIGHT, watch: { scale: [] } });
  const [night, watch, reader] = [as('night'), as('watch'), as('', join(stateDir, 'api-read.token'))];
  const { paths } = await (await night.call('GET', '/openapi.json')).json();
  for (const template of Object.keys(paths).filter((path) => paths[path].get)) {
    const path = template.replace('{name}', template.includes('pools') ? 'general' : 'general-1');
    t.equal(await night.status('GET', path), await reader.status('GET', path), path);
  }
  t.match(await (await watch.call(...SCALE)).json(), { status: 403, reason: 'ReadOnly', detail: /watch/ });
  t.equal(await reader.status(...SCALE), 403);
  t.strictSame(await (await reader.call('GET', '/v1/access')).json(), { access: 'read' });
  const rights = { access: 'read', name: 'night', scale: ['general'] };
  t.strictSame(await (await night.call('GET', '/v1/access')).json(), rights);
});

t.test('scaling takes a size and nothing else, and leaves the name of the token', async (t) => {
  const { as, operations } = await serve(t, NIGHT);
  const { call, status } = as('night');
  const [method, path, body] = SCALE;
  const { paths, components } = await (await call('GET', '/openapi.json')).json();
  const inputs = paths['/v1/pools/{name}/scale'].put.parameters.map(({ name }) => name);
  t.same(
    [...inputs, ...Object.keys(components.schemas.ScaleRequest.properties)],
    ['name', 'if-match', 'replicas'],
    'before adding one, make sure that a named token may use it',
  );
  t.equal(await status(method, `${path}?force=true`, body), 400);
  t.equal(await status(method, path, '{"replicas": 0, "force": true}'), 400);
  for (const pool of ['batch', 'General', 'general2', 'nothing'])
    t.equal(await status(method, `/v1/pools/${pool}/scale`, body), 403, pool);
  t.equal(await status(method, `${path}?${'&'.repeat(3000)}`, body), 202);
  const [request, ...more] = operations.reported.filter(({ reason }) => reason === 'Requested');
  t.match([request.message.slice(0, 2000), more.length], [/, by the token night from 127.0.0.1$/, 0]);
});

t.test('a route that says nothing of access is closed to a named token', async (t) => {
  const named = [{ name: 'night', secret: SECRET, scale: ['general'] }];
  const auth = () => ({ token: 'full', readToken: 'read', named, allowFrom: undefined });
  const app = buildApi({ operations: new MemoryOperations(), log, version: '1', tcp: { auth } });
  app.put('/v1/pools/:name/later', () => ({}));
  const statusFor = async (token) => {
    const headers = { authorization: `Bearer ${token}` };
    return (await app.inject({ method: 'PUT', url: '/v1/pools/general/later', headers })).statusCode;
  };
  t.same([await statusFor(SECRET), await statusFor('full')], [403, 200]);
});

t.test('a reload ends what a token may no longer do, and disturbs no other caller', async (t) => {
  const { as, reload, operations, port } = await serve(t, { ...NIGHT, gone: { scale: [] } });
  const [night, gone] = [as('night'), as('gone')];
  const [kept, ended] = await Promise.all([night.stream(), gone.stream()]);
  const slow = connect(port, '127.0.0.1');
  slow.write(
    `PUT ${SCALE[1]} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${night.token}\r\nExpect: 100-continue\r\nContent-Length: 15\r\n\r\n`,
  );
  await once(slow, 'data');
  const before = operations.pool('general').replicas;
  reload({ night: { scale: [] }, added: { scale: ['batch'] } });
  t.equal(await text(slow.end(SCALE[2])).catch(() => ''), '', 'a request whose body had yet to come');
  t.equal(operations.pool('general').replicas, before);
  await t.rejects(ended.text());
  t.same([await gone.status('GET', '/v1/pools'), await night.status(...SCALE)], [401, 403]);
  t.equal(await as('added').status('PUT', '/v1/pools/batch/scale', '{"replicas": 0}'), 202);
  operations.emit('general-1', 'still heard');
  let heard = '';
  for await (const chunk of kept.body.pipeThrough(new TextDecoderStream())) {
    heard += chunk;
    if (heard.includes('still heard')) break;
  }
  t.match(heard, 'still heard');
});

t.test("a reload that replaces its caller's token is answered", async (t) => {
  const { as, reload, operations, stateDir } = await serve(t, {});
  const full = as('', join(stateDir, 'api.token'));
  const apply = operations.reload.bind(operations);
  operations.reload = (digest) => {
    reload({}, { token: SECRET });
    return apply(digest);
  };
  t.same([await full.status('POST', '/v1/reload'), await full.status('GET', '/v1/pools')], [200, 401]);
});

t.test('a token that drover made is private, lasts, and does not come back with its name', async (t) => {
  const { as, reload, pathOf, operations } = await serve(t, NIGHT);
  const first = as('night');
  t.equal(statSync(pathOf('night')).mode & 0o777, 0o600);
  t.match(operations.reported, [{ reason: 'TokenMade', message: pathOf('night') }]);
  reload(NIGHT);
  t.equal(as('night').token, first.token);
  reload({ renamed: { scale: [] } }, { named: new Map([['renamed', first.token]]) });
  t.ok(existsSync(pathOf('night')), 'it stays while the config names its file');
  writeFileSync(pathOf('notes').replace('.token', '.txt'), '');
  reload({});
  t.same([pathOf('night'), pathOf('notes').replace('.token', '.txt')].map(existsSync), [false, true]);
  reload(NIGHT);
  t.not(as('night').token, first.token);
  t.notMatch(JSON.stringify(operations.reported), first.token);

  const second = as('night');
  mkdirSync(`${pathOf('broken')}.new`);
  reload({ broken: { scale: [] } });
  t.equal(await second.status('GET', '/v1/pools'), 401, 'one that cannot be made holds up no revocation');
  t.match(operations.reported.at(-2), { type: 'Warning', reason: 'TokenUnusable' });
  rmSync(`${pathOf('broken')}.new`, { recursive: true });
});
