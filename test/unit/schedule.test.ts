import assert from 'node:assert/strict';
import { build } from 'esbuild';
import fc from 'fast-check';
import t from 'tap';
import { nodeGroupNamed } from '../../src/autoscaler-grpc/node-groups.ts';
import { decreaseTargetSize, increaseSize } from '../../src/autoscaler-grpc/resize.ts';
import { mergeValues } from '../../src/common/mappings.ts';
import { DAY, HOUR, MINUTE } from '../../src/common/units.ts';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { poolRecordSchema } from '../../src/model/formats/records.ts';
import { pause, scale } from '../../src/reconcile/requests/pools-and-workers.ts';
import { scheduleStatus } from '../../src/reconcile/status/schedule.ts';
import { AutoscalerHarness, configWith } from '../support/autoscaler-harness.ts';

const entry = (cron, replicas, timeZone = 'UTC') => ({ cron, replicas, timeZone });
const DAY_AND_NIGHT = [entry('0 8 * * *', 3), entry('0 23 * * *', 0)];

function configOf(pools, more = {}) {
  const file = {
    name: 'home',
    cluster: { kubeconfig: 'kubeconfig', join: 'kubelet' },
    networks: {
      lan: { bridge: 'br0', ipv4: { subnet: '192.0.2.0/24', ranges: ['192.0.2.101-192.0.2.110'] } },
    },
    images: { os: { source: '/os.qcow2' } },
    pools,
  };
  return parseConfig(JSON.stringify(mergeValues(file, more)), '/etc/drover/drover.yaml');
}

const withEntry = (changes, pool = {}, more = {}) =>
  configOf({ w: { ...pool, schedule: [{ ...entry('0 23 * * *', 0), ...changes }] } }, more);

t.test('a bad cron line is refused with its cause', async (t) => {
  for (const [cron, message] of [
    ['0 23 * *', /pools\.w\.schedule.0.+cron: "0 23 \* \*" has 4 fields, and needs five \(minute, hour,/],
    ['', /has 0 fields/],
    [23, /has 1 field,/],
    ['0 0 23 * * *', /has 6 fields.*none for seconds/],
    ['0 0 31 2 *', /never comes/],
    ['0 0 31 4,jun *', /never comes/],
    ['0 24 * * *', /"24" for the hour, which takes 0-23: a value is outside/],
    ['0 22-6 * * *', /must run upwards/],
    ['*/0 * * * *', /its step is 0/],
    ['5/15 * * * *', /for the minute.*a step such as/],
    ['0 8 * * Wednesday', /takes 0-7 or sun-sat: write/],
    ...['0 0 ? * 2', '0 0 L * *', '0 0 15W * *', '0 0 * * 5#2', '0 0 * * 5L', 'H 0 * * *', '0 0 1 * +1'].map(
      (line) => [line, /belong to other kinds of cron/],
    ),
    ['@reboot', /is not one of @hourly/],
    ['@every 5m', /is not one of @hourly/],
    ['CRON_TZ=UTC 0 0 * * *', /goes in the entry's timeZone/],
    ['2030-01-01T00:00:00', /has 1 field/],
    [`${'1,'.repeat(200)}1 * * * *`, /is longer than 256/],
    [['0 23 * * *'], /expected a cron line/],
    [undefined, /cron: is required/],
  ])
    t.throws(() => withEntry({ cron }), message as RegExp, String(cron).slice(0, 30));
});

t.test('a cron line that YAML cannot read asks for quotes', async (t) => {
  for (const cron of ['*/5 * * * *', '* * * * *', '@daily']) {
    for (const item of [`cron: ${cron}\n        replicas: 1`, `{cron: ${cron}, replicas: 1}`]) {
      const text = `pools:\n  w:\n    schedule:\n      - ${item}\n`;
      t.throws(() => parseConfig(text, 'drover.yaml'), /:4: a cron line .* must be in quotes/);
    }
  }
});

t.test('the usual spellings are read, and other zones are refused', async (t) => {
  const read = (changes) => withEntry(changes).pools.get('w').schedule[0];
  t.same(
    read({ cron: ' 00\t08  * JUL Mon-Wed\n', replicas: '2', timeZone: 'europe/BERLIN' }),
    entry('00 08 * JUL Mon-Wed', 2, 'Europe/Berlin'),
  );
  t.equal(read({ timeZone: 'Asia/Kolkata' }).timeZone, 'Asia/Kolkata');
  t.equal(read({ timeZone: undefined }).timeZone, new Intl.DateTimeFormat().resolvedOptions().timeZone);
  for (const timeZone of ['Europe/Berln', 'BST', '+01:00', ''])
    t.throws(() => read({ timeZone }), /timeZone: expected a time zone such as Europe\/Berlin/);
  t.throws(() => read({ replicas: undefined }), /replicas: is required/);
});

t.test('a schedule has 50 entries at most', async (t) => {
  const of = (length) => ({
    w: { schedule: Array.from({ length }, (_, at) => entry(`${at % 60} 0 * * *`, 1)) },
  });
  t.equal(configOf(of(50)).pools.get('w').schedule.length, 50);
  for (const length of [51, 2000]) t.throws(() => configOf(of(length)), /schedule: takes 50 entries at most/);
});

t.test('a size that the pool cannot hold is refused', async (t) => {
  t.doesNotThrow(() => withEntry({ replicas: 10 }));
  t.throws(() => withEntry({ replicas: 11 }), /replicas: is too many: network lan has addresses for 10/);
  t.throws(() => withEntry({ replicas: 10 }, { standby: 1 }), /always take 1/);
  t.throws(() => withEntry({ replicas: 8 }, {}, { pools: { other: { replicas: 3 } } }), /always take 3/);
  t.doesNotThrow(() =>
    withEntry({ replicas: 8 }, {}, { pools: { other: { replicas: 3, schedule: DAY_AND_NIGHT } } }),
  );
  t.throws(() => withEntry({ replicas: 3 }, { autoscale: { max: 2 } }), /more than its autoscale.max of 2/);
  t.throws(() => withEntry({}, { autoscale: { min: 1, max: 2 } }), /less than its autoscale.min of 1/);
  const metal = {
    netboot: { address: '192.0.2.1' },
    machines: {
      m1: {
        mac: '00:11:22:33:44:55',
        disk: '/dev/sda',
        power: { wakeOnLan: { broadcast: '192.0.2.255', shutdown: ['true'] } },
      },
    },
  };
  t.throws(() => withEntry({ replicas: 2 }, { machines: ['m1'] }, metal), /more than its 1 machine/);
  const hosts = { local: { devices: { gpu: ['01:00.0'] } } };
  t.match(
    withEntry({ replicas: 2 }, { devices: ['gpu'] }, { hosts }).warnings.join(),
    /devices for 1 of its 2/,
  );
  const twice = [entry('@daily', 1), entry('@daily', 2)];
  t.match(configOf({ w: { schedule: twice } }).warnings.join(), /never applies/);
});

/** Starts on Tuesday, 1 January 2030, at 00:00 UTC. */
class Scheduled extends AutoscalerHarness {
  constructor(pool, autoscaler = {}) {
    super({ w: { replicas: 2, schedule: DAY_AND_NIGHT, ...pool } }, autoscaler);
  }

  /** The daemon sees none of the time between. */
  at(time) {
    this.now =
      typeof time === 'number' ? time : Date.parse(time.length > 5 ? `${time}Z` : `2030-01-01T${time}Z`);
    this.decide();
    return this.size();
  }

  ask(request, ...args) {
    this.apply(request(this.world(), 'w', ...args));
    this.decide();
    return this.size();
  }

  edit(pool) {
    this.config = configWith({ w: { replicas: 2, schedule: DAY_AND_NIGHT, ...pool } });
    this.decide();
    return this.size();
  }

  told = () => this.events.splice(0).map(({ reason, message }) => `${reason}: ${message}`);
  status = () => scheduleStatus(this.records.pools.get('w').schedule);
}

t.test('an entry sets the size at its minute, and the planner sleeps until then', async (t) => {
  const pool = new Scheduled({});
  t.same(pool.told(), [
    'Scheduled: its size is next set at 2030-01-01 08:00, to 3, by the schedule\'s entry "0 8 * * *" (UTC)',
  ]);
  t.equal(pool.pass.wakeAt, pool.now + 8 * HOUR);
  const record = pool.records.pools.get('w');
  t.equal(pool.at(pool.pass.wakeAt - 1), 2);
  t.equal(pool.records.pools.get('w'), record, 'nothing is written meanwhile');
  t.equal(pool.at('08:00'), 3);
  t.same(pool.told(), ['Scaled: its size is now 3, from 2, by the schedule\'s entry "0 8 * * *" (UTC)']);
  t.same(pool.status(), {
    sets: 'size',
    entries: [
      { ...DAY_AND_NIGHT[0], next: '2030-01-02T08:00:00.000Z' },
      { ...DAY_AND_NIGHT[1], next: '2030-01-01T23:00:00.000Z' },
    ],
    next: { ...DAY_AND_NIGHT[1], time: '2030-01-01T23:00:00.000Z' },
    last: { ...DAY_AND_NIGHT[0], time: '2030-01-01T08:00:00.000Z' },
  });
  const stored = pool.records.pools.get('w');
  t.same(poolRecordSchema.parse(JSON.parse(JSON.stringify(stored))), stored);
});

t.test('of the entries that were missed, the latest applies, once', async (t) => {
  const pool = new Scheduled({});
  pool.told();
  t.equal(pool.at('2031-06-05T09:00'), 3);
  t.match(pool.told(), { length: 1, 0: /from 2, by .*"0 8 \* \* \*" \(UTC\), due at 2031-06-05 08:00$/ });
  pool.ask(scale, 5);
  t.equal(pool.at('2031-06-05T22:59'), 5, 'a size by hand holds until the next entry');
  t.equal(pool.at('2031-06-05T23:00'), 0);
});

t.test('a size that a user chose after the hour is not undone', async (t) => {
  for (const size of [5, 2]) {
    const pool = new Scheduled({});
    pool.now += 9 * HOUR;
    t.equal(pool.ask(scale, size), size, 'by a request that comes before the first pass');
    t.match(pool.told().at(-1), /^ScheduleSkipped: its size stays \d, which was set after .*"0 8/);
  }
  const pool = new Scheduled({});
  pool.now += 9 * HOUR;
  t.equal(pool.edit({ replicas: 7 }), 7, 'by an edit of replicas while the daemon was down');
  t.equal(pool.at('23:00'), 0);
});

t.test('a paused pool takes the latest entry when it is resumed, unless it was scaled since', async (t) => {
  for (const [scaledAt, size, expected] of [
    [undefined, 0, 0],
    ['22:00', 4, 0],
    ['23:30', 4, 4],
    ['23:30', 2, 2],
  ]) {
    const pool = new Scheduled({});
    pool.ask(pause, true);
    for (const time of ['08:00', '22:00', '23:00', '23:30']) {
      pool.at(time);
      if (time === scaledAt) pool.ask(scale, size);
    }
    t.equal(pool.size(), scaledAt ? size : 2);
    t.equal(pool.told().filter((line) => line.startsWith('ScheduleHeld')).length, 2);
    t.equal(pool.status().waiting?.replicas, scaledAt === '23:30' ? undefined : 0);
    t.equal(pool.ask(pause, false), expected);
    t.notOk(pool.status().waiting);
  }
});

t.test('at the same minute, the later entry wins', async (t) => {
  const pool = new Scheduled({ schedule: [entry('0 8 * * *', 3), entry('0 8 * * tue', 1)] });
  t.equal(pool.status().next.replicas, 1);
  t.same([pool.at('08:00'), pool.at('2030-01-02T08:00')], [1, 3]);
  // Both come at 03:00 when the clocks skip 02:00.
  const berlin = new Scheduled({
    schedule: [3, 2].map((hour) => entry(`0 ${hour} * * *`, hour, 'Europe/Berlin')),
  });
  berlin.at('2030-03-30T12:00');
  berlin.ask(scale, 9);
  t.equal(berlin.at('2030-03-31T01:00'), 3);
});

t.test('an edit waits for the next time, and forgets no entry that it leaves', async (t) => {
  const pool = new Scheduled({ schedule: [] });
  pool.at('12:00');
  t.equal(pool.edit({}), 2);
  t.match(pool.told(), [/size is next set at 2030-01-01 23:00, to 0/]);
  t.equal(pool.edit({ schedule: [entry('0 8 * * *', 6)] }), 2);
  t.equal(pool.at('23:00'), 2, 'an entry that was taken out does not come');
  pool.now += 10 * HOUR;
  t.equal(
    pool.edit({ schedule: [entry('0 8 * * *', 5), entry('30 8 * * *', 1)] }),
    5,
    'missed, and then edited',
  );
  t.equal(pool.edit({ schedule: [] }), 5);
  t.equal(pool.records.pools.get('w').schedule, undefined);
});

t.test('a new pool with no replicas starts with the entry that came last', async (t) => {
  const schedule = [entry('0 8 * * *', 1), entry('0 23 * * *', 4)];
  t.same(
    [new Scheduled({ schedule, replicas: undefined }).size(), new Scheduled({ schedule }).size()],
    [4, 2],
  );
});

t.test('a clock that jumps repeats no entry, and stops none', async (t) => {
  const pool = new Scheduled({});
  pool.at('08:10');
  pool.ask(scale, 5);
  t.same([pool.at('07:30'), pool.at('08:00'), pool.at('08:20')], [5, 5, 5], 'back over the hour');
  t.same([pool.at('1970-01-01T00:01'), pool.at('09:00')], [5, 5], 'a boot with no clock, and then NTP');
  t.equal(pool.at('2099-01-01T23:30'), 0);
  pool.ask(scale, 1);
  t.equal(pool.at('10:00'), 1, 'back from the far future');
  t.equal(pool.status().next.time, '2030-01-01T23:00:00.000Z');
  t.same([pool.at('23:00'), pool.at('2030-01-02T08:00')], [0, 3]);
});

t.test("with drover's autoscaler, an entry is a floor", async (t) => {
  const pool = new Scheduled({ replicas: 0, autoscale: { max: 5 } });
  const settle = () => {
    for (let round = 0; round < 4; round++) {
      pool.boot();
      pool.schedule();
      pool.decide(11 * MINUTE);
      pool.drain();
    }
    return pool.size();
  };
  t.same([pool.at('08:00'), settle()], [3, 3], 'idle workers stay');
  t.match(pool.said(), /at its scheduled minimum of 3/);
  pool.add('job', 4, { cpu: '1500m' });
  t.equal(settle(), 4, 'it grows beyond that');
  t.same([pool.at('23:00'), settle()], [4, 4], 'an entry takes no worker from its pods');
  t.ok(pool.told().some((line) => /^Scheduled: its least size is now 0, by .*"0 23/.test(line)));
  pool.pods.clear();
  t.equal(settle(), 0);
  pool.at('2030-01-02T08:00');
  t.same([pool.ask(scale, 1), settle()], [1, 1], 'a size by hand may be below it');
  const autoscale = { max: 5 };
  t.equal(
    pool.edit({ autoscale, schedule: [DAY_AND_NIGHT[0], entry('0 22 * * *', 0)] }),
    1,
    'another entry is edited',
  );
  t.equal(pool.edit({ autoscale, schedule: [entry('0 8 * * *', 4)] }), 4, 'a new floor holds at once');
  pool.edit({ autoscale, schedule: [] });
  t.equal(settle(), 0, 'and goes with its entry');
});

t.test("the cluster-autoscaler gets the floor as its node group's least size", async (t) => {
  const pool = new Scheduled({});
  const settings = { replicas: 2, schedule: DAY_AND_NIGHT, autoscale: { max: 5, by: 'cluster-autoscaler' } };
  pool.config = configWith({ w: settings }, { externalGrpc: { listen: '127.0.0.1:8086' } });
  const group = () => nodeGroupNamed(pool.world(), 'w');
  pool.ask(scale, 0);
  t.equal(group().min, 0);
  pool.now += 8 * HOUR;
  t.equal(
    pool.ask((world) => increaseSize(world, group(), 1)),
    3,
    'its request does not outrank an entry',
  );
  t.equal(group().min, 3);
  t.throws(() => decreaseTargetSize(pool.world(), group(), -1), /its scheduled minimum is 3/);
  t.same([pool.at('23:00'), group().min], [3, 0]);
});

t.test('after any history, the size is the one that was asked for last', async (t) => {
  const entries = fc.array(fc.record({ hour: fc.nat(23), size: fc.nat(9) }), { minLength: 1, maxLength: 4 });
  const steps = fc.array(
    fc.record({
      after: fc.oneof(
        fc.integer({ min: 1, max: 12 }).map((hours) => hours * HOUR),
        fc.integer({ min: 1, max: 3 * DAY }),
      ),
      does: fc.constantFrom('pass', 'scale', 'pause', 'resume'),
      size: fc.nat(9),
    }),
    { minLength: 5, maxLength: 20 },
  );
  const holds = fc.property(entries, steps, (entries, steps) => {
    const pool = new Scheduled({ schedule: entries.map(({ hour, size }) => entry(`0 ${hour} * * *`, size)) });
    let [asked, held, paused] = [2, 2, false];
    for (const { after, does, size } of steps) {
      for (let hour = Math.floor(pool.now / HOUR) + 1; hour * HOUR <= pool.now + after; hour++)
        asked = entries.findLast((each) => each.hour === hour % 24)?.size ?? asked;
      pool.now += after;
      if (does === 'scale') [asked, held] = [size, size];
      else if (does !== 'pass') paused = does === 'pause';
      if (!paused) held = asked;
      assert.equal(does === 'scale' ? pool.ask(scale, size) : pool.ask(pause, paused), held);
    }
  });
  t.doesNotThrow(() => fc.assert(holds, { seed: 1, numRuns: 150 }));
});

t.test('the CLI loads croner only with a config', async (t) => {
  const options = {
    bundle: true,
    write: false,
    metafile: true,
    packages: 'external',
    platform: 'node',
  } as const;
  const { inputs } = (await build({ ...options, entryPoints: ['daemon/main.ts'], format: 'esm' })).metafile;
  const loadedBy = (...files) => {
    const loaded = new Set(files);
    for (const file of loaded)
      for (const { path, kind } of inputs[file]?.imports ?? [])
        if (kind !== 'dynamic-import') loaded.add(path);
    return loaded;
  };
  t.notOk(loadedBy('daemon/main.ts', 'src/config/socket-path.ts').has('croner'));
  t.ok(loadedBy('daemon/check.ts').has('croner'));
});
