import { Fault } from '../../common/fault.ts';
import { credentialName, READER_VARIABLE } from '../../common/systemd-credentials.ts';
import { READER } from './systemd-service.ts';

/** The settings that the drop-in adds to the stock unit in systemd/. All paths are absolute. */
export interface UnitSettings {
  /** What runs drover: a program, and its first arguments. */
  command: [string, ...string[]];
  configPath: string;
  socket: string;
  /** What runs the root reader. Absent if the service could change that program. */
  reader?: [string, ...string[]];
  /** Files that the reader does not trust and the service cannot read. systemd copies them as it starts. */
  credentials: string[];
  /** Folders under /run for systemd to make, relative to it. */
  runtime: string[];
  writable: string[];
  /** Something that the service needs is in a home folder. */
  usesHome: boolean;
  capabilities: string[];
}

export function renderDropIn(settings: UnitSettings): string {
  const { command, reader, configPath, socket, credentials, runtime, writable, usesHome, capabilities } =
    settings;
  const drover = quotedCommand(command);
  return [
    '# Written by `drover install`, which rewrites it. Make your own changes with `systemctl edit drover`.',
    ...(reader ? ['[Unit]', `Requires=${READER.unit}`, `After=${READER.unit}`, ''] : []),
    '[Service]',
    'ExecStart=',
    `ExecStart=${drover} serve --config ${quoted(configPath)}`,
    'ExecReload=',
    `ExecReload=${drover} reload --yes --socket ${quoted(socket)}`,
    ...(reader ? [`Environment=${READER_VARIABLE}=${READER.socket}`] : []),
    ...credentials.map((path) => `LoadCredential=${credentialName(path)}:${literal(path)}`),
    ...runtime.map((path) => `RuntimeDirectory=${quoted(path)}`),
    ...writable.map((path) => `ReadWritePaths=${quoted(path)}`),
    ...(usesHome ? ['ProtectHome=read-only'] : []),
    ...capabilities.flatMap((name) => [`CapabilityBoundingSet=${name}`, `AmbientCapabilities=${name}`]),
    ...(capabilities.includes('CAP_NET_RAW') ? ['RestrictAddressFamilies=AF_PACKET'] : []),
    '',
  ].join('\n');
}

export function quotedCommand([program, ...args]: UnitSettings['command']): string {
  // The colon keeps systemd from expanding a $ in a path.
  return [`":${escaped(program)}"`, ...args.map(quoted)].join(' ');
}

/** For a setting that takes the rest of its line as it is. */
function literal(path: string): string {
  if (/\p{Cc}|[\s\\]$/u.test(path)) {
    const why = 'has a control character, or ends in a space or backslash';
    throw new Fault('PathUnusable', `a unit cannot name ${JSON.stringify(path)}, which ${why}; rename it`);
  }
  return path.replaceAll('%', '%%');
}

function escaped(path: string): string {
  return literal(path).replace(/["\\]/g, '\\$&');
}

export function quoted(path: string): string {
  return `"${escaped(path)}"`;
}
