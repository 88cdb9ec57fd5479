import { spawnSync } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { Fault, messageOf } from '../../common/fault.ts';
import { TRUST_RULE, traceFileReads } from '../../common/systemd-credentials.ts';
import { needsFetchedHelm, requireExecutableState } from '../../components/helm/program.ts';
import { type Config, isUrl } from '../../config/config.ts';
import { exposedSecretWarnings, secretFilesOf } from '../../config/secret-files.ts';
import { loadConfig } from '../../config-loader/load.ts';
import { collectNamedFiles } from '../../config-loader/root-reader/collect.ts';
import { untrustedPartOf } from '../../config-loader/root-reader/trust.ts';
import { isLocalUri, sshKeyOf, tlsFilesOf } from '../../libvirt/connection/uri.ts';
import type { UnitSettings } from './drop-in.ts';
import { capabilitiesFor, findLibvirtGroup } from './sandbox-needs.ts';
import { getent, PACKAGE, runSystemTool, SERVICE } from './systemd-service.ts';

/** What the systemd service needs in order to run this config on this machine. */
export interface ServiceRequirements {
  config: Config;
  unit: UnitSettings;
  /** libvirt's group. Undefined if every host is remote and there is no such group. */
  group: string | undefined;
  /** Those of `unit.writable` that are the service's own, and so may be made for it. */
  ownFolders: string[];
  warnings: string[];
}

const NOBODY = '65534';
const HOMES = ['/home', '/root', '/run/user'];
const PRIVATE_TMP = ['/tmp', '/var/tmp'];

/** Changes nothing. Throws one Fault that lists all that would stop the service. */
export async function findRequirements(configPath: string, packageDir: string): Promise<ServiceRequirements> {
  const [{ config }, read] = traceFileReads(() => loadConfig(configPath));
  const { name: group, id } = (await libvirtGroup(config)) ?? {};
  const canAccess = await serviceAccessTester(id);
  const folder = dirname(configPath);
  const node = realpathSync(process.execPath);
  const program = join(packageDir, 'dist', 'drover.js');

  const uris = [...config.hosts.values()].map(({ uri }) => uri);
  const sshKeys = [...new Set(uris.flatMap((uri) => sshKeyOf(uri) ?? []))];
  const secrets = [...secretFilesOf(config.file).map((named) => resolve(folder, named)), ...sshKeys];
  const files = read.filter((path) => path !== configPath);
  const user = await getent('passwd', SERVICE.user);
  const uid = user && Number(user[2]);
  const untrustedPart = (path: string): string | undefined => untrustedPartOf(path, uid);
  const reader: [string, string] = [node, join(packageDir, 'dist', 'root-reader.js')];
  const obstacle = [...reader, configPath].map(untrustedPart).find(Boolean);
  const served = obstacle ? new Map() : collectNamedFiles(configPath, uid);
  const hidden = files.filter((path) => !canAccess('-r', path) || isUnder(PRIVATE_TMP, path));
  const credentials = hidden.filter((path) => !served.has(path));
  const inHomes = files.filter(
    (path) => !hidden.includes(path) && !(served.has(path) && secrets.includes(path)),
  );
  const images = [...config.images.values()]
    .map(({ source }) => source)
    .concat(config.site.bundle.mirror ?? [])
    .filter((source) => !isUrl(source));
  const { ownFolders, runtime, writable } = foldersOf(config);

  const reinstall = 'install Node and drover outside home folders, as under /usr/local, with umask 022';
  const open = 'let all read it and enter its folders, or move it';
  const inPlace: [path: string, test: '-r' | '-x', remedy: string][] = [
    [node, '-x', reinstall],
    [program, '-r', reinstall],
    [configPath, '-r', `it holds no secret, so ${open}`],
    ...uris
      .flatMap(tlsFilesOf)
      .map((path): [string, '-r', string] => [path, '-r', `let the group ${group ?? SERVICE.user} read it`]),
    ...[...images, ...(config.netboot ? [config.netboot.kernel, config.netboot.initrd] : [])].map(
      (path): [string, '-r', string] => [path, '-r', open],
    ),
  ];
  const reached = [...inPlace.map(([path]) => path), ...writable];
  const problems = [
    ...inPlace
      .filter(([path, test]) => !canAccess(test, path))
      .map(([path, , remedy]) => `the user ${SERVICE.user} cannot read ${path}; ${remedy}`),
    ...sshKeys.filter((path) => !existsSync(path)).map((path) => `the keyfile ${path} does not exist`),
    ...reached
      .filter((path) => isUnder(PRIVATE_TMP, path))
      .map((path) => `the service has a /tmp and /var/tmp of its own, and would not see ${path}; move it`),
    ...ownFolders
      .filter((path) => isUnder(['/run'], path) && !existsSync(path))
      .map(
        (path) =>
          `${path} would be gone after a reboot; in /run, keep only the socket, in ${SERVICE.runtimeDir}`,
      ),
    ...[...config.hosts.values()]
      .filter(({ uri }) => isLocalUri(uri) && URL.parse(uri)?.pathname === '/session')
      .map(
        ({ name, uri }) =>
          `hosts.${name}.uri: ${uri} is one user's own libvirt; a service needs qemu:///system`,
      ),
  ];
  if (problems.length > 0)
    throw new Fault('CannotInstall', ['nothing was installed:', ...problems].join('\n  '));

  const unit: UnitSettings = {
    // The Debian package's scripts recognise their own service by this path.
    command: packageDir === PACKAGE.dir ? [PACKAGE.program] : [node, program],
    reader: reader.some(untrustedPart) ? undefined : reader,
    configPath,
    socket: config.api.socket,
    credentials,
    runtime,
    writable,
    usesHome: [...reached, ...inHomes].some((path) => isUnder(HOMES, path)),
    capabilities: [...new Set([...capabilitiesFor(config).values()].flat())],
  };
  const warnings = [
    ...config.warnings,
    ...(await helmWarnings(config)),
    ...credentials.map((path) => {
      const part = obstacle ?? untrustedPart(path) ?? 'the file that names it';
      return `a change to ${path} will need a restart, because of ${part}: for a reload to do, ${TRUST_RULE}`;
    }),
    ...exposedSecretWarnings(files.filter((path) => secrets.includes(path))),
    ...(config.dns?.hostsFile?.reloadCommand
      ? [`dns.hostsFile.reloadCommand will run as the user ${SERVICE.user}, and cannot use sudo`]
      : []),
  ];
  return { config, unit, group, ownFolders, warnings };
}

/** A chart that cannot be installed does not stop the service, but a new cluster would have no pod network. */
async function helmWarnings(config: Config): Promise<string[]> {
  try {
    if (config.components.charts.size > 0 && (await needsFetchedHelm(config)))
      await requireExecutableState(config.stateDir);
    return [];
  } catch (error) {
    return [messageOf(error)];
  }
}

/**
 * Tests file access as the service's user, through the kernel so that ACLs count. Until that user exists,
 * `nobody` stands in.
 */
export async function serviceAccessTester(
  groupId?: string,
): Promise<(test: '-r' | '-w' | '-x', path: string) => boolean> {
  const user = await getent('passwd', SERVICE.user);
  const [, , uid = NOBODY, gid = NOBODY] = user ?? [];
  const groups = user ? (await runSystemTool('id', '-G', SERVICE.user)).split(' ') : [gid];
  const identity = [
    '--reuid',
    uid,
    '--regid',
    gid,
    '--groups',
    [...groups, ...(groupId ? [groupId] : [])].join(),
  ];
  return (test, path) => {
    const { error, status, stderr } = spawnSync('setpriv', [...identity, 'test', test, path], {
      encoding: 'utf8',
    });
    if (error || stderr)
      throw new Fault('CommandFailed', `setpriv failed: ${error?.message ?? stderr.trim()}`);
    return status === 0;
  };
}

async function libvirtGroup({ hosts }: Config): Promise<{ name: string; id?: string } | undefined> {
  const group = await findLibvirtGroup();
  if (group || ![...hosts.values()].some(({ uri }) => isLocalUri(uri))) return group;
  throw new Fault(
    'NoLibvirtGroup',
    'this machine has no group libvirt; install libvirt first (on Debian and Ubuntu, libvirt-daemon-system)',
  );
}

function foldersOf({
  stateDir,
  api,
  dns,
}: Config): Pick<UnitSettings, 'runtime' | 'writable'> & { ownFolders: string[] } {
  const moved = [...new Set([stateDir, dirname(api.socket)])].filter(
    (path) => path !== SERVICE.stateDir && path !== SERVICE.runtimeDir,
  );
  // /run is emptied at boot, so systemd must make these. Only /run/drover*, since it would take over another
  // program's folder.
  const isRuntime = (path: string): boolean => path !== stateDir && /^\/run\/drover[^/]*(\/|$)/.test(path);
  const ownFolders = moved.filter((path) => !isRuntime(path));
  return {
    ownFolders,
    runtime: moved.filter(isRuntime).map((path) => relative('/run', path)),
    writable: [...ownFolders, ...(dns?.hostsFile ? [dirname(dns.hostsFile.path)] : [])],
  };
}

/** Whether the path, or what it links to, is in one of the folders. */
function isUnder(folders: string[], path: string): boolean {
  const forms = existsSync(path) ? [path, realpathSync(path)] : [path];
  return forms.some((form) => folders.some((folder) => `${form}/`.startsWith(`${folder}/`)));
}
