import { once } from 'node:events';
import { createServer } from 'node:http';
import t from 'tap';
import { parse, parseAllDocuments } from 'yaml';
import { Fault } from '../../src/common/fault.ts';
import { Refusal } from '../../src/model/ports/operations.ts';
import { socketPath, until } from '../support/api.ts';
import { BLOCKER, EMPTY, NO_ROOM, setUp, start } from '../support/cli.ts';

t.test('bad usage exits 2 with the cause on stderr, and changes nothing', async (t) => {
  const { drover, operations } = await setUp(t);
  for (const [line, err] of Object.entries({
    scael: /Did you mean scale/,
    'get pods': /pools, workers, members, hosts, images, disks, snapshots, components or events/,
    'get pools -o xml': /json, yaml, wide/,
    'get pools --pool general': /for listing workers/,
    'scale general': /missing required argument/,
    'scale general -1': /whole number/,
    'scale general 1e1': /whole number/,
    'scale general ': /whole number/,
    'scale general 1 --timeout 30': /such as 90s/,
    'delete ': /empty/,
    'delete general-1 general-2': /too many arguments/,
    'serve --log-level loud': /debug, info/,
    'console general-1 -f --previous': /cannot be used with/,
    'pause ': /empty/,
    token: /rotate/,
  })) {
    t.match(await drover(line), { code: 2, out: EMPTY, err }, line);
  }
  t.equal(operations.pool('general').generation, 1);
  t.match(await start('').done, { code: 2, out: EMPTY, err: /Usage/ });
  t.match(await start('--help').done, { code: 0, out: /Usage/, err: EMPTY });
  t.match(await start('--version').done, { code: 0, out: /^1.2.3\n$/ });
});

t.test('flags, before or after the verb, outrank the environment and the default', async (t) => {
  const { socket } = await setUp(t);
  const asked = [];
  const socketPathOf = (path) => asked.push(path) && socket;
  const load = { socket: async () => ({ socketPathOf }) };
  const env = { DROVER_CONFIG: 'env.yaml' };
  for (const [line, options] of [
    ['status', { load, env: { DROVER_CONFIG: '' } }],
    ['status', { load, env }],
    ['--config a.yaml status', { load, env }],
    ['token show --config b.yaml', { load, env }],
    [`get pools --socket ${socket}`, { load, env }],
  ]) {
    t.equal((await start(line, options).done).code, 0, line);
  }
  t.strictSame(asked, [undefined, 'env.yaml', 'a.yaml', 'b.yaml']);
});

t.test('serve and check get their options, and their Faults exit 1', async (t) => {
  const served = [];
  const check = (path) => {
    if (path === 'bad.yaml') throw new Fault('InvalidConfig', 'line 1: this\nline 2: that');
    return { summary: `${path} is valid`, warnings: ['little memory'] };
  };
  const load = {
    serve: async () => ({ serve: async (o) => served.push(o) }),
    check: async () => ({ check }),
  };
  await start('serve', { load }).done;
  await start('serve --log-level debug --take-over --config a.yaml', { load }).done;
  t.strictSame(served, [
    { configPath: '/default.yaml', logLevel: 'info', takeOver: false },
    { configPath: 'a.yaml', logLevel: 'debug', takeOver: true },
  ]);
  const good = { code: 0, out: '/default.yaml is valid\n', err: 'warning: little memory\n' };
  t.has(await start('check', { load }).done, good);
  const bad = { code: 1, out: '', err: 'error: line 1: this\nline 2: that\n' };
  t.has(await start('check --config bad.yaml', { load }).done, bad);
});

t.test('a daemon that is down, or is something else, exits 3', async (t) => {
  const socket = socketPath(t);
  for (const line of ['status', 'get workers --watch', 'scale general 1 --wait', 'console general-1']) {
    const down = { code: 3, out: EMPTY, err: /^error: the daemon is not running at .*systemctl start.*\n$/ };
    t.match(await start(`${line} --socket ${socket}`).done, down, line);
  }
  const stranger = createServer((_, response) => response.end('<html>')).listen(socket);
  t.teardown(() => stranger.close());
  await once(stranger, 'listening');
  t.match(await start(`status --socket ${socket}`).done, { code: 3, err: /is not drover/ });
});

t.test('what the daemon refuses exits 1, in its words', async (t) => {
  const { drover } = await setUp(t);
  for (const [line, err] of Object.entries({
    'scale general 11': /^error: general cannot have 11 workers: network lan has addresses for 10\n$/,
    'scale nope 1 --wait': /no pool named nope/,
    'get worker a/b?c': /no worker named a\/b\?c/,
    'get worker nope --watch': /no worker named nope/,
    'get host nope': /no host "nope"/,
    'describe nope': /no worker, pool or host "nope"/,
    'console nope': /no worker named nope/,
  })) {
    t.match(await drover(line), { code: 1, out: EMPTY, err }, line);
  }
});

t.test('an unknown name gets a close match, what it really is, or nothing', async (t) => {
  const { drover, operations } = await setUp(t);
  operations.put('general-1');
  for (const [line, err] of Object.entries({
    'delete batch': /no worker named batch; that is a pool, and "drover get workers --pool batch"/,
    'scale general-1 2': /no pool named general-1; that is a worker\n/,
    'delete genral1': /; the nearest is general-1\n/,
    'delete general-7': /no worker named general-7\n/,
    'scale storage 1': /no pool named storage\n/,
  })) {
    t.match(await drover(line), { code: 1, err }, line);
  }
});

t.test('watching events skips none in a burst, and says if some were pruned', async (t) => {
  const { begin, operations } = await setUp(t);
  operations.emit('a');
  const watch = begin('get events a -w -o json');
  await watch.says('"id":1,');
  for (let sent = 0; sent < 2400; sent++) operations.emit(sent % 2 ? 'a' : 'b');
  operations.prunedThrough = 101;
  await watch.says('"id":2401,');
  t.equal(watch.out.trimEnd().split('\n').length, 1 + 1150);
  watch.broken = 'EPIPE';
  operations.emit('a');
  t.equal((await watch.done).err, 'Events 2 to 101 were missed, and are no longer kept.\n');
});

t.test('get prints tables, JSON and YAML, and an empty list says what to do', async (t) => {
  const { drover, operations } = await setUp(t);
  t.match(await drover('get workers'), { code: 0, out: EMPTY, err: /drover scale POOL 1/ });
  t.strictSame(JSON.parse((await drover('get workers -o json')).out), { items: [] });
  const worker = operations.put('general-1', { message: 'no' });
  operations.put('batch-1');
  operations.emit('general-1', 'made');
  operations.emit('batch-1', 'other');
  t.equal(
    (await drover('get Pools')).out,
    [
      'NAME      READY   CURRENT   UP-TO-DATE   IMAGE    MESSAGE',
      'general   1/0     1         1            debian',
      'batch     1/0     1         1            debian\n',
    ].join('\n'),
  );
  t.match(
    (await drover('get workers --pool batch')).out,
    /^NAME.*\nbatch-1 +batch +Ready +192.0.2.2 +\w+\n$/,
  );
  t.match((await drover('get workers -o wide')).out, /hyper +v1.34.3 +general-1.k8s.test +2001:db8::1/);
  t.match((await drover('get host hyper')).out, /hyper +yes +active +2 +20GiB +-\n$/);
  t.match((await drover('get events general-1')).out, /^AGE.*\n.*worker\/general-1 +Requested +made\n$/);
  t.strictSame(JSON.parse((await drover('get worker general-1 -o json')).out), worker);
  const yaml = (await drover('get workers -o yaml')).out;
  for (const version of ['1.1', '1.2']) t.strictSame(parse(yaml, { version }), { items: operations.all });
});

t.test('status --check passes only a healthy verdict, and waits for one that is unknown', async (t) => {
  const { drover, begin, operations } = await setUp(t);
  t.match(await drover('status --check'), {
    code: 1,
    out: /dns \(k8s.test\) is down: the key/,
    err: /1 problem/,
  });
  t.equal(JSON.parse((await drover('status --check -o json')).out).verdict, 'attention');
  operations.verdict = 'unknown';
  t.match(await drover('status'), { code: 0, out: /is still connecting.*dns +k8s.test +connecting/s });
  const check = begin('status --check');
  setTimeout(() => (operations.verdict = 'healthy'), 400);
  t.match(await check.done, { code: 0, out: /is healthy/, err: EMPTY });
});

t.test('an answer that comes after the name has passed to another worker changes nothing', async (t) => {
  const { begin, operations } = await setUp(t);
  for (const verb of ['delete', 'replace', 'protect']) {
    operations.put('general-1', { phase: 'Draining' });
    const command = begin(`${verb} general-1`, { isTTY: true });
    await command.says('[y/N]');
    operations.remove('general-1');
    operations.put('general-1');
    command.stdin.write('y\n');
    t.match(await command.done, { code: 1, err: /general-1 is now another one/ }, verb);
  }
  t.same([operations.deletions, operations.replacing, operations.all[0].protected], [[], [], false]);
});

t.test('status and describe show what is wrong and why', async (t) => {
  const { drover, operations } = await setUp(t);
  const stalled = { ...NO_ROOM, type: 'Stalled', status: 'True' };
  operations.put('general-1', { phase: 'Draining', blockers: [BLOCKER], conditions: [stalled] });
  operations.sizes.hyper = { replicas: 0, generation: 1 };
  operations.poolConditions = [NO_ROOM];
  operations.emit('general-1', 'drain began');
  operations.emit('hyper', 'reconnected', 'host');
  for (const [line, out] of Object.entries({
    status:
      /needs attention.*failing +the key is unknown.*needs 4GiB more.*DnsNoReverseZone.*nas, 2999.*\(in /s,
    'describe general-1':
      /Phase: +Draining.*InsufficientMemory +needs 4GiB more.*budget +db\/pg.*drain began/s,
    'describe general': /0 wanted, 1 current.*InsufficientMemory.*db\/pg.*Workers:.*general-1/s,
    'describe hyper': /^Pool: +hyper.*Host: +hyper.*20GiB free of 32GiB.*reconnected/s,
  })) {
    t.match(await drover(line), { code: 0, out, err: EMPTY }, line);
  }
  const status = operations.status();
  const item = { ...status.attention[0], kind: 'pool', name: 'general', state: 'failing' };
  operations.status = () => ({ ...status, attention: [item] });
  t.match((await drover('describe general')).out, /Needs attention:.*the pool general keeps failing/s);
  t.notMatch((await drover('describe batch')).out, /Needs attention/);
  t.notMatch((await drover('describe pool/hyper')).out, /Host:|reconnected/);
});

t.test('control characters never reach the terminal, yet JSON and YAML keep them', async (t) => {
  const { drover, operations } = await setUp(t);
  const message = 'a\x1b[2J\x9b\x07\r\nb\u202e\x7f';
  operations.put('general-1', { message });
  operations.put('batch-1', { message: 'plain but for \u202e' });
  operations.emit('general-1', message);
  operations.logs.set('general-1', '\x1b[2Jboot\r\n\x1b]0;título\x07');
  const unsafe = /(?!\n)[\p{Cc}\u202e]/u;
  for (const line of ['get workers', 'get events', 'describe general-1', 'get worker \x1b[2J', '\x1b[2J']) {
    const { out, err } = await drover(line);
    t.match(out + err, /\\u001b\[2J/);
    t.notMatch(out + err, unsafe);
  }
  for (const format of ['json', 'yaml']) {
    const { out } = await drover(`get workers -o ${format}`);
    t.notMatch(out, unsafe);
    t.strictSame(parse(out).items, operations.all);
  }
  const { out } = await drover('console general-1', { isTTY: true });
  t.match(out, /^boot\n/);
  t.notMatch(out, unsafe);
  t.equal((await drover('console general-1')).out, operations.logs.get('general-1'));
});

t.test('token prints the token alone on stdout', async (t) => {
  const { drover } = await setUp(t);
  t.match(await drover('token show'), { code: 0, out: /^token0\.\w+\n$/, err: /sha256:abcd/ });
  t.match(JSON.parse((await drover('token rotate -o json')).out), { token: /^token1/ });
});

t.test('--watch prints only changes, and ends quietly when its reader leaves', async (t) => {
  const { begin, step } = await setUp(t);
  step('general-1', { phase: 'Joining' });
  step('general-2', { phase: 'Pending' });
  const watches = ['get workers -w', 'get worker general-1 -w -o yaml', 'get events -w -o json'].map((line) =>
    begin(line),
  );
  const [table, one, events] = watches;
  await until(() => watches.every(({ out }) => out));
  step('general-1', { phase: 'Ready' });
  step('general-2');
  await Promise.all([table.says('general-2 is gone'), one.says('Ready'), events.says('"id":4')]);
  for (const watch of watches) watch.broken = 'EPIPE';
  step('general-1', { phase: 'NotReady' });
  for (const watch of watches) t.match(await watch.done, { code: 0, err: /^(general-2 is gone.\n)?$/ });

  const lines = ({ out }) => out.trimEnd().split('\n');
  t.strictSame(
    lines(table).map((line) => line.split(/ +/)[2]),
    ['PHASE', 'Joining', 'Pending', 'Ready'],
  );
  t.strictSame(
    parseAllDocuments(one.out).map((document) => document.get('phase')),
    ['Joining', 'Ready'],
  );
  t.strictSame(
    lines(events).map((line) => JSON.parse(line).id),
    [1, 2, 3, 4],
  );
});

t.test('a result that cannot be written is a failure, unless the reader just left', async (t) => {
  const { begin, operations } = await setUp(t);
  operations.put('general-1');
  operations.logs.set('general-1', 'Booting the kernel\n');
  for (const line of ['get pools', 'console general-1 -f']) {
    t.has(await Object.assign(begin(line), { broken: 'EPIPE' }).done, { code: 0, err: '' }, line);
    t.match(await Object.assign(begin(line), { broken: 'ENOSPC' }).done, { code: 1, err: /ENOSPC/ }, line);
  }
});

t.test('console -f ends well with the worker, and badly with the daemon', async (t) => {
  const { begin, drover, app, operations } = await setUp(t);
  operations.put('general-1');
  t.match(await drover('console general-1'), { code: 0, out: EMPTY, err: /nothing yet/ });
  operations.put('general-2');
  for (const name of ['general-1', 'general-2']) operations.logs.set(name, 'login:');
  const [first, second] = [begin('console general-1 -f'), begin('console -f general-2')];
  await Promise.all([first.says('login:'), second.says('login:')]);
  operations.remove('general-1');
  t.has(await first.done, { code: 0, out: 'login:', err: 'general-1 is gone.\n' });
  await app.close();
  t.match(await second.done, { code: 3, err: /cut short/ });
});

t.test('console --previous prints the log of a worker that is gone', async (t) => {
  const { drover, operations } = await setUp(t);
  operations.keptLogs.set('general-1', 'No bootable device\r\n');
  t.has(await drover('console general-1 --previous'), { code: 0, out: 'No bootable device\r\n', err: '' });
  t.match(await drover('console general-2 -p'), {
    code: 1,
    out: EMPTY,
    err: /no log is kept of .* general-2/,
  });
});

t.test('pause, protect and their opposites say the state that they leave', async (t) => {
  const { drover, operations } = await setUp(t);
  const worker = operations.put('general-1');
  for (const [line, out, state] of [
    ['pause general', 'general is paused.\n', [true, false]],
    ['protect general-1', 'general-1 is protected.\n', [true, true]],
    ['resume general', 'general is active.\n', [false, true]],
    ['unprotect general-1', 'general-1 is not protected.\n', [false, false]],
  ]) {
    t.has(await drover(line), { code: 0, out }, line);
    t.strictSame([operations.pool('general').paused, worker.protected], state);
  }
});

t.test('keep and roll --cancel call off replacements, and protect nothing', async (t) => {
  const { drover, operations } = await setUp(t);
  const workers = ['general-1', 'general-2'].map((name) => operations.put(name));
  await drover('roll general --all --yes');
  t.has(await drover('keep general-1'), { code: 0, out: 'general-1 is kept.\n' });
  t.same(operations.replacing, ['general-2']);
  t.match(await drover('roll general --cancel --all'), { code: 2, err: /cannot be used with/ });
  t.has(await drover('roll general --cancel'), {
    code: 0,
    out: 'Called off the replacement of general-2.\n',
  });
  t.has(await drover('roll general --cancel'), { code: 0, out: 'No replacement was waiting.\n' });
  t.same([operations.replacing, workers.filter((worker) => worker.protected)], [[], []]);
});

const ROLLING_PLAN = {
  digest: 'b2',
  changes: [
    { key: 'pools.general.memory', change: 'rolls' },
    { key: 'stateDir', change: 'restart' },
  ],
  steps: [{ kind: 'worker', name: 'general-1', message: 'replace it' }],
  removes: ['batch-1', 'batch-2'],
  replaces: ['general-1'],
  warnings: ['no room to surge'],
};

t.test(
  'plan shows settings, steps, warnings and the workers that would go, and applies nothing',
  async (t) => {
    const { drover, operations } = await setUp(t);
    t.has(await drover('plan'), { code: 0, out: 'No setting has changed.\n' });
    operations.planned = ROLLING_PLAN;
    t.equal(
      (await drover('plan')).out,
      [
        'Settings:\n  pools.general.memory   makes workers out of date\n  stateDir               needs a restart',
        'First steps:\n  worker/general-1   replace it',
        'Warnings:\n  no room to surge',
        '2 workers would be removed: batch-1, batch-2',
        '1 worker would be replaced: general-1\n',
      ].join('\n\n'),
    );
    for (const format of ['json', 'yaml'])
      t.strictSame(parse((await drover(`plan -o ${format}`)).out), ROLLING_PLAN);

    operations.planned = new Refusal('impossible', 'InvalidConfig', 'a.yaml:1: this\na.yaml:2: that');
    for (const line of ['plan', 'reload --yes'])
      t.has(await drover(line), { code: 1, out: '', err: 'error: a.yaml:1: this\na.yaml:2: that\n' }, line);
    t.strictSame(operations.reloads, []);
  },
);

t.test('plan and reload refuse a file that the daemon does not read', async (t) => {
  const dir = t.testdir({ 'own.yaml': '', 'other.yaml': '', 'link.yaml': t.fixture('symlink', 'own.yaml') });
  const { drover, operations } = await setUp(t);
  operations.planned = { ...operations.planned, configFile: `${dir}/own.yaml` };
  for (const command of ['plan', 'reload --yes']) {
    const refused = await drover(`${command} --config ${dir}/other.yaml`);
    t.match(refused, {
      code: 1,
      out: EMPTY,
      err: /only its own file, \S+own.yaml, so \S+other.yaml was not read/,
    });
  }
  t.strictSame(operations.reloads, []);
  t.has(await drover(`plan --config ${dir}/link.yaml`), { code: 0 });
  t.has(await drover('plan', { env: { DROVER_CONFIG: `${dir}/other.yaml` } }), { code: 0 }, 'with --socket');
});

t.test('without a terminal, a reload that costs workers needs --yes', async (t) => {
  const { drover, operations } = await setUp(t);
  t.has(await drover('reload'), { code: 0, out: 'Reloaded: 0 settings changed.\n' });
  for (const spared of [{ removes: [] }, { replaces: [] }]) {
    operations.planned = { ...ROLLING_PLAN, ...spared };
    t.match(await drover('reload'), { code: 1, out: EMPTY, err: /would be re.*add --yes/s });
  }
  t.match(await drover('reload --yes'), { code: 0, out: /2 settings/, err: /restart drover.*: stateDir\n$/ });
  t.strictSame(operations.reloads, ['a1', 'b2']);
});

t.test('on a terminal it takes a yes, and applies only the file that was shown', async (t) => {
  const { begin, operations } = await setUp(t);
  const answer = async (typed, meanwhile = {}) => {
    operations.planned = ROLLING_PLAN;
    const reload = begin('reload', { isTTY: true });
    await reload.says('replaced: general-1\n\nReload? [y/N] ');
    operations.planned = { ...ROLLING_PLAN, ...meanwhile };
    reload.stdin.end(typed);
    return reload.done;
  };
  for (const typed of ['n\n', '\n', '', 'yesterday\n'])
    t.match(await answer(typed), { code: 1, err: /nothing was changed/ });
  t.match(await answer('y\n', { digest: 'c3' }), { code: 1, err: /config has changed/ });
  t.strictSame(operations.reloads, []);
  for (const typed of ['y\n', ' Yes\r\n']) t.equal((await answer(typed)).code, 0);
  t.strictSame(operations.reloads, ['b2', 'b2']);
});

t.test('host stop warns first of what would block it for ever', async (t) => {
  const { drover, operations } = await setUp(t);
  operations.blockersOfStop = [BLOCKER];
  t.match(await drover('host stop hyper'), {
    code: 1,
    err: /warning: allows no disruption.*--force.*--yes/s,
  });
  t.equal(operations.hostState, 'active');
  t.match(await drover('host stop hyper --yes'), { code: 0, err: /warning/ });
  t.strictSame([operations.hostState, operations.hostForced], ['stopped', false]);
  t.match(await drover('host stop hyper --force'), { code: 0, err: EMPTY });
  t.equal(operations.hostForced, true);
  t.match(await drover('host stop nope'), { code: 1, err: /nope/ });
});
