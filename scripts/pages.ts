import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { commandReference } from './cli-table.ts';
import { START } from './key-table.ts';
import { routeTable } from './route-table.ts';

/** The pages that end in a generated reference, as they should be, by path. */
export async function referencePages(): Promise<Map<string, string>> {
  const endings = { 'cli.md': commandReference(), 'api.md': await routeTable() };
  return new Map(
    Object.entries(endings).map(([name, ending]) => {
      const path = join(import.meta.dirname, '../docs/reference', name);
      const [prose] = readFileSync(path, 'utf8').split(START);
      return [path, `${prose}${START}\n\n${ending}\n`];
    }),
  );
}
