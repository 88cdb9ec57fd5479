import { statSync } from 'node:fs';
import { isMapping } from '../common/mappings.ts';
import type { ConfigFile } from './schema/config-file.ts';
import { type KeyPath, keysAt } from './schema/key-paths.ts';

const SECRET_KEY = /^(kubeconfig|(key|secret|password|token|readToken|url|credentials|passphrase)File)$/;
/** A signing key's public half. */
const PUBLIC = 'site.packages.keyFile';
const NAMED_TOKEN = /^api\.tokens\.[^.]+\.file$/;
/** These name a secret's file among other things, which are checked together with it. */
const WITH_SECRET = /^(tls|key|uri)$/;

/** The files that hold a secret, as the config names them. It goes by the schema, so a new section needs no line here. */
export function secretFilesOf(file: ConfigFile): string[] {
  const under = (value: unknown, at: KeyPath): string[] =>
    Object.entries(isMapping(value) ? value : {}).flatMap(([key, item]) => {
      const path = [...at, key];
      if (typeof item !== 'string') return under(item, path);
      // A chart's values and the like may have keys of the same name.
      return namesSecret(path) && keysAt(at).includes(key) ? item : [];
    });
  return under(file, []);
}

/** Whether reading what this key names means reading a secret. */
export function leadsToSecret(path: KeyPath): boolean {
  return namesSecret(path) || WITH_SECRET.test(String(path.at(-1)));
}

function namesSecret(path: KeyPath): boolean {
  const key = path.join('.');
  return (SECRET_KEY.test(String(path.at(-1))) && key !== PUBLIC) || NAMED_TOKEN.test(key);
}

/** A warning for each of these files that every user may read. */
export function exposedSecretWarnings(paths: readonly string[]): string[] {
  return paths
    .filter((path) => (statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o004)
    .map((path) => `every user may read the secret ${path}; chmod 600 it`);
}
