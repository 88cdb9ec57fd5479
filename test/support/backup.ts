import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The commands of each block under a heading of docs/operate/backup.md, without `sudo`. */
export function documentedSteps(heading: string): string[][] {
  const page = readFileSync(join(import.meta.dirname, '../../docs/operate/backup.md'), 'utf8');
  const section = page.split(/^#{2,} /m).find((each) => each.startsWith(`${heading}\n`)) ?? '';
  return [...section.matchAll(/```sh\n(.*?)\n```/gs)].map(([, block]) =>
    block.split('\n').map((line) => line.replace(/^sudo /, '')),
  );
}
