// Runs the quick tier, or with --full both tiers, or only the parts named, and ends with the counts.
import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { prepareFor } from '../../lab/prepare/slow-tier.ts';
import { compile } from './compile.ts';
import { longestFirst, QUICK_PARTS, SLOW_PARTS, type TestFile } from './parts.ts';
import { killRunningFiles, runFile } from './run-file.ts';

/** A lab test often waits for a service, so it takes more files than cores to keep them busy. */
const DEFAULT_JOBS = Math.min(2 * availableParallelism() + 1, 9);

const { values, positionals } = parseArgs({
  options: { full: { type: 'boolean' }, jobs: { type: 'string', default: `${DEFAULT_JOBS}` } },
  allowPositionals: true,
});
const jobs = Number(values.jobs);
if (!Number.isInteger(jobs) || jobs < 1) throw new Error('--jobs takes a whole number above zero.');
const known = [...QUICK_PARTS.keys(), ...(values.full ? SLOW_PARTS.keys() : [])];
const names = positionals.length > 0 ? positionals : known;
const unknown = names.find((name) => !known.includes(name));
if (unknown) throw new Error(`There is no part ${unknown}; there are ${known.join(', ')}.`);

// Each sandbox starts through sudo, whose password would lapse during a long run.
const needsSudo = process.getuid?.() !== 0 && names.some((name) => name !== 'unit' && name !== 'sim');
if (needsSudo && spawnSync('sudo', ['true'], { stdio: 'inherit' }).status === 0) {
  setInterval(() => spawnSync('sudo', ['-n', 'true']), 60_000).unref();
}

process.on('exit', killRunningFiles);
for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));

const queue = longestFirst(names.flatMap((name) => QUICK_PARTS.get(name) ?? []));
const slow = names.flatMap((name) => SLOW_PARTS.get(name) ?? []);
const bundleOf = await compile([...new Set([...queue, ...slow].map(({ path }) => path))]);
const total = { passed: 0, failed: 0 };

/** Starts the files in order, each as soon as enough jobs are free. */
async function runAll(files: readonly TestFile[]): Promise<void> {
  const running = new Set<Promise<void>>();
  let free = jobs;
  for (const file of files) {
    while (running.size > 0 && free < file.jobs) await Promise.race(running);
    free -= file.jobs;
    const run: Promise<void> = runFile(file, bundleOf(file.path)).then(({ passed, failed }) => {
      total.passed += passed;
      total.failed += failed;
      free += file.jobs;
      running.delete(run);
    });
    running.add(run);
  }
  await Promise.all(running);
}

// The quick parts share one queue. A slow part has the machine to itself, since most boot several guests.
await runAll(queue);
for (const name of names) {
  const files = SLOW_PARTS.get(name);
  if (!files) continue;
  prepareFor(name);
  await runAll(files);
}
console.log(`${total.passed} passed, ${total.failed} failed`);
process.exitCode = total.failed === 0 ? 0 : 1;
