import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratch } from '../lab/paths.ts';
import { droverProgram } from '../lab/services/drover.ts';
import { Service } from '../lab/services/service.ts';
import { MINUTE, SECOND } from '../src/common/units.ts';
import type { LabSite } from '../test/support/lab/site.ts';
import { report } from './measure.ts';
import { usageOf } from './process-usage.ts';

const SETTLING = 20 * SECOND;
/** The rarest of the daemon's regular chores, a full resync with libvirt, comes once in this time. */
const WATCHED = 5 * MINUTE;
const TARGET = { cpu: 0.3, pss: 110 };

/** Runs Node from a file of its own, so that no unrelated process shares its pages and lowers its PSS. */
async function startAlone(name: string, args: string[], ready: () => Promise<unknown>): Promise<Service> {
  const node = join(scratch(name), 'node');
  copyFileSync(process.execPath, node);
  const service = new Service(name, [node, ...args], ready);
  await service.start();
  return service;
}

/** Starts the site's daemon, and watches it from when `settled` has ended. */
export async function measureIdle(site: LabSite, what: string, settled: () => Promise<unknown>) {
  const { drover, dns } = site;
  const serve = [droverProgram, 'serve', '--config', drover.configFile, '--log-level', 'debug'];
  const daemon = await startAlone('daemon', serve, () => drover.api('GET', '/healthz'));
  const bare = await startAlone('bare', ['-e', 'setInterval(() => {}, 5000)'], async () => true);
  await settled();
  await sleep(SETTLING);

  // A publication that changes nothing is logged too, so the zone's serial speaks for those.
  const writes = async () =>
    (daemon.logs().match(/"effect":"(?!publishDns).*effect done/g)?.length ?? 0) +
    Number((await dns.dig(dns.zone, 'SOA'))[0].split(' ')[2]) +
    (await site.events()).length;
  const writesBefore = await writes();
  const [before, bareBefore] = [usageOf(daemon.pid), usageOf(bare.pid)];
  const minutes = [];
  while (minutes.length < WATCHED / MINUTE) minutes.push(await sleep(MINUTE).then(() => usageOf(daemon.pid)));
  const [after, bareAfter] = [minutes.at(-1), usageOf(bare.pid)];
  const written = (await writes()) - writesBefore;

  const share = (from, to, time) => (100 * (to.cpu - from.cpu)) / time;
  const percent = (value) => `${value.toFixed(2)}%`;
  const cpu = share(before, after, WATCHED);
  report({
    measure: `Idle CPU, ${what}`,
    result: `${percent(cpu)} of a core, and ${percent(share(before, minutes[0], MINUTE))} in the first minute; ${written} writes`,
    beside: `Node with one timer: ${percent(share(bareBefore, bareAfter, WATCHED))}`,
    target: `at most ${TARGET.cpu}%; no writes`,
    met: cpu <= TARGET.cpu && written === 0,
  });
  const [pss, rss] = ['pss', 'rss'].map((kind) => Math.max(...minutes.map((usage) => usage[kind])));
  report({
    measure: `Idle memory, ${what}`,
    result: `${pss.toFixed(0)} MiB PSS (${rss.toFixed(0)} MiB RSS)`,
    beside: `Node with one timer: ${bareAfter.pss.toFixed(0)} MiB PSS`,
    target: `at most ${TARGET.pss} MiB PSS`,
    met: pss <= TARGET.pss,
  });
}
