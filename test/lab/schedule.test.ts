// A schedule in the real daemon, which is down when the minute comes.
import '../../lab/sandbox/enter.ts';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { until } from '../../lab/lab.ts';
import { MINUTE, SECOND } from '../../src/common/units.ts';
import { startSite } from '../support/lab/site.ts';

t.setTimeout(600_000);
// The daemon takes this for its machine's zone, which is 5:45 ahead of UTC.
process.env.TZ = 'Asia/Kathmandu';
const site = await startSite(t);
const { drover } = site;
const setSchedule = (cron) => drover.configure({ pools: { general: { schedule: [{ cron, replicas: 1 }] } } });
const firings = async () => (await site.events()).filter(({ message }) => /now 1.*schedule's/.test(message));

await t.test('an entry that the daemon missed is applied once', { timeout: 500_000 }, async (t) => {
  await until('readiness', () => site.get('/readyz'));
  const due = new Date(Math.ceil((Date.now() + 20 * SECOND) / MINUTE) * MINUTE);
  const cron = `${due.getMinutes()} ${due.getHours()} * * *`;
  setSchedule(cron);
  t.has(await drover.api('POST', '/v1/reload'), { status: 200 });
  t.has(await site.pool(), { replicas: 0, schedule: { next: { time: due.toISOString() } } });
  await drover.stop('SIGKILL');
  t.ok(Date.now() < due.getTime(), 'it is down before the minute');
  await sleep(due.getTime() - Date.now() + SECOND);

  await drover.start();
  await until('a domain', async () => (await site.domains()).includes('general-1'));
  t.has(await site.pool(), { replicas: 1, schedule: { last: { cron, time: due.toISOString() } } });
  const { stdout } = await drover.cli('describe', 'general');
  t.match(stdout, /Last scheduled: +1, by "\d+ \d+ \* \* \*" at .* ago/);
  t.match(stdout, /\* \* \* +Asia\/Kath?mandu +1 +\S+ \(in 23h/);
  t.match((await drover.cli('status')).stdout, /SCHEDULED.*\n.*general.* 1 in 23h/);

  await site.scale(0);
  await drover.stop('SIGKILL');
  await drover.start();
  await until('readiness', () => site.get('/readyz'));
  t.has(await site.pool(), { replicas: 0 }, 'a restart does not undo a scale by hand');
  t.equal((await firings()).length, 1);
});

await t.test('a bad cron line is refused, and the schedule stays', { timeout: 100_000 }, async (t) => {
  const { schedule } = await site.pool();
  setSchedule('0 0 31 2 *');
  const { code, stderr } = await drover.cli('reload', '--yes');
  t.not(code, 0);
  t.match(stderr, /drover\.yaml:\d+: pools\.general\.schedule.*"0 0 31 2 \*" never comes/);
  t.same((await site.pool()).schedule, schedule);
});
