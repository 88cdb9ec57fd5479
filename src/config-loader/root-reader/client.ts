import { constants } from 'node:fs';
import { connect } from 'node:net';
import { resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { deserialize } from 'node:v8';
import { Fault, messageOf } from '../../common/fault.ts';
import { isAccessible } from '../../common/file-access.ts';
import { type FileSource, readFromDisk, withFileSource } from '../../common/file-source.ts';
import { READER_VARIABLE } from '../../common/systemd-credentials.ts';
import { checkMadeTokens } from '../../config/files/api-tokens.ts';
import { type LoadedConfig, loadConfig } from '../load.ts';
import type { NamedFiles } from './collect.ts';

export interface DaemonConfig extends LoadedConfig {
  /** By path, the files that came from the root reader. */
  copies: Map<string, Buffer>;
}

/** `loadConfig` for the daemon. As a service, it gets the files that it may not read from the root reader. */
export async function loadDaemonConfig(configPath: string): Promise<DaemonConfig> {
  const socket = process.env[READER_VARIABLE];
  const offered = socket ? await askReader(socket) : undefined;
  const copies = new Map<string, Buffer>();
  const source: FileSource = (named, limit) => {
    const path = resolve(named);
    const offer = offered?.get(path);
    // In place if it can be, since something may renew it between reloads.
    if (offer === undefined || isAccessible(path, constants.R_OK)) return readFromDisk(path, limit);
    if (typeof offer === 'string') throw new Error(offer);
    copies.set(path, offer);
    return offer;
  };
  const loaded = withFileSource(source, () => loadConfig(configPath));
  checkMadeTokens(loaded.config, loaded.credentials.api);
  loaded.config.filesRead?.push(...copies.keys());
  return { ...loaded, copies };
}

async function askReader(path: string): Promise<NamedFiles> {
  try {
    const answer = await buffer(connect({ path }));
    if (answer.length === 0) throw new Error('it ended with no answer');
    return deserialize(answer);
  } catch (error) {
    throw new Fault(
      'ReaderFailed',
      `cannot get the config's files from ${path} (${messageOf(error)}); see \`journalctl -u 'drover-files*'\`, or run \`sudo drover install\``,
    );
  }
}
