import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import t from 'tap';
import { buildApi } from '../../src/api/server.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/common/units.ts';
import { HistoryRecorder, KEPT_JOINS, KEPT_SIZES } from '../../src/reconcile/history/recorder.ts';
import { openDatabase } from '../../src/state/database.ts';
import { SqliteHistoryStore } from '../../src/state/history-store.ts';
import { MIGRATIONS } from '../../src/state/migrations.ts';
import { loadRecords } from '../../src/state/record-store.ts';
import { describeOutcome, describeStages, segmentsOf } from '../../web/logic/joins.ts';
import { spansOf, summaryOf } from '../../web/logic/sizes.ts';
import { MemoryOperations } from '../support/fakes/memory-operations.ts';

const START = Date.parse('2026-01-01T00:00:00Z');
const log = { debug() {}, info() {}, warn() {}, error() {} };

/** A recorder on a clock of the test's, whose store keeps what a crash would leave. */
class Daemon {
  now = START;
  writes = 0;
  workers = [];
  visible = true;
  pools = [{ name: 'general', replicas: 0, ready: 0, unknown: 0 }];
  #stored;
  recorder = this.restart(0);

  restart(downtime) {
    this.now += downtime;
    this.recorder = new HistoryRecorder({
      load: () => this.#stored && JSON.parse(this.#stored),
      save: (read) => {
        this.writes++;
        this.#stored = JSON.stringify(read());
      },
    });
    return this.recorder;
  }

  /** One step, after this long, with these changes to the first pool. */
  step(after = SECOND, counts = {}) {
    this.now += after;
    Object.assign(this.pools[0], counts);
    const observed = this.workers.map((worker) => ({ worker, reachableSince: this.visible ? START : null }));
    this.recorder.observe(this.pools, observed, this.now);
  }

  idle(duration) {
    for (let left = duration; left > 0; left -= MINUTE) this.step(MINUTE);
  }

  create(name = 'general-1', more = {}) {
    const blank = { role: 'active', spec: null, poweredOnAt: null, joinedAt: null, failure: null };
    const worker = {
      id: crypto.randomUUID(),
      slot: { name, pool: 'general' },
      createdAt: this.now,
      ...blank,
      ...more,
    };
    this.workers.push(worker);
    this.step(0);
    return worker;
  }

  /** Sets each field of the record in turn, this many seconds after the last. */
  pass(worker, seconds) {
    for (const [field, after] of Object.entries<number>(seconds)) {
      worker[field] = this.now + after * SECOND;
      this.step(after * SECOND);
    }
  }

  get history() {
    return this.recorder.list(this.now)[0];
  }

  /** As `seconds since the start: size/Ready/unknown`. */
  get sizes() {
    return this.history.sizes.map(
      ({ time, counts }) =>
        `${(Date.parse(time) - START) / SECOND}: ${counts ? Object.values(counts).join('/') : '?'}`,
    );
  }
}

t.test('each change is one point, and a settled day costs no write', async (t) => {
  const daemon = new Daemon();
  daemon.step(0);
  daemon.step(10 * SECOND, { replicas: 2 });
  daemon.step(10 * SECOND, { ready: 1 });
  daemon.step(300, { ready: 2 });
  daemon.step(9700, { ready: 1, unknown: 1 });
  const { writes } = daemon;
  daemon.idle(DAY);
  t.strictSame(daemon.sizes, ['0: 0/0/0', '10: 2/0/0', '20: 2/2/0', '30: 2/1/1']);
  t.equal(daemon.writes, writes);
});

t.test('the time that drover did not watch is unknown', async (t) => {
  const cases = {
    'a stop': [(daemon) => [daemon.recorder.stop(daemon.now + 5 * SECOND), daemon.restart(HOUR)], 605],
    'a crash, from the last write on': [(daemon) => daemon.restart(HOUR), 0],
    'a suspended machine': [(daemon) => (daemon.now += HOUR), 600],
    'steps that fail': [(daemon) => daemon.recorder.loseSight(), 600],
  };
  for (const [name, [interrupt, since]] of Object.entries<[(daemon) => void, number]>(cases)) {
    const daemon = new Daemon();
    daemon.step(0, { replicas: 1, ready: 1 });
    daemon.idle(10 * MINUTE);
    interrupt(daemon);
    daemon.step(0);
    t.strictSame(daemon.sizes, ['0: 1/1/0', `${since}: ?`, `${(daemon.now - START) / SECOND}: 1/1/0`], name);
  }
});

t.test('a clock that is set back leaves no point in the future', async (t) => {
  const daemon = new Daemon();
  daemon.step(0);
  daemon.step(MINUTE, { replicas: 1 });
  daemon.step(-30 * SECOND);
  t.strictSame(daemon.sizes, ['0: 0/0/0', '30: 1/0/0']);
});

t.test('it keeps a week, and a pool that flaps costs no other its history', async (t) => {
  const daemon = new Daemon();
  daemon.pools.push({ name: 'steady', replicas: 1, ready: 1, unknown: 0 });
  daemon.step(0);
  daemon.step(MINUTE, { replicas: 1 });
  daemon.idle(8 * DAY);
  t.strictSame(daemon.sizes, ['60: 1/0/0'], 'the point that says how the week began stays');

  const recorder = new HistoryRecorder({ load: () => undefined, save() {} });
  for (let step = 0; step < KEPT_SIZES + 500; step++) {
    daemon.pools[0].ready = step % 2;
    recorder.observe(daemon.pools, [], START + step * SECOND);
  }
  const [flapping, steady] = recorder.list(START);
  t.strictSame([flapping.sizes.length, steady.sizes.length], [KEPT_SIZES - 1, 1]);
  t.equal(Date.parse(flapping.sizes[0].time), START + 501 * SECOND);

  daemon.pools.pop();
  daemon.step();
  t.equal(daemon.restart(0).list(daemon.now).length, 1, 'a pool that is gone takes its history with it');
});

t.test('a join is timed by stage, and outlasts its worker and the daemon', async (t) => {
  const daemon = new Daemon();
  daemon.step();
  daemon.pass(daemon.create(), { spec: 2, poweredOnAt: 3, joinedAt: 40, readyAt: 5 });
  daemon.workers = [];
  daemon.step();
  daemon.restart(HOUR);
  const [first] = daemon.history.joins;
  t.equal(describeOutcome(first), 'Ready after 50.0s');
  t.equal(describeStages(first), 'Waiting 2.0s · Preparing 3.0s · Booting 40.0s · Becoming Ready 5.0s');

  daemon.step();
  for (let count = 0; count < KEPT_JOINS; count++)
    daemon.pass(daemon.create(`general-${count}`), { readyAt: 1 });
  t.equal(daemon.history.joins.length, KEPT_JOINS);
  t.notOk(daemon.history.joins.some(({ id }) => id === first.id));
});

t.test('a milestone that was noticed late is not passed off as its time', async (t) => {
  const daemon = new Daemon();
  daemon.step();
  const worker = daemon.create();
  daemon.pass(worker, { spec: 2, poweredOnAt: 3 });
  daemon.visible = false;
  daemon.step();
  daemon.visible = true;
  daemon.pass(worker, { joinedAt: 59, readyAt: 5 });
  const [join] = daemon.history.joins;
  t.strictSame(join.stages, { waiting: 2000, preparing: 3000, booting: null, starting: null });
  t.strictSame(segmentsOf(join).at(-1), { stage: 'unknown', offset: 5000, took: 65_000 });

  const second = daemon.create('general-2');
  daemon.pass(second, { spec: 2, poweredOnAt: 3 });
  daemon.restart(HOUR).loseSight();
  daemon.visible = false;
  daemon.step();
  daemon.pass(second, { readyAt: 1 });
  t.strictSame(daemon.history.joins.map(describeOutcome), [
    'Ready after 1m10s',
    'Ready after an unknown time',
  ]);
});

t.test('a failed join counts until it turns out well, and a standby counts from its waking', async (t) => {
  const daemon = new Daemon();
  daemon.step();
  const worker = daemon.create();
  daemon.pass(worker, { spec: 0, poweredOnAt: 1, failure: 50 });
  daemon.step();
  t.match(daemon.history.joins, [
    { outcome: 'failed', total: 51_000, stages: { booting: 50_000, starting: 0 } },
  ]);
  worker.failure = null;
  daemon.pass(worker, { joinedAt: 1, readyAt: 1 });

  const standby = daemon.create('general-2', { role: 'standby' });
  daemon.pass(standby, { spec: 1, poweredOnAt: 1 });
  daemon.restart(DAY);
  daemon.step();
  standby.role = 'active';
  daemon.pass(standby, { wokenAt: 9, joinedAt: 4, readyAt: 2 });
  t.strictSame(daemon.history.joins.map(describeOutcome), [
    'Ready after 54.0s',
    'Ready after 6.0s, from standby',
  ]);
  t.equal(describeStages(daemon.history.joins[1]), 'Booting 4.0s · Becoming Ready 2.0s');
});

t.test("an earlier release's state opens whole, and keeps its format", async (t) => {
  const formatTwo = readFileSync(join(import.meta.dirname, '../fixtures/state-2.sql'), 'utf8');
  const formats = { 2: formatTwo, 3: `${formatTwo}${MIGRATIONS[2]}PRAGMA user_version = 3;` };
  for (const [format, sql] of Object.entries(formats)) {
    await t.test(`format ${format}`, async (t) => {
      const dir = t.testdir();
      new Sqlite(join(dir, 'drover.db')).exec(sql).close();
      let db = openDatabase(dir, 'home');
      const records = loadRecords(db);
      t.equal(records.workers.size, 1);
      const store = new SqliteHistoryStore(db, log);
      const recorder = new HistoryRecorder(store);
      t.strictSame(recorder.list(START), []);
      recorder.observe([{ name: 'general', replicas: 3, ready: 1 }], [], START);
      recorder.stop(START + MINUTE);
      store.flush();
      db.close();

      db = openDatabase(dir, 'home');
      t.strictSame(loadRecords(db), records);
      t.equal(db.pragma('user_version', { simple: true }), MIGRATIONS.length);
      const sizes = () => new HistoryRecorder(new SqliteHistoryStore(db, log)).list(START)[0]?.sizes;
      t.strictSame(sizes(), [
        { time: '2026-01-01T00:00:00.000Z', counts: { replicas: 3, ready: 1, unknown: 0 } },
        { time: '2026-01-01T00:01:00.000Z', counts: null },
      ]);
      db.exec("UPDATE settings SET value = '{' WHERE key = 'history'");
      t.equal(sizes(), undefined, 'a mangled history starts afresh');
      db.close();
    });
  }
});

t.test('the API lists every pool or one, and refuses one that there is not', async (t) => {
  const app = buildApi({ operations: new MemoryOperations(), log, version: '1' });
  const pools = async (query) =>
    (await app.inject(`/v1/history${query}`)).json().items.map(({ pool }) => pool);
  t.strictSame([await pools(''), await pools('?pool=batch')], [['general', 'batch'], ['batch']]);
  t.match((await app.inject('/v1/history?pool=nope')).json(), { status: 404, reason: 'PoolNotFound' });
});

t.test("a chart's text covers its period, and no more", async (t) => {
  const size = (hours, counts) => ({ time: new Date(START + hours * HOUR).toISOString(), counts });
  const sizes = [
    size(0, { replicas: 9, ready: 9, unknown: 0 }),
    size(1, { replicas: 3, ready: 1, unknown: 0 }),
    size(4, null),
    size(5, { replicas: 2, ready: 1, unknown: 1 }),
    size(6, { replicas: 2, ready: 2, unknown: 0 }),
  ];
  const summary = (from) => summaryOf(spansOf(sizes, START + from * HOUR, START + 8 * HOUR));
  t.equal(summary(2), 'Size 2 to 3. Short of Ready workers for 2h. Not known for 2h.');
  t.equal(summary(-3), 'Size 2 to 9. Short of Ready workers for 3h. Not known for 5h.');
  t.equal(summary(7), 'Size 2.');
  t.equal(summaryOf(spansOf([], START, START + HOUR)), 'Nothing is known of this time.');
});
