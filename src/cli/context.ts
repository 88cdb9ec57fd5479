import type { Readable } from 'node:stream';
import { DaemonClient } from '../api-client/client.ts';
import { serverTarget, socketTarget } from '../api-client/target.ts';
import { Fault } from '../common/fault.ts';
import type { CheckResult } from '../doctor/check.ts';
import type { InitRequest } from '../setup/init/request.ts';
import type { ConfigChecks } from './commands/inspect/check-loader.ts';
import type { Output } from './output/output.ts';

/** The parts of drover that only some commands need. The entry point supplies them. */
export interface Loaders {
  serve(): Promise<{
    serve(options: { configPath: string; logLevel: LogLevel; takeOver: boolean }): Promise<void>;
  }>;
  check(): Promise<ConfigChecks>;
  init(): Promise<{ init(request: InitRequest): Promise<string> }>;
  doctor(): Promise<{
    doctor(configPath: string, timeout: number): Promise<CheckResult[]>;
    bridgeRecipe(name: string): Promise<string>;
  }>;
  render(): Promise<{ render(configPath: string, request: RenderRequest): string[] }>;
  imageUpdate(): Promise<typeof import('../setup/downloads/update-image.ts')>;
  fillMirror(): Promise<typeof import('../setup/downloads/fill-mirror.ts')>;
  grant(): Promise<typeof import('../setup/service-account/grant.ts')>;
  uninstall(): Promise<typeof import('../setup/uninstall/uninstall.ts')>;
  install(): Promise<typeof import('../setup/install/install.ts')>;
  offlineBackup(): Promise<typeof import('../setup/offline-backup.ts')>;
  socket(): Promise<{ socketPathOf(configPath: string | undefined): Promise<string> }>;
  defaults(): Promise<{ DEFAULT_CONFIG: string }>;
}

export interface RenderRequest {
  pool: string;
  out: string;
  worker?: string;
  kubernetesVersion?: string;
}

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** What a command has to work with. */
export interface CommandContext<Load = Loaders> {
  stdin: Readable & { isTTY?: boolean };
  env: NodeJS.ProcessEnv;
  output: Output;
  load: Load;
  /** The options that any command takes, once the command line is parsed. */
  globals(): { config?: string; socket?: string; server?: string; tokenFile?: string; caFile?: string };
}

/** Enough for a command that only asks the daemon. */
export type QueryContext = CommandContext<Pick<Loaders, 'socket'>>;

export async function configPathOf({ globals, load }: CommandContext): Promise<string> {
  return globals().config ?? (await load.defaults()).DEFAULT_CONFIG;
}

export async function connect({ globals, load }: QueryContext): Promise<DaemonClient> {
  const { config, socket, server, ...files } = globals();
  if (socket !== undefined) return new DaemonClient(socketTarget(socket));
  if (server !== undefined) return new DaemonClient(await serverTarget(server, files));
  const { socketPathOf } = await load.socket();
  try {
    return new DaemonClient(socketTarget(await socketPathOf(config)));
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    throw new Fault(error.reason, `${error.message}\nTo reach the daemon without the config, pass --socket.`);
  }
}
