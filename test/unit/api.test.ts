import { once } from 'node:events';
import { existsSync, linkSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setImmediate as turn } from 'node:timers/promises';
import t from 'tap';
import { Fault } from '../../src/common/fault.ts';
import { socketPath, startApi, until } from '../support/api.ts';

const SCALE = '/v1/pools/general/scale';
const STREAM = { accept: 'text/event-stream' };

async function open({ socket }, method, path, { body, headers } = {}) {
  const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
  const options = { socketPath: socket, method, path, headers: { ...length, ...headers }, agent: false };
  const [response] = await once(request(options).end(body), 'response');
  return response;
}

async function call(api, method, path, options) {
  const response = await open(api, method, path, options);
  const body = await text(response);
  const { statusCode: status, headers } = response;
  return { status, headers, body: headers['content-type'].includes('json') ? JSON.parse(body) : body };
}

async function listen(api, path, headers) {
  const response = await open(api, 'GET', path, { headers });
  const heard = {
    response,
    text: '',
    ids: () => [...heard.text.matchAll(/^id: (\d+)$/gm)].map(([, id]) => +id),
  };
  response.on('data', (data) => (heard.text += data)).on('error', () => {});
  return heard;
}

function isProblem(t, answer, status, reason, detail) {
  t.match(answer.headers['content-type'], /^application\/problem\+json/);
  t.equal(answer.status, status);
  t.match(answer.body, { type: 'about:blank', title: String, status, reason, detail });
}

t.test('it is alive at once, and ready only when the world has been observed', async (t) => {
  const api = await startApi(t);
  api.operations.observed = false;
  t.equal((await call(api, 'GET', '/healthz')).status, 200);
  isProblem(t, await call(api, 'GET', '/readyz'), 503, 'Starting', /starting/);
  api.operations.observed = true;
  t.equal((await call(api, 'GET', '/readyz')).status, 200);
});

t.test('reads give what the daemon knows, and no field beyond the schema', async (t) => {
  const api = await startApi(t);
  const { operations } = api;
  const general = { ...operations.put('general-1') };
  operations.put('general-1', { tokenSecret: 'hush' });
  const batch = operations.put('batch-1');
  for (const [path, expected] of Object.entries({
    '/v1/status': operations.status(),
    '/v1/hosts': { items: operations.hosts() },
    '/v1/pools/': { items: operations.pools() },
    '/v1/pools/batch': operations.pool('batch'),
    '/v1/workers': { items: [general, batch] },
    '/v1/workers?pool=batch': { items: [batch] },
    '/v1/workers/general-1': general,
    '/v1/join-token': operations.joinToken(),
  })) {
    t.strictSame((await call(api, 'GET', path)).body, expected, path);
  }
  t.match((await call(api, 'POST', '/v1/join-token/rotate')).body.token, /^token1\./);
});

t.test('a scale request is JSON however it is labelled or saved', async (t) => {
  const api = await startApi(t);
  for (const [replicas, type, body] of [
    [1, 'application/json', '{"replicas": 1}'],
    [2, 'application/x-www-form-urlencoded', '{"replicas": 2}'],
    [3, undefined, '\ufeff{"replicas": 3}\r\n'],
  ]) {
    const answer = await call(api, 'PUT', SCALE, { body, headers: type && { 'content-type': type } });
    t.match(answer, { status: 202, headers: { location: '/v1/pools/general' }, body: { replicas } });
  }
});

t.test('If-Match lets a scale request through only while the pool is unchanged', async (t) => {
  const api = await startApi(t);
  // Only a new size changes the pool's generation.
  let replicas = 0;
  const scale = (tag) =>
    call(api, 'PUT', SCALE, { body: JSON.stringify({ replicas: ++replicas }), headers: { 'if-match': tag } });
  const { etag } = (await call(api, 'GET', '/v1/pools/general')).headers;
  t.match(await scale(etag), { status: 202, headers: { etag: '"2"' } });
  isProblem(t, await scale(etag), 412, 'PoolChanged', /changed/);
  isProblem(t, await scale('yesterday'), 400, 'InvalidHeader', /if-match: must be an ETag/);
  for (const tag of ['"1", "2"', '3', '*']) t.equal((await scale(tag)).status, 202, tag);
});

t.test('a bad request gets a problem document that names the cause, and changes nothing', async (t) => {
  const api = await startApi(t);
  api.operations.put('general-1');
  api.operations.put('general-2', { protected: true });
  const before = structuredClone(api.operations.pools());
  for (const [line, body, status, reason, detail, headers] of [
    [`PUT ${SCALE}`, '{"replicas":"3"}', 400, 'InvalidBody', /replicas: .*without quotes/],
    [`PUT ${SCALE}`, '{"replicas":-1}', 400, 'InvalidBody', /replicas: .*0 or more/],
    [`PUT ${SCALE}`, '{"replicas":1.5}', 400, 'InvalidBody', /replicas: .*whole/],
    [`PUT ${SCALE}`, '{"replicas":null}', 400, 'InvalidBody', /replicas/],
    [`PUT ${SCALE}`, '{"replicas":1,"force":true}', 400, 'InvalidBody', /"force"/],
    [`PUT ${SCALE}`, '3', 400, 'InvalidBody', /such as \{"replicas": 3\}/],
    [`PUT ${SCALE}`, undefined, 400, 'InvalidBody', /such as \{"replicas": 3\}/],
    [`PUT ${SCALE}`, 'replicas=3', 400, 'MalformedBody', /must be JSON/],
    [`PUT ${SCALE}`, ' '.repeat(70_000), 413, 'BodyTooLarge', /64KiB/],
    [`PUT ${SCALE}`, '{"replicas":1}', 415, 'MalformedRequest', /Media Type/, { 'content-type': 'json' }],
    [`PUT ${SCALE}`, '{"replicas":11}', 422, 'AddressesExhausted', /11 workers: .*addresses for 10/],
    [`PUT ${SCALE}?dryRun=true`, '{"replicas":1}', 400, 'InvalidQuery', /dryRun/],
    [`POST ${SCALE}`, '{"replicas":1}', 405, 'MethodNotAllowed', /takes PUT, not POST/],
    ['PUT /v1/pools/nope/scale', '{"replicas":1}', 404, 'PoolNotFound', /nope/],
    ['GET /v1/workers?pool=nope', undefined, 404, 'PoolNotFound', /nope/],
    ['GET /v1/workers/nope/console', undefined, 404, 'WorkerNotFound', /nope/],
    ['DELETE /v1/workers/general-1?shrnk=true', undefined, 400, 'InvalidQuery', /shrnk/],
    ['DELETE /v1/workers/general-1?force=maybe', undefined, 400, 'InvalidQuery', /force: must be true or/],
    ['DELETE /v1/workers/general-1', '{"shrink":true}', 400, 'InvalidBody', /\?shrink=true/],
    ['DELETE /v1/workers/general-2', undefined, 409, 'Protected', /protected/],
    ['POST /v1/workers/general-2/replace', undefined, 409, 'Protected', /protected/],
    ['POST /v1/workers/general-1/replace?force', undefined, 400, 'InvalidQuery', /force/],
    ['POST /v1/workers/nope/protect', undefined, 404, 'WorkerNotFound', /nope/],
    ['POST /v1/pools/general/roll', '{"all":true}', 400, 'InvalidBody', /\?all=true/],
    ['POST /v1/pools/general/pause', '{"paused":false}', 400, 'InvalidBody', /no body/],
    ['POST /v1/pools/nope/roll', undefined, 404, 'PoolNotFound', /nope/],
    ['POST /v1/reload?dryRun', undefined, 400, 'InvalidQuery', /dryRun/],
    ['POST /v1/reload', '{"digest":"a1"}', 400, 'InvalidBody', /If-Match/],
    ['POST /v1/reload', undefined, 400, 'InvalidHeader', /digest/, { 'if-match': '' }],
    ['POST /v1/reload', undefined, 412, 'ConfigChanged', /changed/, { 'if-match': '"b2"' }],
    ['GET /v1/workers/general-1/console?previous', undefined, 404, 'NoPreviousConsole', /general-1/],
    ['GET /v1/workers/general-1/console?previous&follow', undefined, 400, 'InvalidQuery', /followed/],
    ['GET /v1/events?limit=1001', undefined, 400, 'InvalidQuery', /limit: .*1000/],
    ['GET /v1/events', undefined, 400, 'InvalidHeader', /last-event-id/, { 'last-event-id': 'x' }],
    ['GET /v2/pools', undefined, 404, 'RouteNotFound', /\/v2\/pools/],
    ['GET /v1/pools/%zz', undefined, 400, 'MalformedRequest', /%zz/],
    [`GET /v1/pools/${'a'.repeat(300)}`, undefined, 414, 'MalformedRequest', /length/],
    ['GET /healthz', undefined, 431, 'HeadersTooLarge', /too large/, { cookie: 'a'.repeat(20_000) }],
  ]) {
    isProblem(t, await call(api, ...line.split(' '), { body, headers }), status, reason, detail);
  }
  t.match(
    await text(connect(api.socket).end('hello\n')),
    /^HTTP\/1.1 400 .*problem\+json.*MalformedRequest/s,
  );
  t.strictSame(api.operations.pools(), before);
  const { deletions, replacing, reloads } = api.operations;
  t.strictSame([...deletions, ...replacing, ...reloads, ...api.logged], []);
});

t.test("an unexpected error is logged and hidden, but a Fault's message is shown", async (t) => {
  const api = await startApi(t);
  api.operations.rotateJoinToken = () =>
    Promise.reject(Object.assign(new Error('hush'), { statusCode: 403 }));
  const hidden = await call(api, 'POST', '/v1/join-token/rotate');
  isProblem(t, hidden, 500, 'InternalError', /daemon's log/);
  t.notMatch(JSON.stringify(hidden), /hush/);
  t.equal(api.logged[0].err.message, 'hush');
  api.operations.rotateJoinToken = () => Promise.reject(new Fault('DiskFull', 'the disk is full'));
  isProblem(t, await call(api, 'POST', '/v1/join-token/rotate'), 500, 'DiskFull', 'the disk is full');
});

t.test('a deletion shrinks or forces only when asked', async (t) => {
  const api = await startApi(t);
  api.operations.put('general-1');
  for (const query of ['', '?shrink=true&force=false', '?force']) {
    t.match(await call(api, 'DELETE', `/v1/workers/general-1${query}`), {
      status: 202,
      body: { phase: 'Draining' },
    });
  }
  t.strictSame(
    api.operations.deletions.map(({ shrink, force }) => `${shrink} ${force}`),
    ['false false', 'true false', 'false true'],
  );
});

t.test("a reload is held to a plan's digest when If-Match gives one", async (t) => {
  const api = await startApi(t);
  const plan = await call(api, 'GET', '/v1/plan');
  t.strictSame(plan.body, api.operations.planned);
  for (const tag of [plan.headers.etag, plan.body.digest, '*', undefined]) {
    const answer = await call(api, 'POST', '/v1/reload', { headers: tag && { 'if-match': tag } });
    t.has(answer, { status: 200, body: plan.body }, tag);
  }
  t.strictSame(api.operations.reloads, ['a1', 'a1', undefined, undefined]);
});

t.test('a replacement is accepted, and a pause or a protection holds at once', async (t) => {
  const api = await startApi(t);
  api.operations.put('general-1');
  api.operations.put('general-2', { outOfDate: ['memory'] });
  for (const [path, status, body] of [
    ['workers/general-1/replace', 202, { name: 'general-1' }],
    ['pools/general/roll', 202, { items: [{ name: 'general-2' }] }],
    ['pools/general/roll?all', 202, { items: [{ name: 'general-1' }, { name: 'general-2' }] }],
    ['pools/general/pause', 200, { paused: true }],
    ['pools/general/resume', 200, { paused: false }],
    ['workers/general-1/protect', 200, { protected: true }],
    ['workers/general-1/unprotect', 200, { protected: false }],
  ]) {
    t.has(await call(api, 'POST', `/v1/${path}`, { body: '{}' }), { status, body }, path);
  }
  t.strictSame(api.operations.replacing, ['general-1', 'general-2', 'general-1', 'general-2']);
});

t.test("a worker's id is an optional precondition", async (t) => {
  const api = await startApi(t);
  const { id } = api.operations.put('general-1');
  t.equal((await call(api, 'GET', '/v1/workers/general-1')).headers.etag, `"${id}"`);
  for (const [tag, status] of [
    ['"another"', 412],
    ['"a" "b"', 400],
    [`"another", "${id}"`, 202],
    [id.toUpperCase(), 202],
    ['*', 202],
  ])
    t.has(
      await call(api, 'DELETE', '/v1/workers/general-1', { headers: { 'if-match': tag } }),
      { status },
      tag,
    );
  t.equal(api.operations.deletions.length, 3);
});

t.test('OpenAPI describes the schemas that validate', async (t) => {
  const api = await startApi(t);
  const { body } = await call(api, 'GET', '/openapi.json');
  t.equal(body.info.version, '1.2.3');
  const served = api.app.printRoutes({ commonPrefix: false }).match(/\b(GET|PUT|POST|DELETE)\b/g);
  const described = Object.values(body.paths).flatMap((operations) => Object.keys(operations));
  t.strictSame(described.map((method) => method.toUpperCase()).sort(), served.sort(), 'every route');
  const { requestBody, responses } = body.paths['/v1/pools/{name}/scale'].put;
  const resolved = ({ schema }) => body.components.schemas[schema.$ref.split('/').at(-1)];
  t.match(resolved(requestBody.content['application/json']), {
    properties: { replicas: { type: 'integer', minimum: 0 } },
    additionalProperties: false,
  });
  t.ok(resolved(responses.default.content['application/problem+json']).properties.reason);
});

t.test('the console is sent whole, and followed until that worker is gone', async (t) => {
  const api = await startApi(t);
  api.operations.put('general-1');
  api.operations.logs.set('general-1', 'Booting the kernel\n');
  const whole = await call(api, 'GET', '/v1/workers/general-1/console');
  t.match(whole.headers['content-type'], /^text\/plain/);
  t.equal(whole.body, 'Booting the kernel\n');

  const heard = await listen(api, '/v1/workers/general-1/console?follow=true');
  await until(() => heard.text === whole.body);
  api.operations.logs.set('general-1', 'Booting the kernel\nlogin:');
  await until(() => heard.text.endsWith('login:'));
  api.operations.remove('general-1');
  api.operations.put('general-1');
  api.operations.logs.set('general-1', "the log of another machine, which has taken the first one's name");
  await once(heard.response, 'end');
  t.equal(heard.text, 'Booting the kernel\nlogin:');
});

t.test('a console that fails half-way is not passed off as complete', async (t) => {
  const api = await startApi(t);
  api.operations.put('general-1');
  api.operations.console = async (_, offset) => {
    await turn();
    if (offset > 0) throw new Error('libvirt went away');
    return { data: Buffer.from('half'), next: 4 };
  };
  await t.rejects(call(api, 'GET', '/v1/workers/general-1/console'), { code: 'ECONNRESET' });
  t.match(api.logged, [{ err: { message: 'libvirt went away' } }]);
});

t.test('events are listed, or streamed from where the reader left off', async (t) => {
  const api = await startApi(t);
  for (const name of ['a', 'b', 'a', 'a']) api.operations.emit(name);
  const ids = async (query) => (await call(api, 'GET', `/v1/events${query}`)).body.items.map(({ id }) => id);
  t.strictSame(await ids(''), [1, 2, 3, 4]);
  t.strictSame(await ids('?name=a&after=1'), [3, 4]);
  t.strictSame(await ids('?limit=1'), [4]);
  t.strictSame(await ids('?after=0&limit=3'), [1, 2, 3]);

  const fresh = await listen(api, '/v1/events', STREAM);
  const resumed = await listen(api, '/v1/events?name=a', { ...STREAM, 'last-event-id': '1' });
  api.operations.emit('b');
  api.operations.emit('a', 'two\n\nlines');
  await until(() => fresh.ids().includes(6) && resumed.ids().includes(6));
  t.strictSame(fresh.ids(), [5, 6]);
  t.strictSame(resumed.ids(), [3, 4, 6]);
  t.strictSame(JSON.parse(/data: (.*)\n\n$/.exec(resumed.text)[1]), api.operations.history[5]);
  fresh.response.destroy();
  await until(() => api.operations.listeners.size === 1);
});

t.test('a long replay has no gap, and says which events are no longer kept', async (t) => {
  const api = await startApi(t);
  for (let sent = 0; sent < 2500; sent++) api.operations.emit('a', 'x'.repeat(2000));
  api.operations.prunedThrough = 100;
  const list = async (query) => (await call(api, 'GET', `/v1/events?limit=1${query}`)).body;
  t.match(await list('&after=99'), { items: [{ id: 101 }], prunedThrough: 100 });
  for (const query of ['&after=100', '']) t.notOk('prunedThrough' in (await list(query)));

  const heard = await listen(api, '/v1/events', { ...STREAM, 'last-event-id': '7' });
  api.operations.emit('a', 'during the replay');
  await until(() => api.operations.listeners.size === 1);
  api.operations.emit('a', 'live');
  await until(() => heard.text.includes('"live"'));
  t.equal(heard.ids().join(), Array.from({ length: 2403 }, (_, index) => 100 + index).join());
  t.match(JSON.parse(/data: (.*)/.exec(heard.text)[1]), { reason: 'EventsPruned', message: /8 to 100/ });
});

t.test('a quiet event stream has heartbeats', async (t) => {
  const api = await startApi(t);
  const intervals = t.capture(globalThis, 'setInterval', setInterval);
  const heard = await listen(api, '/v1/events', STREAM);
  const [beat, every] = intervals()[0].args;
  t.equal(every, 10_000);
  beat();
  await until(() => heard.text.includes('alive'));
  t.equal(heard.text, ': open\n\n: alive\n\n');
});

t.test('a reader that stops reading is dropped, and one that keeps up is not', async (t) => {
  const api = await startApi(t);
  const stalled = (await listen(api, '/v1/events', STREAM)).response.pause();
  t.teardown(() => stalled.destroy());
  const keen = await listen(api, '/v1/events', STREAM);
  for (let sent = 0; sent < 100; sent++) {
    api.operations.emit('a', 'x'.repeat(30_000));
    await turn();
  }
  await until(() => api.operations.listeners.size === 1 && keen.ids().length === 100);
  t.notOk(keen.response.destroyed);
});

t.test('closing waits for no stream, and removes the socket', async (t) => {
  const api = await startApi(t);
  api.operations.put('general-1');
  const streams = [
    await listen(api, '/v1/events', STREAM),
    await listen(api, '/v1/workers/general-1/console?follow'),
  ];
  await api.app.close();
  await until(
    () => api.operations.listeners.size === 0 && streams.every(({ response }) => response.destroyed),
  );
  t.notOk(existsSync(api.socket));
  t.strictSame(api.logged, []);
});

t.test('the socket is 0660 in a new folder, whatever the umask, which is left as it was', async (t) => {
  const socket = join(dirname(socketPath(t)), 'run/drover/api.sock');
  const umask = process.umask(0);
  await startApi(t, { socket });
  t.equal(process.umask(umask), 0);
  t.equal(statSync(socket).mode & 0o777, 0o660);
  t.equal(statSync(dirname(socket)).mode & 0o777, 0o755);
});

t.test('only a stale socket is replaced', async (t) => {
  const first = await startApi(t);
  await t.rejects(startApi(t, { socket: first.socket }), { reason: 'SocketInUse' });
  t.equal((await call(first, 'GET', '/healthz')).status, 200);

  // A second name outlives the close, as the only one would outlive a SIGKILL.
  const stale = `${first.socket}.stale`;
  linkSync(first.socket, stale);
  await first.app.close();
  t.equal((await call(await startApi(t, { socket: stale }), 'GET', '/healthz')).status, 200);

  const file = socketPath(t);
  writeFileSync(file, 'precious');
  await t.rejects(startApi(t, { socket: file }), { reason: 'NotASocket' });
  await t.rejects(startApi(t, { socket: join(file, 'api.sock') }), { reason: 'SocketUnusable' });
  t.equal(readFileSync(file, 'utf8'), 'precious');
});

t.test('a socket path may be 107 bytes and no more', async (t) => {
  const socket = socketPath(t).padEnd(107, 'x');
  await startApi(t, { socket });
  t.ok(statSync(socket).isSocket());
  await t.rejects(startApi(t, { socket: `${socket}x` }), {
    reason: 'SocketPathTooLong',
    message: /108 bytes/,
  });
});
