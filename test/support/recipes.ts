// Reads the recipes of docs/operate/recipes.md, and makes their edits of the config.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Block {
  /** `sh` is typed, `diff` edits the config, and `text` is what the commands before it print. */
  language: string;
  code: string;
}

const page = readFileSync(join(import.meta.dirname, '../../docs/operate/recipes.md'), 'utf8');

export function blocksIn(text: string): Block[] {
  return [...text.matchAll(/^( *)```(\w+)\n(.*?)\n\1```/gms)].map(([, indent, language, code]) => ({
    language,
    code: code.replace(new RegExp(`^${indent}`, 'gm'), ''),
  }));
}

/** The blocks of each numbered step, by the recipe's heading. */
export const RECIPES: ReadonlyMap<string, Block[][]> = new Map(
  page
    .split(/^(?=##+ )/m)
    .filter((section) => section.startsWith('### '))
    .map((section) => [
      /^### (.*)/.exec(section)[1],
      section
        .split(/^\d+\. /m)
        .slice(1)
        .map(blocksIn),
    ]),
);

export const ALL_BLOCKS = blocksIn(page);

/** The diff's old lines must be in the text in order, though others may lie between. `...` is the rest of a mapping. */
export function applyDiff(text: string, diff: string): string {
  const lines = text.split('\n');
  let at = 0;
  for (const entry of diff.split('\n')) {
    const [sign, line] = [entry[0], entry.slice(1)];
    if (sign === '+') lines.splice(at++, 0, line);
    else if (line.trim() === '...') while (lines[at]?.startsWith(line.slice(0, -3))) lines.splice(at, 1);
    else {
      at = lines.indexOf(line, at);
      if (at < 0) throw new Error(`The config has no line "${line}" at this point:\n${text}`);
      if (sign === '-') lines.splice(at, 1);
      else at++;
    }
  }
  return lines.join('\n');
}

/** Matches output that has these lines in order, however it is spaced or wrapped. */
export function patternOf(shown: string): RegExp {
  const parts = shown.split(/\n|\.\.\./).map((part) => part.trim().replace(/[^\w\s]/g, '\\$&'));
  return new RegExp(parts.filter(Boolean).join('.*').replace(/ +/g, '\\s+'), 's');
}
