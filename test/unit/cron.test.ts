import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { cronProblem, latestTime, nextTime } from '../../src/common/cron.ts';
import { hostTimeZone } from '../../src/common/time-zones.ts';
import { DAY, HOUR, MINUTE } from '../../src/common/units.ts';

const at = (text) => Date.parse(`${text}Z`);

function timesOf(cron, timeZone, from, count) {
  let time = at(from);
  return Array.from({ length: count }, () => {
    time = nextTime({ cron, timeZone }, time);
    return new Date(time).toISOString().slice(5, 16);
  }).join(' ');
}

t.test('a time that is skipped comes as the clocks jump, and one that repeats comes once', async (t) => {
  for (const [zone, cron, from, expected] of [
    ['Europe/Berlin', '30 2 * * *', '2026-03-28T00:00', '03-28T01:30 03-29T01:00 03-30T00:30'],
    ['Europe/Berlin', '0,30 2 * * *', '2026-03-28T12:00', '03-29T01:00 03-30T00:00 03-30T00:30'],
    ['Europe/Berlin', '0 */2 * * *', '2026-03-28T22:00', '03-28T23:00 03-29T01:00 03-29T02:00'],
    ['Europe/Berlin', '30 2 * * *', '2026-10-24T00:00', '10-24T00:30 10-25T00:30 10-26T01:30'],
    ['Europe/Berlin', '0 */2 * * *', '2026-10-24T21:00', '10-24T22:00 10-25T00:00 10-25T03:00'],
    ['America/New_York', '30 2 * * *', '2026-03-07T00:00', '03-07T07:30 03-08T07:00 03-09T06:30'],
    ['America/New_York', '30 1 * * *', '2026-10-31T00:00', '10-31T05:30 11-01T05:30 11-02T06:30'],
    // Its clocks move by half an hour.
    ['Australia/Lord_Howe', '15 2 * * *', '2026-10-02T00:00', '10-02T15:45 10-03T15:30 10-04T15:15'],
    ['Australia/Lord_Howe', '45 1 * * *', '2026-04-03T00:00', '04-03T14:45 04-04T14:45 04-05T15:15'],
    // Its clocks move at midnight, so a Sunday has no 00:00, and a Saturday's last hour repeats.
    ['America/Santiago', '0 0 * * sun', '2026-08-29T00:00', '08-30T04:00 09-06T04:00 09-13T03:00'],
    ['America/Santiago', '30 23 * * sat', '2026-03-28T00:00', '03-29T02:30 04-05T02:30 04-12T03:30'],
  ])
    t.equal(timesOf(cron, zone, from, 3), expected, `${cron} in ${zone} from ${from}`);
});

t.test('days are read as in a crontab', async (t) => {
  const from = '2026-02-02T00:00';
  t.equal(timesOf('0 0 * * 7', 'UTC', from, 1), timesOf('0 0 * * 0', 'UTC', from, 1));
  t.equal(timesOf('0 0 * * FRI-SUN', 'UTC', from, 4), '02-06T00:00 02-07T00:00 02-08T00:00 02-13T00:00');
  t.equal(timesOf('0 0 10 * mon', 'UTC', from, 3), '02-09T00:00 02-10T00:00 02-16T00:00', 'either day');
  t.equal(timesOf('@Weekly', 'UTC', from, 1), '02-08T00:00');
  const leap = { cron: '0 0 29 2 *', timeZone: 'UTC' };
  t.equal(nextTime(leap, at('2096-03-01T00:00')), at('2104-02-29T00:00'));
  t.equal(latestTime(leap, at(from)).at, at('2024-02-29T00:00'));
});

t.test("the host's zone is TZ's, or else UTC", async (t) => {
  const { TZ } = process.env;
  t.teardown(() => (TZ === undefined ? delete process.env.TZ : Object.assign(process.env, { TZ })));
  for (const [set, zone] of [
    ['America/Santiago', 'America/Santiago'],
    ['Nowhere/Known', 'UTC'],
    ['', 'UTC'],
  ]) {
    process.env.TZ = set;
    t.equal(hostTimeZone(), zone);
  }
});

const CHANGES = [
  ['Europe/Berlin', '2026-03-29T01:00', '2026-10-25T01:00'],
  ['America/New_York', '2026-03-08T07:00', '2026-11-01T06:00'],
  ['Australia/Lord_Howe', '2026-10-03T15:30', '2026-04-04T15:00'],
  ['America/Santiago', '2026-09-06T04:00', '2026-04-05T03:00'],
];

/** Minute by minute around a change: each reading of the clocks, at the first minute that shows or passes it. */
function readingsAround(timeZone, change) {
  const format = new Intl.DateTimeFormat('sv', { timeZone, dateStyle: 'short', timeStyle: 'short' });
  const face = (time) => at(format.format(time).replace(' ', 'T'));
  assert.notEqual(face(change) - face(change - MINUTE), MINUTE, `the clocks of ${timeZone} change`);
  const readings = [];
  let reached = face(change - 3 * DAY);
  for (let time = change - 3 * DAY; time < change + 3 * DAY; time += MINUTE) {
    for (const shown = face(time); reached <= shown; reached += MINUTE)
      readings.push({
        time,
        hour: new Date(reached).getUTCHours(),
        minute: new Date(reached).getUTCMinutes(),
      });
  }
  return readings;
}

const field = (size) =>
  fc.oneof(
    fc.constant({ text: '*', has: () => true }),
    fc
      .integer({ min: 2, max: size })
      .map((step) => ({ text: `*/${step}`, has: (value) => value % step === 0 })),
    fc
      .uniqueArray(fc.oneof(fc.nat(3), fc.nat(size - 1), fc.constant(size - 1)), {
        minLength: 1,
        maxLength: 3,
      })
      .map((values) => ({ text: values.join(), has: (value) => values.includes(value) })),
  );

for (const [timeZone, ...changes] of CHANGES) {
  t.test(`random lines agree with watching the clocks of ${timeZone}`, async (t) => {
    for (const change of changes.map(at)) {
      const readings = readingsAround(timeZone, change);
      const offset = fc.oneof(
        fc.integer({ min: -150, max: 150 }).map((minutes) => minutes * MINUTE),
        fc.integer({ min: -30 * HOUR, max: 30 * HOUR }),
      );
      const agrees = fc.property(field(60), field(24), offset, (minutes, hours, from) => {
        const entry = { cron: `${minutes.text} ${hours.text} * * *`, timeZone };
        const times = readings.filter(({ minute, hour }) => minutes.has(minute) && hours.has(hour));
        const now = change + from;
        assert.equal(nextTime(entry, now), times.find(({ time }) => time > now).time);
        assert.equal(latestTime(entry, now).at, times.findLast(({ time }) => time <= now).time);
      });
      t.doesNotThrow(() => fc.assert(agrees, { seed: 1, numRuns: 250 }));
    }
  });
}

t.test('any line is either refused with a cause, or has a time before and after now', async (t) => {
  const good = fc.constantFrom('*', '*', '*', '1', '2', '4', '*/2', '1-5', '2-6/2', '1,7');
  const odd = fc.constantFrom(
    ...'0 7 29 30 31 60 feb MON sat-sun L ? 1#2 5/2 */0 1- , - 1e1 ٣ 6-1 0-0'.split(' '),
  );
  const line = fc.array(fc.oneof({ arbitrary: good, weight: 4 }, odd), { minLength: 5, maxLength: 5 });
  let accepted = 0;
  const holds = fc.property(line, fc.integer({ min: 0, max: at('2100-01-01T00:00') }), (fields, now) => {
    const entry = { cron: fields.join(' '), timeZone: 'Europe/Berlin' };
    if (cronProblem(entry.cron)) return;
    accepted++;
    const [latest, next] = [latestTime(entry, now).at, nextTime(entry, now)];
    assert.ok(latest <= now && now < next);
    assert.equal(nextTime(entry, latest), next);
  });
  fc.assert(holds, { seed: 1, numRuns: 2000 });
  t.ok(accepted > 500 && accepted < 1900, `${accepted} were accepted`);
});
