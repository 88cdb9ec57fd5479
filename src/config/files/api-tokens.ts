import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Fault, messageOf } from '../../common/fault.ts';
import { isMapping } from '../../common/mappings.ts';
import { spellingHint } from '../../common/spelling.ts';
import { readText } from '../../common/text.ts';
import type { Config } from '../config.ts';
import { MAX_KEY_FILE_BYTES } from '../defaults.ts';
import type { ConfigDocument } from '../document.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import type { KeyPath } from '../schema/key-paths.ts';

/** The tokens whose files the config names. The daemon makes the rest. */
export interface ApiTokens {
  token?: string;
  readToken?: string;
  named?: ReadonlyMap<string, string>;
}

/** In the state directory. Every `.token` in the folder is drover's. */
export const MADE_TOKENS = { full: 'api.token', read: 'api-read.token', folder: 'api-tokens' };

const MIN_LENGTH = 20;
const MIN_DISTINCT_CHARACTERS = 6;
const HOW_TO_MAKE = '`openssl rand -hex 32`';

export function madeTokenPath(stateDir: string, name: string): string {
  return join(stateDir, MADE_TOKENS.folder, `${name}.token`);
}

export function readToken(path: string): string {
  const token = readText(path, MAX_KEY_FILE_BYTES).trim();
  if (token.length >= MIN_LENGTH && /^[!-~]{1,1024}$/.test(token)) return token;
  throw new Error(
    `${path} must hold one token of ${MIN_LENGTH} or more ASCII characters with no space, as from ${HOW_TO_MAKE}`,
  );
}

export function readNamedToken(path: string): string {
  const token = readToken(path);
  if (new Set(token).size >= MIN_DISTINCT_CHARACTERS) return token;
  throw new Error(`the token in ${path} is too easy to guess; make one with ${HOW_TO_MAKE}`);
}

export function readApiTokens(document: ConfigDocument, api: ConfigFile['api']): ApiTokens {
  checkNamedTokens(document, api);
  if (!api.listen) return {};
  const owners = new Map<string, KeyPath>();
  const tokenIn = (at: KeyPath, file: string | undefined, read = readToken): string | undefined => {
    const token = file && document.tryRead(['api', ...at], () => read(document.resolvePath(file)));
    const owner = token && owners.get(token);
    if (owner) document.addError(['api', ...at], `holds the same token as ${owner.join('.')}`);
    else if (token) owners.set(token, at);
    return token;
  };
  const token = tokenIn(['tokenFile'], api.tokenFile);
  const reader = tokenIn(['readTokenFile'], api.readTokenFile);
  const named = new Map<string, string>();
  for (const [name, { file }] of Object.entries(api.tokens ?? {})) {
    const secret = tokenIn(['tokens', name, 'file'], file, readWithAdvice);
    if (secret) named.set(name, secret);
  }
  return { token, readToken: reader, named };
}

function readWithAdvice(path: string): string {
  try {
    return readNamedToken(path);
  } catch (error) {
    if (!messageOf(error).includes(': no such file')) throw error;
    throw new Error(
      `${messageOf(error)}; write a token there, as from ${HOW_TO_MAKE}, or leave out \`file\` and drover makes one`,
    );
  }
}

function checkNamedTokens(document: ConfigDocument, { tokens = {} }: ConfigFile['api']): void {
  if (Object.keys(tokens).length > 0 && !document.has(['api', 'listen'])) {
    document.addError(
      ['api', 'tokens'],
      'needs api.listen, such as 0.0.0.0:7480, since the socket takes no token',
    );
  }
  const pools = isMapping(document.data.pools) ? Object.keys(document.data.pools) : [];
  for (const [name, { scale }] of Object.entries(tokens)) {
    for (const pool of scale.filter((each) => !pools.includes(each))) {
      document.addError(
        ['api', 'tokens', name, 'scale'],
        `${JSON.stringify(pool)} is not one of pools${spellingHint(pool, pools)}`,
      );
    }
  }
}

/**
 * Refuses a named token that is a copy of one which the daemon has made, or the other way round: it would have the
 * other's rights. Only the daemon may read those, so this is apart from the config's other checks.
 */
export function checkMadeTokens({ api, stateDir }: Config, given: ApiTokens = {}): void {
  const names = Object.keys(api.tokens ?? {});
  if (names.length === 0) return;
  const owners = new Map<string, string>();
  const claim = (owner: string, named: string | undefined, path: string, read = readToken): void => {
    try {
      const token = named ?? (existsSync(path) ? read(path) : undefined);
      if (token === undefined) return;
      if (owners.has(token))
        throw new Error(`holds the same token as ${owners.get(token)}; give each its own`);
      owners.set(token, named ? owner : path);
    } catch (error) {
      throw new Fault('InvalidConfig', `${owner}: ${messageOf(error)}`);
    }
  };
  claim('api.tokenFile', given.token, join(stateDir, MADE_TOKENS.full));
  claim('api.readTokenFile', given.readToken, join(stateDir, MADE_TOKENS.read));
  for (const name of names)
    claim(`api.tokens.${name}`, given.named?.get(name), madeTokenPath(stateDir, name), readNamedToken);
}
