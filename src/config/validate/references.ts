import { isMapping } from '../../common/mappings.ts';
import { spellingHint } from '../../common/spelling.ts';
import type { ConfigDocument } from '../document.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import type { KeyPath } from '../schema/key-paths.ts';

export function namesIn(
  document: ConfigDocument,
  draft: Partial<ConfigFile>,
  section: 'hosts' | 'networks' | 'images',
): string[] {
  const entries = document.data[section] ?? draft[section];
  return isMapping(entries) ? Object.keys(entries) : [];
}

export function checkReference(
  document: ConfigDocument,
  path: KeyPath,
  name: string,
  section: string,
  names: string[],
): void {
  if (names.includes(name)) return;
  const hint = spellingHint(name, names);
  document.addError(path, `${JSON.stringify(name)} is not one of ${section}${hint}`);
}
