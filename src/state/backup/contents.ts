import { readdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Config } from '../../config/config.ts';
import { MADE_TOKENS } from '../../config/files/api-tokens.ts';
import { GRPC_FILES } from '../../config/files/external-grpc.ts';
import { sshKeyOf, tlsFilesOf } from '../../libvirt/connection/uri.ts';

/** Beside the database and the snapshots. The rest of the state directory is fetched again, or is the user's. */
const KEPT_STATE = [
  MADE_TOKENS.full,
  MADE_TOKENS.read,
  'api.crt',
  'api.key',
  ...Object.values(GRPC_FILES).flatMap(({ cert, key }) => [cert, key]),
  'helm/registry.json',
];

/** Relative to the state directory. Most installations have only some of them. */
export async function stateFiles(stateDir: string, withSnapshots: boolean): Promise<string[]> {
  const matching = async (folder: string, pattern: RegExp): Promise<string[]> => {
    const names = await readdir(join(stateDir, folder)).catch((error: NodeJS.ErrnoException) => {
      if (error.code === 'ENOENT') return [];
      throw error;
    });
    return names.flatMap((name) => (pattern.test(name) ? `${folder}/${name}` : [])).sort();
  };
  // A snapshot gets such a name only once it is whole, and never changes.
  const snapshots = withSnapshots ? await matching('snapshots', /\.tar(\.age)?$/) : [];
  return [...KEPT_STATE, ...(await matching(MADE_TOKENS.folder, /\.token$/)), ...snapshots];
}

/** The config file, what was read with it, and the keys for its hosts. Images are none of these. */
export function configFiles({ filesRead = [], hosts }: Pick<Config, 'filesRead' | 'hosts'>): string[] {
  const keys = [...hosts.values()].flatMap(({ uri }) => [sshKeyOf(uri) ?? [], tlsFilesOf(uri)].flat());
  return [...new Set([...filesRead, ...keys].map((path) => resolve(path)))];
}
