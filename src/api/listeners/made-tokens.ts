import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../../common/fault.ts';
import type { Config } from '../../config/config.ts';
import {
  type ApiTokens,
  MADE_TOKENS,
  madeTokenPath,
  readNamedToken,
  readToken,
} from '../../config/files/api-tokens.ts';
import type { NewEvent } from '../../model/formats/records.ts';
import { writeAtomically } from '../../state/secret-files.ts';
import type { AuthSettings, NamedToken } from '../middleware/auth.ts';

type Report = (event: NewEvent) => void;

const ABOUT = { kind: 'system', name: 'api' } as const;

/** Who may call. A token whose file the config does not name is made in `stateDir`, and kept until it leaves the config. */
export function ensureTokens(
  stateDir: string,
  api: Config['api'],
  given: ApiTokens,
  report: Report,
): AuthSettings {
  const token = given.token ?? ensureToken(join(stateDir, MADE_TOKENS.full));
  const reader = given.readToken ?? ensureToken(join(stateDir, MADE_TOKENS.read));
  const named = Object.entries(api.tokens ?? {}).flatMap(([name, { scale }]): NamedToken[] => {
    const secret = given.named?.get(name) ?? ensureNamedToken(stateDir, name, report);
    return secret ? [{ name, secret, scale }] : [];
  });
  const wanted = Object.keys(api.tokens ?? {}).filter((name) => !given.named?.has(name));
  deleteRevoked(stateDir, wanted, [token, reader, ...named.map(({ secret }) => secret)], report);
  return { token, readToken: reader, named, allowFrom: api.allowFrom };
}

function ensureToken(path: string): string {
  if (!existsSync(path)) makeToken(path);
  return readToken(path);
}

function makeToken(path: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeAtomically(path, `${randomBytes(32).toString('hex')}\n`, 0o600);
}

/** Never throws, so that a full disk does not keep the same reload from revoking another token. */
function ensureNamedToken(stateDir: string, name: string, report: Report): string | undefined {
  const path = madeTokenPath(stateDir, name);
  try {
    if (!existsSync(path)) {
      makeToken(path);
      report({
        ...ABOUT,
        type: 'Normal',
        reason: 'TokenMade',
        message: `made the token ${name}, in ${path}`,
      });
    }
    return readNamedToken(path);
  } catch (error) {
    const message = `the token ${name} is refused until this is mended and the config reloaded: ${messageOf(error)}`;
    report({ ...ABOUT, type: 'Warning', reason: 'TokenUnusable', message });
    return undefined;
  }
}

/** Or a name that is used again would bring a revoked secret back. The config may name one of these files, too. */
function deleteRevoked(stateDir: string, wanted: string[], inForce: string[], report: Report): void {
  const folder = join(stateDir, MADE_TOKENS.folder);
  try {
    for (const file of existsSync(folder) ? readdirSync(folder) : []) {
      const [, name] = /^(.+)\.token$/.exec(file) ?? [];
      if (name === undefined || wanted.includes(name)) continue;
      const path = join(folder, file);
      if (inForce.includes(readFileSync(path, 'utf8').trim())) continue;
      rmSync(path);
      const message = `deleted ${path}, which the config no longer uses`;
      report({ ...ABOUT, type: 'Normal', reason: 'TokenDeleted', message });
    }
  } catch (error) {
    const message = `a revoked token's file cannot be deleted: ${messageOf(error)}`;
    report({ ...ABOUT, type: 'Warning', reason: 'TokenNotDeleted', message });
  }
}
