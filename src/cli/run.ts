import type { Command } from 'commander';
import { addBackup } from './commands/change/backup.ts';
import { addComponents } from './commands/change/components.ts';
import { addDelete } from './commands/change/delete.ts';
import { addHost } from './commands/change/host.ts';
import { addKubeconfig } from './commands/change/kubeconfig.ts';
import { addPauseAndProtect } from './commands/change/pause-protect.ts';
import { addPlan } from './commands/change/plan-reload.ts';
import { addReboot } from './commands/change/reboot.ts';
import { addRestore } from './commands/change/restore.ts';
import { addRoll } from './commands/change/roll-replace.ts';
import { addScale } from './commands/change/scale.ts';
import { addSnapshot } from './commands/change/snapshot.ts';
import { addToken } from './commands/change/token.ts';
import { addCheck } from './commands/inspect/check.ts';
import { addConsole } from './commands/inspect/console.ts';
import { addDescribe } from './commands/inspect/describe.ts';
import { addDoctor } from './commands/inspect/doctor.ts';
import { addExec } from './commands/inspect/exec.ts';
import { addGet } from './commands/inspect/get.ts';
import { addRender } from './commands/inspect/render.ts';
import { addSsh } from './commands/inspect/ssh.ts';
import { addStatus } from './commands/inspect/status.ts';
import { addVersion } from './commands/inspect/version.ts';
import { addBundle } from './commands/setup/bundle.ts';
import { addCompletion } from './commands/setup/completion.ts';
import { addImage } from './commands/setup/image.ts';
import { addInit } from './commands/setup/init.ts';
import { addInstall } from './commands/setup/install.ts';
import { addServe } from './commands/setup/serve.ts';
import { addUninstall } from './commands/setup/uninstall.ts';
import type { Loaders } from './context.ts';
import type { Output } from './output/output.ts';
import { type Environment, programOf, runProgram } from './program.ts';

/** help-groups.ts has the order in which they are shown. */
const COMMANDS = [
  addInstall,
  addInit,
  addServe,
  addCheck,
  addDoctor,
  addRender,
  addImage,
  addBundle,
  addStatus,
  addGet,
  addDescribe,
  addScale,
  addDelete,
  addRoll,
  addReboot,
  addPauseAndProtect,
  addHost,
  addConsole,
  addSsh,
  addExec,
  addPlan,
  addBackup,
  addSnapshot,
  addRestore,
  addToken,
  addKubeconfig,
  addComponents,
  addUninstall,
  addVersion,
  addCompletion,
];

export type CliEnvironment = Environment<Loaders>;

/** Runs one command line, and returns its exit code. */
export function run(argv: string[], environment: CliEnvironment): Promise<number> {
  return runProgram(COMMANDS, argv, environment);
}

export function buildProgram(output: Output, environment: CliEnvironment): Command {
  return programOf(COMMANDS, output, environment);
}
