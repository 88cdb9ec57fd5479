import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../common/mappings.ts';
import { shownValue } from './change-values.ts';
import type { Config } from './config.ts';
import { followsRename } from './renames.ts';
import type { ChangeEffect } from './schema/key.ts';
import { changeAt, type KeyPath, keysAt, valueAt } from './schema/key-paths.ts';

/** Past this, a mapping such as `labels` is listed as one change. */
const MAX_LISTED_ENTRIES = 100;

export interface ConfigChange {
  key: string;
  change: ChangeEffect;
  /** The key is as it was, and the file that it names is not. */
  contents?: true;
  from?: string;
  to?: string;
}

/** Each key whose value or file differs, with what changing it does. */
export function changesBetween(old: Config, next: Config, detail?: 'withValues'): ConfigChange[] {
  const under = (path: KeyPath): KeyPath[] => {
    const [a, b] = [valueAt(old.file, path), valueAt(next.file, path)];
    if (isDeepStrictEqual(a, b)) return [];
    if (!isMapping(a) || !isMapping(b) || ['subnet', 'server', 'listen'].includes(String(path.at(-1))))
      return [path];
    const inner = Object.keys({ ...a, ...b }).flatMap((key) => under([...path, key]));
    const [first] = inner;
    // Only where all its entries are plain values, and so have the same effect.
    const isLong = first && inner.length > MAX_LISTED_ENTRIES;
    return isLong && [path, first.slice(0, path.length + 1)].every((at) => keysAt(at).length === 0)
      ? [path]
      : inner;
  };
  const settings = under([]).map(
    (path): ConfigChange => ({
      key: path.join('.'),
      change: effectOf(old, next, path),
      ...(detail && { from: shownValue(old, path), to: shownValue(next, path) }),
    }),
  );
  const edited = new Set(settings.map(({ key }) => key));
  const isEdited = (path: KeyPath): boolean =>
    under(path).length > 0 || path.some((_, at) => edited.has(path.slice(0, at).join('.')));
  const files = [...next.fileContents].flatMap(([key, { path, digest }]): ConfigChange[] => {
    const before = old.fileContents.get(key);
    return before && before.digest !== digest && !isEdited(path)
      ? [{ key, change: changeAt(path), contents: true }]
      : [];
  });
  return [...settings, ...files];
}

function effectOf(old: Config, next: Config, path: KeyPath): ChangeEffect {
  const effect = changeAt(path);
  const rollsNothing =
    effect === 'rolls' && (keepsItsHosts(old, next, path) || followsRename(old, next, path));
  return rollsNothing ? 'inPlace' : effect;
}

/** A list of hosts or machines makes no worker out of date by growing, or by following the removal or renaming of one. */
function keepsItsHosts(old: Config, next: Config, path: KeyPath): boolean {
  if (!/^(pools\.[^.]+|controlPlane)\.(hosts|machines)$/.test(path.join('.'))) return false;
  const [before, after] = [valueAt(old.file, path), valueAt(next.file, path)];
  if (!Array.isArray(before) || !Array.isArray(after)) return false;
  return before.every((name) => after.includes(name) || !(next.hosts.has(name) || next.machines.has(name)));
}
