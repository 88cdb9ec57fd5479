import { isDeepStrictEqual } from 'node:util';
import { type Config, type PoolConfig, templatesOf } from './config.ts';
import { changeAt, type KeyPath, settingsUnder, valueAt } from './schema/key-paths.ts';

type Section = 'networks' | 'images';

const CHOICE = /^(?:pools\.([^.]+)|controlPlane)\.(networks|image)$/;

/** Whether this setting differs only because networks or images have new names, or have swapped them. */
export function followsRename(old: Config, next: Config, path: KeyPath): boolean {
  const [, pool, choice] = CHOICE.exec(path.join('.')) ?? [];
  const section = choice ? (choice === 'image' ? 'images' : 'networks') : path[0];
  if (section !== 'networks' && section !== 'images') return false;
  const concerned = templatesOf(next).flatMap((template) => {
    const earlier = templatesOf(old).find(({ name }) => name === template.name);
    const [before, after] = [earlier ? namesIn(earlier, section) : [], namesIn(template, section)];
    const isChooser = pool === undefined ? template.members : template.name === pool;
    const isConcerned = choice ? isChooser : [...before, ...after].includes(String(path[1]));
    return earlier && isConcerned ? { before, after } : [];
  });
  return (
    concerned.length > 0 &&
    concerned.every(
      ({ before, after }) =>
        before.length === after.length &&
        before.every((name, index) => isSameEntry(old, next, section, name, after[index] ?? '')),
    )
  );
}

function namesIn({ networks, image }: PoolConfig, section: Section): string[] {
  return (section === 'networks' ? networks : [image]).map(({ name }) => name);
}

function isSameEntry(old: Config, next: Config, section: Section, from: string, to: string): boolean {
  // While the old name is still there, a network that differs only in its ranges is another network.
  const isGone = !next[section].has(from);
  const settingsOf = ({ file }: Config, name: string): unknown[] =>
    settingsUnder(file, [section, name])
      .filter((path) => changeAt(path) === 'rolls' || (section === 'networks' && !isGone))
      .map((path) => [path.slice(2), valueAt(file, path)]);
  return isDeepStrictEqual(settingsOf(old, from), settingsOf(next, to));
}
