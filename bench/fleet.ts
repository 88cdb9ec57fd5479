import '../lab/sandbox/enter.ts';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { build } from 'esbuild';
import { prepareDrover, startBind, startCluster, until } from '../lab/lab.ts';
import { checkout, scratch } from '../lab/paths.ts';
import { Service } from '../lab/services/service.ts';
import { bundling } from '../scripts/bundling.js';
import { LabSite } from '../test/support/lab/site.ts';
import { adminClientOf, SECRETS } from './admin-client.ts';
import { eventsOf } from './events.ts';
import { formatRatio, formatTime, median, report } from './measure.ts';
import { usageOf } from './process-usage.ts';

// Bundled as the product is, since the TypeScript loader would add to its memory.
const outdir = join(scratch(), 'dist');
await build({
  entryPoints: [join(import.meta.dirname, 'simulated-daemon.ts')],
  outdir,
  outExtension: { '.js': '.mjs' },
  ...bundling,
});
symlinkSync(join(checkout, 'node_modules'), join(outdir, 'node_modules'));

const [dns, cluster] = await Promise.all([startBind(), startCluster()]);
const secrets = adminClientOf(cluster).watch(SECRETS);
const libvirt = { uri: 'qemu:///session', storagePath: scratch('unused') };

/** Scales a new installation from nothing to `size` Ready workers, and back. */
async function converge(name: string, size: number) {
  const config = {
    hosts: { local: { maxParallelBoots: 16 } },
    networks: { lan: { probe: false, ipv4: undefined, ipv6: { ranges: ['2001:db8::100-2001:db8::fff'] } } },
    pools: { general: { memory: '64MiB', disk: '64MiB', shutdownTimeout: '0s' } },
  };
  const drover = await prepareDrover({ libvirt, dns, cluster, name, config });
  const site = new LabSite({ dns, cluster }, drover);
  const command = [process.execPath, join(outdir, 'simulated-daemon.mjs'), drover.configFile];
  const daemon = new Service(name, command, async () => (await drover.api('GET', '/readyz')).status === 200);
  await daemon.start();

  const beating = [];
  const events = await eventsOf(drover.socket);
  events.on('PoweredOn', async ({ name }) => {
    const worker = await site.worker(name);
    const {
      object: { data },
    } = await secrets.until(({ metadata }) => metadata.annotations?.['drover/worker'] === worker.id);
    const kubelet = site.kubelet({
      ...worker,
      token: `${atob(data['token-id'])}.${atob(data['token-secret'])}`,
    });
    await kubelet.rotate();
    await kubelet.register();
    beating.push(setInterval(() => kubelet.beat().catch(() => {}), 30_000));
  });
  let memory = 0;
  const start = performance.now();
  await site.scale(size);
  while ((await site.pool()).ready < size) {
    if (performance.now() - start > 900_000)
      throw new Error(`${size} workers never became Ready.\n${daemon.logs()}`);
    memory = Math.max(memory, usageOf(daemon.pid).pss);
    await sleep(100);
  }
  const converged = performance.now() - start;

  await sleep(3000);
  daemon.signal('SIGUSR2');
  const [, step] = await until('the time of a step', () => /^step: (.+)/m.exec(daemon.logs()));
  return { converged, step: Number(step), memory, site, beating, daemon };
}

const small = [];
for (const name of ['a', 'b', 'c']) {
  const result = await converge(name, 50);
  small.push(result);
  for (const timer of result.beating) clearInterval(timer);
  await result.site.scale(0);
  await result.site.untilGone();
  await result.daemon.stop();
}
const [converged, step] = ['converged', 'step'].map((key) => median(small.map((result) => result[key])));
const large = await converge('large', 500);
report({
  measure: '500 workers: to converge, a planning step, peak memory',
  result: `${formatTime(large.converged)}, ${formatRatio(large.converged, converged)}; ${formatTime(large.step)}, ${formatRatio(large.step, step)}; ${large.memory.toFixed(0)} MiB PSS`,
  beside: `50 workers: ${formatTime(converged)}; ${formatTime(step)}`,
  target: 'at most 9.2× each; 250 MiB',
  met: large.converged <= 9.2 * converged && large.step <= 9.2 * step && large.memory <= 250,
});
process.exit();
