import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { blocksIn, RECIPES } from './recipes.ts';

/** The commands of a recipe, or of a section of docs/operate/backup.md, without `sudo`. */
export function documentedSteps(heading: string): string[][] {
  const page = readFileSync(join(import.meta.dirname, '../../docs/operate/backup.md'), 'utf8');
  const section = page.split(/^#{2,} /m).find((each) => each.startsWith(`${heading}\n`)) ?? '';
  return (RECIPES.get(heading)?.flat() ?? blocksIn(section))
    .filter(({ language }) => language === 'sh')
    .map(({ code }) => code.split('\n').map((line) => line.replace(/^sudo /, '')));
}
