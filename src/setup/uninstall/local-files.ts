import {
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmdirSync,
  rmSync,
  statSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Kubeconfig } from '../../cluster/client/kubeconfig.ts';
import { messageOf } from '../../common/fault.ts';
import type { Config } from '../../config/config.ts';
import { DEFAULT_CONFIG } from '../../config/defaults.ts';
import { MADE_TOKENS } from '../../config/files/api-tokens.ts';
import { stateFiles as keptState } from '../../state/backup/contents.ts';
import { SIGNATURE } from '../init/config-text.ts';
import { keyStatement } from '../init/dns.ts';
import { pathsFor } from '../init/init.ts';
import { getent, isServiceInstalled, removeService, SERVICE } from '../install/systemd-service.ts';
import type { localSnapshots } from '../local-snapshots.ts';
import { accountKubeconfig, accountName } from '../service-account/account.ts';

/** Beside the files that a backup keeps. Whatever else is in the state directory is the user's. */
const STATE = ['drover.db', 'drover.db-wal', 'drover.db-shm', 'lock'];
/** Bundles, machines' disk images, and Helm with its cache. */
const WORK_FOLDERS = ['bundles', 'disks', 'helm'];

/** What an installation has on this machine. */
export interface LocalInstall {
  service: boolean;
  user: boolean;
  stateDir: string;
  stateFiles: string[];
  socket: string;
  /** The config comes first. */
  initFiles: string[];
  /** For the user to read. */
  lines: string[];
}

/** A machine has one unit, which may be another installation's. */
export function runsAsService(configPath: string): boolean {
  if (!isServiceInstalled()) return false;
  const [, quoted] = /^ExecStart=.* --config "(.*)"$/m.exec(textOf(SERVICE.dropInPath)) ?? [];
  const served = quoted?.replace(/\\(.)|%(%)/g, '$1$2') ?? DEFAULT_CONFIG;
  const real = (path: string): string => (existsSync(path) ? realpathSync(path) : path);
  return real(served) === real(configPath);
}

function textOf(path: string): string {
  return existsSync(path) ? readFileSync(path, 'utf8') : '';
}

export async function findLocalInstall(
  configPath: string,
  config: Config,
  own: Kubeconfig | undefined,
): Promise<LocalInstall> {
  const { stateDir, api } = config;
  const service = runsAsService(configPath);
  const user = await ownsUser(service, stateDir);
  const named = [
    api.tokenFile,
    api.readTokenFile,
    ...Object.values(api.tokens ?? {}).map(({ file }) => file),
    api.tls?.certFile,
    api.tls?.keyFile,
    ...Object.values(config.autoscaler.externalGrpc?.tls ?? {}),
  ].map((file) => file && resolve(dirname(configPath), file));
  const stateFiles = [...(await keptState(stateDir, false)), ...STATE]
    .map((name) => join(stateDir, name))
    .filter((path) => !named.includes(path));
  const initFiles = writtenByInit(configPath, config, own);
  const lines = [
    ...(service ? [`the service ${SERVICE.unit}`] : []),
    `the state in ${stateDir}`,
    ...(user ? [`the user ${SERVICE.user}`] : []),
    ...initFiles.map((path) => `${path}, which init wrote`),
  ];
  return { service, user, stateDir, stateFiles, socket: api.socket, initFiles, lines };
}

/** Whether the system user is this installation's. Once the unit is gone, the state directory's owner tells. */
async function ownsUser(service: boolean, stateDir: string): Promise<boolean> {
  const [, , uid, , , home] = (await getent('passwd', SERVICE.user)) ?? [];
  if (home !== SERVICE.stateDir) return false;
  if (isServiceInstalled()) return service;
  return stateDir === home || statSync(stateDir, { throwIfNoEntry: false })?.uid === Number(uid);
}

/** Recognised by content, since a user's own file may have the same name. */
function writtenByInit(configPath: string, { name, cluster }: Config, own: Kubeconfig | undefined): string[] {
  const kubeconfig = resolve(dirname(configPath), cluster.kubeconfig ?? '');
  const { key } = pathsFor(configPath);
  const [, secret = ''] = /secret "(.*)"/.exec(textOf(key)) ?? [];
  return [
    textOf(configPath).includes(SIGNATURE) && configPath,
    own !== undefined &&
      textOf(kubeconfig) === accountKubeconfig(own, name, own.user.token ?? '') &&
      kubeconfig,
    textOf(key).trim() === keyStatement({ name: accountName(name), secret }) && key,
  ].filter((path) => path !== false);
}

/** Returns what is left, each with the reason. */
export async function removeLocal(
  local: LocalInstall,
  snapshots: ReturnType<typeof localSnapshots>,
  report: (line: string) => void,
): Promise<string[]> {
  const { stateDir, socket, initFiles } = local;
  if (local.user)
    for (const each of await removeService({ purge: true, keepHome: true })) report(`removed ${each}`);
  if (lstatSync(socket, { throwIfNoEntry: false })?.isSocket()) rmSync(socket);
  for (const path of [...snapshots.files.map(({ path }) => path), ...local.stateFiles])
    rmSync(path, { force: true });
  for (const name of WORK_FOLDERS) rmSync(join(stateDir, name), { recursive: true, force: true });
  report(`removed the state in ${stateDir}`);
  const left: string[] = [];
  for (const path of initFiles) {
    try {
      rmSync(path);
      report(`removed ${path}`);
    } catch (error) {
      left.push(`${path}; delete it (${messageOf(error)})`);
    }
  }
  const folders = [
    snapshots.folder,
    join(stateDir, MADE_TOKENS.folder),
    stateDir,
    ...(local.user ? [SERVICE.stateDir] : []),
    ...initFiles.map(dirname).filter((folder) => folder === dirname(DEFAULT_CONFIG)),
  ];
  for (const folder of new Set(folders)) {
    try {
      if (!existsSync(folder)) continue;
      const others = readdirSync(folder);
      if (others.length === 0) rmdirSync(folder);
      else report(`${folder} stays, with what is not drover's: ${others.join(', ')}`);
    } catch (error) {
      report(`the folder ${folder} stays: ${messageOf(error)}`);
    }
  }
  return left;
}
