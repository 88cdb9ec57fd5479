import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { sandboxCommand } from '../../lab/sandbox/sandbox.ts';
import type { TestFile } from './parts.ts';

export interface Counts {
  passed: number;
  failed: number;
}

const running = new Set<ChildProcess>();

/** A file's sandbox ends with it. */
export function killRunningFiles(): void {
  for (const child of running) child.kill('SIGKILL');
}

/** Prints a line for the file, or its whole report if it failed. The report is also kept under `.tap/`. */
export async function runFile({ path, timeout, view }: TestFile, bundle: string): Promise<Counts> {
  const reportPath = join('.tap', path.replace(/\.test\.ts$/, view ? `.${view}.tap` : '.tap'));
  const name = view ? `${path} in ${view}` : path;
  mkdirSync(dirname(reportPath), { recursive: true });
  const output = openSync(reportPath, 'w');
  const began = performance.now();
  const env = { ...process.env, TAP_TIMEOUT: `${timeout}`, ...(view && { DROVER_LAB_VIEW: view }) };
  const child = spawn(...commandFor(path, bundle, env), {
    // A sandbox ends when this pipe closes.
    stdio: ['pipe', output, output],
    env,
    // tap ends a file at its timeout, unless the file is stuck in a loop or keeps Node alive.
    timeout: (timeout + 30) * 1000,
    killSignal: 'SIGKILL',
  });
  closeSync(output);
  running.add(child);
  const [status, signal] = await once(child, 'exit');
  child.stdin?.destroy();
  running.delete(child);
  const seconds = Math.round((performance.now() - began) / 1000);

  const report = readFileSync(reportPath, 'utf8');
  const counts = countsOf(report, status === 0);
  if (counts.failed === 0) console.log(`ok ${name}: ${counts.passed} passed in ${seconds} s`);
  else console.log(`${report}\nnot ok ${name}: it ended with ${status ?? signal} after ${seconds} s`);
  return counts;
}

/** A file that asks for a sandbox starts in one, so that it does not have to run itself again. */
function commandFor(path: string, bundle: string, env: NodeJS.ProcessEnv): [string, string[]] {
  const args = ['--enable-source-maps', bundle];
  const entry = /^import '[./]+lab\/sandbox\/enter(-as-root)?\.ts';$/m.exec(readFileSync(path, 'utf8'));
  return entry ? sandboxCommand(entry[1] ? 'system' : 'session', args, env) : [process.execPath, args];
}

/** A file that crashed, stopped short, skipped a test or asserted nothing counts as one failure at least. */
function countsOf(report: string, exitedWell: boolean): Counts {
  const summary = /^# \{ total: (\d+), pass: (\d+)/m.exec(report);
  const [total, passed] = [Number(summary?.[1] ?? 0), Number(summary?.[2] ?? 0)];
  return { passed, failed: Math.max(total - passed, exitedWell && passed > 0 ? 0 : 1) };
}
