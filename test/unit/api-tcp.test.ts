import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import t from 'tap';
import { listenOnTcp } from '../../src/api/listeners/tcp.ts';
import { BURST, RATE, RateLimit } from '../../src/api/middleware/rate-limit.ts';
import { REQUEST_TIMEOUT } from '../../src/api/server.ts';
import { readKeyPair } from '../../src/config/files/api-secrets.ts';
import { readToken } from '../../src/config/files/api-tokens.ts';
import { issue } from '../support/certificates.ts';
import { setUp, start } from '../support/cli.ts';
import { MemoryOperations } from '../support/fakes/memory-operations.ts';

t.jobs = 4;

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

async function serve(t, api = {}, { stateDir = t.testdir(), secrets = {} } = {}) {
  const operations = new MemoryOperations();
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const listen = { host: '127.0.0.1', port: await freePort() };
  const config = { stateDir, api: { listen, ...api } };
  const tcp = await listenOnTcp({ operations, log, version: '1' }, config, secrets);
  t.teardown(() => tcp.close());
  const [full, read] = ['api.token', 'api-read.token'].map((name) => readToken(join(stateDir, name)));
  const call = async (method, path, token?, body?) => {
    const headers = token === undefined ? {} : { authorization: `Bearer ${token}` };
    const reply = await fetch(`http://127.0.0.1:${listen.port}${path}`, { method, headers, body });
    return { status: reply.status, headers: reply.headers, text: await reply.text() };
  };
  return { operations, tcp, config, stateDir, port: listen.port, full, read, call };
}

t.test('every route but health needs a token, and the read-only one changes nothing', async (t) => {
  const { call, full, read, operations } = await serve(t);
  const { paths } = JSON.parse((await call('GET', '/openapi.json', read)).text);
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), path]),
  );
  t.ok(routes.length > 20, `${routes.length} routes`);
  const before = JSON.stringify([operations.pools(), operations.workers()]);
  for (const [method, template] of routes) {
    const query = template.endsWith('/scale/preview') ? '?replicas=1' : '';
    const path = template.replace('{name}', template.includes('pools') ? 'general' : 'general-1') + query;
    const statuses = [];
    for (const token of [undefined, `${full.slice(1)}0`, read])
      statuses.push((await call(method, path, token)).status);
    const secret = /console|journal|join-token/.test(path);
    if (/^\/(healthz|readyz)$/.test(path)) t.same(statuses, [200, 200, 200], path);
    else if (method !== 'GET' || secret) t.same(statuses, [401, 401, 403], `${method} ${path}`);
    else t.match(statuses, [401, 401, /^(200|404)$/], `${method} ${path}`);
  }
  t.equal(JSON.stringify([operations.pools(), operations.workers()]), before);
  t.same(operations.reported, []);
  t.equal((await call('HEAD', '/v1/join-token', read)).status, 403);
  t.equal(
    (await call('GET', '/v1/nothing')).status,
    401,
    'nor does a caller with no token learn which routes there are',
  );
  t.match(await call('GET', '/v1/pools', ''), { status: 401, text: /"reason":"Unauthorized"/ });
});

t.test('each change leaves an event with who asked', async (t) => {
  const { call, full, operations } = await serve(t);
  t.equal((await call('PUT', '/v1/pools/general/scale', full, '{"replicas": 3}')).status, 202);
  t.equal((await call('PUT', '/v1/pools/general/scale', full, '{"replicas": -1}')).status, 400);
  const message = 'PUT /v1/pools/general/scale {"replicas":3}, by the full token from 127.0.0.1';
  t.same(operations.reported, [
    { kind: 'pool', name: 'general', type: 'Normal', reason: 'Requested', message },
  ]);

  const local = await setUp(t);
  await local.drover('pause general');
  t.match(local.operations.reported, [
    { message: `by uid ${process.getuid()} (pid ${process.pid}) on the socket` },
  ]);
});

t.test('allowFrom and the tokens follow a reload, which ends the streams of the old ones', async (t) => {
  const { call, full, tcp, config, port } = await serve(t, { allowFrom: ['192.0.2.0/24', '::1/128'] });
  t.match(await call('GET', '/v1/pools', full), { status: 403, text: /127.0.0.1 is not in api.allowFrom/ });
  const open = { ...config, api: { ...config.api, allowFrom: undefined } };
  tcp.reconfigure(open, {});
  const headers = { authorization: `bearer ${full}`, accept: 'text/event-stream' };
  const stream = await fetch(`http://127.0.0.1:${port}/v1/events`, { headers });
  t.equal(stream.status, 200);
  tcp.reconfigure(open, { token: 'another-token-0123456789' });
  await t.rejects(stream.text());
  t.equal((await call('GET', '/v1/pools', full)).status, 401);
});

t.test('too many, too large and too slow are each refused', async (t) => {
  const { call, full, port } = await serve(t);
  const slow = connect(port, '127.0.0.1');
  slow.write('GET /v1/pools HTTP/1.1\r\n');
  const began = performance.now();
  t.equal((await call('PUT', '/v1/pools/general/scale', full, ' '.repeat(70_000))).status, 413);
  const flood = connect(port, '127.0.0.1');
  flood.write('GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(3 * BURST));
  t.match(await text(flood), /429 Too Many Requests.*retry-after: 1.*50 requests a second/s);
  t.match(await text(slow), '408 Request Timeout');
  t.ok(performance.now() - began < REQUEST_TIMEOUT + 10_000);

  const limit = new RateLimit();
  const admitted = (caller, now) =>
    Array.from({ length: 999 }).filter(() => limit.allows(caller, now)).length;
  t.same([admitted('a', 0), admitted('b', 0), admitted('a', 1000)], [BURST, BURST, RATE]);
});

t.test('its own certificate and tokens are private, lasting, and good for the CLI and curl', async (t) => {
  const first = await serve(t, { tls: {} });
  const { stateDir } = first;
  const file = (name) => join(stateDir, name);
  for (const name of ['api.token', 'api-read.token', 'api.key'])
    t.equal(statSync(file(name)).mode & 0o777, 0o600);
  const certificate = readFileSync(file('api.crt'), 'utf8');
  const { port, full } = await serve(t, { tls: {} }, { stateDir });
  t.same([full, readFileSync(file('api.crt'), 'utf8')], [first.full, certificate]);

  const server = `https://127.0.0.1:${port}`;
  const drover = (line, env = {}) => start(line, { env: { DROVER_SERVER: server, ...env } }).done;
  const env = { DROVER_TOKEN_FILE: file('api-read.token'), DROVER_CA_FILE: file('api.crt') };
  t.match(await drover('get pools', env), { code: 0, out: /general/ });
  t.match(await drover('pause general', env), { code: 1, err: /takes the full token/ });
  t.match(await drover(`pause general --token-file ${file('api.token')}`, env), { code: 0 });
  t.match(await drover(`status --token-file ${file('api.token')}`), { code: 3, err: /--ca-file/ });
  t.match(await drover('status'), { code: 1, err: /needs --token-file/ });
  t.match(await drover('status --server http://hyper.invalid', env), { code: 1, err: /in the clear/ });
  const { stdout } = await promisify(execFile)('curl', [
    '-sS',
    '--noproxy',
    '*',
    '--cacert',
    file('api.crt'),
    `${server}/healthz`,
  ]);
  t.equal(stdout, '{"ok":true}');
});

t.test("a user's token and certificate are read as saved, or refused with the cause", async (t) => {
  const folder = t.testdir({
    saved: `\uFEFF${'a'.repeat(32)}\r\n\r\n`,
    short: 'secret',
    two: `${'a'.repeat(32)}\nb`,
  });
  t.equal(readToken(join(folder, 'saved')), 'a'.repeat(32));
  for (const name of ['short', 'two'])
    t.throws(() => readToken(join(folder, name)), /one token of 20 or more/);
  const ca = issue(folder, 'ca');
  const own = issue(folder, 'own', { by: ca, names: 'IP:127.0.0.1' });
  t.throws(() => readKeyPair(own.certFile, ca.keyFile), /ca.key is not the key of .*own.crt/);
  writeFileSync(own.certFile, own.cert.replaceAll('\n', '\r\n'));
  const secrets = { tls: readKeyPair(own.certFile, own.keyFile) };
  const { port } = await serve(t, { tls: {} }, { stateDir: folder, secrets });
  const flags = `--server 127.0.0.1:${port} --token-file ${join(folder, 'api.token')} --ca-file ${ca.certFile}`;
  t.equal((await start(`status ${flags}`).done).code, 0);
});
