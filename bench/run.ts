// Runs the benchmarks one after another. Only a run of all of them rewrites docs/reference/performance.md.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { prepareFor } from '../lab/prepare/slow-tier.ts';
import { ROW_PREFIX, type Row } from './measure.ts';

const BENCHMARKS = [
  'domain',
  'import',
  'standby',
  'bundle',
  'cluster',
  'snapshot',
  'reactions',
  'idle',
  'idle-control-plane',
  'fleet',
  'step',
  'dns',
  'cli',
  'yaml',
];
const PAGE = join(import.meta.dirname, '../docs/reference/performance.md');
const START = '<!-- From here on, `npm run bench` writes this page. -->';

async function rowsOf(name: string): Promise<Row[]> {
  if (!BENCHMARKS.includes(name))
    throw new Error(`There is no benchmark ${name}; there are ${BENCHMARKS.join(', ')}.`);
  console.error(`Running ${name}.`);
  if (name === 'bundle') prepareFor('bundle-benchmark');
  if (name === 'cluster') prepareFor('real-member');
  const file = join(import.meta.dirname, `${name}.ts`);
  const child = spawn(process.execPath, ['--import', 'tsx', file], { stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const rows: Row[] = [];
  for await (const line of createInterface({ input: child.stdout })) {
    if (line.startsWith(ROW_PREFIX)) rows.push(JSON.parse(line.slice(ROW_PREFIX.length)));
    console.error(line);
  }
  if ((await closed)[0] !== 0 || rows.length === 0) throw new Error(`The benchmark ${name} failed.`);
  return rows;
}

const named = process.argv.slice(2);
const rows: Row[] = [];
for (const name of named.length > 0 ? named : BENCHMARKS) rows.push(...(await rowsOf(name)));
const table = [
  `Measured on ${availableParallelism()} cores (${cpus()[0]?.model.trim()}) with Node ${process.versions.node}.`,
  '',
  '| Measure | Result | Beside | Target | Met |',
  '|---|---|---|---|---|',
  ...rows.map(
    (row) =>
      `| ${row.measure} | ${row.result} | ${row.beside} | ${row.target} | ${row.met ? 'yes' : '**no**'} |`,
  ),
].join('\n');
console.log(table);
if (named.length === 0)
  writeFileSync(PAGE, `${readFileSync(PAGE, 'utf8').split(START)[0]}${START}\n\n${table}\n`);
