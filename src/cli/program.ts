import { Command, CommanderError } from 'commander';
import { DaemonUnreachable } from '../api-client/client.ts';
import { messageOf } from '../common/fault.ts';
import { nonEmpty } from './arguments.ts';
import { ChildExitError } from './commands/inspect/ssh.ts';
import type { CommandContext } from './context.ts';
import { examplesOf } from './examples.ts';
import { groupCommands } from './help-groups.ts';
import { Output, type OutputStream } from './output/output.ts';
import { expandArguments, expandOptions, expandVariables } from './paths.ts';

export const EXIT = { done: 0, failed: 1, usage: 2, unreachable: 3 };

type Commands<Load> = readonly ((program: Command, context: CommandContext<Load>) => void)[];

export interface Environment<Load> {
  version: string;
  env: NodeJS.ProcessEnv;
  stdin: CommandContext['stdin'];
  stdout: OutputStream;
  stderr: OutputStream;
  load: Load;
}

/** Runs one command line, and returns its exit code. */
export async function runProgram<Load>(
  commands: Commands<Load>,
  argv: string[],
  environment: Environment<Load>,
): Promise<number> {
  const output = new Output(environment.stdout, environment.stderr, environment.env);
  try {
    await programOf(commands, output, environment).parseAsync(argv, { from: 'user' });
    await output.flush();
    return EXIT.done;
  } catch (error) {
    if (error instanceof ChildExitError) return error.exitCode;
    // Commander has printed these itself; --help and --version end this way too.
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.usage;
    output.note(`error: ${messageOf(error)}`);
    return error instanceof DaemonUnreachable ? EXIT.unreachable : EXIT.failed;
  }
}

export function programOf<Load>(
  commands: Commands<Load>,
  output: Output,
  environment: Environment<Load>,
): Command {
  const { version, load } = environment;
  const env = expandVariables(environment.env);
  const program = new Command('drover')
    .description('Kubernetes clusters and node pools on your own libvirt hypervisor')
    .version(version)
    .option(
      '--config <file>',
      'the config file (default: $DROVER_CONFIG, or /etc/drover/drover.yaml)',
      nonEmpty,
    )
    .option('--socket <path>', "the daemon's socket (default: as the config file says)", nonEmpty)
    .option('--server <url>', 'the daemon on TCP instead (default: $DROVER_SERVER)', nonEmpty)
    .option('--token-file <file>', 'the token for --server (default: $DROVER_TOKEN_FILE)', nonEmpty)
    .option(
      '--ca-file <file>',
      "what to trust for --server (default: $DROVER_CA_FILE, or Node's CAs)",
      nonEmpty,
    )
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('Add --help for usage.')
    .configureOutput({
      writeOut: (text) => output.result(text.trimEnd()),
      writeErr: (text) => output.note(text.trimEnd()),
    })
    .hook('preAction', (root, command) => {
      for (const each of [root, command]) expandOptions(each, env);
      expandArguments(command, env);
    })
    .exitOverride();
  const context: CommandContext<Load> = {
    get stdin() {
      return environment.stdin;
    },
    env,
    output,
    load,
    globals: () => ({
      config: env.DROVER_CONFIG || undefined,
      server: env.DROVER_SERVER || undefined,
      tokenFile: env.DROVER_TOKEN_FILE || undefined,
      caFile: env.DROVER_CA_FILE || undefined,
      ...program.opts(),
    }),
  };
  for (const add of commands) add(program, context);
  groupCommands(program);
  for (const command of program.commands)
    command.addHelpText('after', `\nExamples:\n  ${examplesOf(command.name()).join('\n  ')}`);
  return program.addHelpText(
    'after',
    '\nTo begin: drover init, drover install, then drover scale POOL N --wait.' +
      '\nTo upgrade Kubernetes or change a VM: edit the config, then drover plan and drover reload.',
  );
}
