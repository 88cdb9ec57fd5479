import '../lab/sandbox/enter.ts';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { run } from '../lab/lab.ts';
import { startSite } from '../test/support/lab/site.ts';
import { queryFor, ZONE } from '../test/support/served-zone.ts';
import { formatTime, median, report, timed } from './measure.ts';
import { usageOf } from './process-usage.ts';

const [HOST, PORT] = ['127.0.0.1', 5300];
const DURATION = 10_000;
/** Each has one query under way, and together they stay below the limit for each client. */
const CLIENTS = 128;

const dns = { zone: ZONE, rfc2136: undefined, serve: { listen: `${HOST}:${PORT}` } };
const site = await startSite(
  { teardown() {} },
  { config: { dns, pools: { general: { replicas: 5, dnsNames: ['*.apps'] } } } },
);
const { drover } = site;
const workers = await site.untilReady(5);
await run('taskset', ['--all-tasks', '--cpu-list', '--pid', '0', String(drover.pid)]);

/** Each query, with the code and the number of answers that its reply must have. */
const kinds = workers.flatMap(({ fqdn, addresses: [address] }, index) =>
  (
    [
      [fqdn, 'A', 0, 1],
      [fqdn, 'AAAA', 0, 1],
      [`${address.split('.').reverse().join('.')}.in-addr.arpa`, 'PTR', 0, 1],
      [`site-${index}.apps.${ZONE}`, 'A', 0, workers.length],
      [`missing-${index}.${ZONE}`, 'A', 3, 0],
    ] as const
  ).map(([name, type, rcode, answers]) => ({ bytes: queryFor(name, type, { edns: {} }), rcode, answers })),
);

async function apiTimes(duration: number): Promise<number[]> {
  const times = [];
  for (const end = performance.now() + duration; performance.now() < end; await sleep(100))
    times.push(await timed(() => site.workers()));
  return times;
}

const idle = await apiTimes(2000);
const count = { sent: 0, right: 0 };
let running = true;
const clients = await Promise.all(
  Array.from({ length: CLIENTS }, async (_, index) => {
    const socket = createSocket('udp4');
    await once(socket.bind(0, `127.0.1.${index + 1}`), 'listening');
    socket.connect(PORT, HOST);
    await once(socket, 'connect');
    let kind = kinds[0];
    const ask = (): void => {
      kind = kinds[count.sent++ % kinds.length];
      socket.send(kind.bytes);
    };
    socket.on('message', (reply) => {
      if ((reply[3] & 15) === kind.rcode && reply.readUInt16BE(6) === kind.answers && reply[2] & 4)
        count.right++;
      if (running) ask();
    });
    return ask;
  }),
);
const [start, before] = [performance.now(), usageOf(drover.pid).cpu];
for (const ask of clients) ask();
const busy = await apiTimes(DURATION);
running = false;
const rate = (1000 * count.right) / (performance.now() - start);
await sleep(500);
const cpu = (1000 * (usageOf(drover.pid).cpu - before)) / count.right;
report({
  measure: 'DNS queries answered with the daemon on one core',
  result: `${rate.toFixed(0)} a second, at ${cpu.toFixed(0)} µs of CPU each; ${count.sent - count.right} of ${count.sent} lost or wrong`,
  beside: '',
  target: 'at least 5,000; none lost',
  met: rate >= 5000 && count.sent === count.right,
});
report({
  measure: '`GET /v1/workers` meanwhile: the median and the longest',
  result: `${formatTime(median(busy))}; ${formatTime(Math.max(...busy))}`,
  beside: `with no queries: ${formatTime(median(idle))}; ${formatTime(Math.max(...idle))}`,
  target: 'the longest under 250 ms',
  met: Math.max(...busy) < 250,
});
process.exit();
