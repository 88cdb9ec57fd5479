import manifest from '../package.json' with { type: 'json' };
import type { Environment } from '../src/cli/program.ts';

/** This process, as the CLI sees it. */
export function environmentWith<Load>(load: Load): Environment<Load> {
  return {
    version: manifest.version,
    env: process.env,
    // Node opens it at the first use, and few commands read it.
    get stdin() {
      return process.stdin;
    },
    stdout: process.stdout,
    stderr: process.stderr,
    load,
  };
}

/** Exits outright, so that no stray handle keeps a stopped daemon alive, but lets pipes drain first. */
export async function exitWith(code: number): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) await new Promise((done) => stream.write('', done));
  process.exit(code);
}
