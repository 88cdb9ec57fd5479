import type { Command } from 'commander';
import { examplesOf } from '../src/cli/examples.ts';
import { Output } from '../src/cli/output/output.ts';
import { buildProgram, type CliEnvironment } from '../src/cli/run.ts';

/** The commands, to be read and not run. */
export function cliProgram(): Command {
  const { stdin, stdout, stderr } = process;
  const environment = { version: '', env: {}, stdin, stdout, stderr } as unknown as CliEnvironment;
  return buildProgram(new Output(stdout, stderr), environment);
}

/** The reference in docs/reference/cli.md, from the commands' own help. */
export function commandReference(): string {
  const program = cliProgram();
  const help = program.createHelp();
  const options = (command: Command): string[] => {
    const rows = command.options
      .filter(({ hidden }) => !hidden)
      .map((option) => `| \`${option.flags}\` | ${help.optionDescription(option).replaceAll('|', '\\|')} |`);
    return rows.length > 0 ? [['| Option | Meaning |', '|---|---|', ...rows].join('\n')] : [];
  };
  const sections = (command: Command, above: string): string[] =>
    help
      .visibleCommands(command)
      .filter((each) => each.name() !== 'help')
      .flatMap((each) => {
        const examples = command === program ? examplesOf(each.name()) : [];
        return [
          `### \`${above} ${each.name()} ${each.usage().replace('[options]', '').trim()}`.trim().concat('`'),
          `${each.description().replace(/^./, (letter) => letter.toUpperCase())}.`,
          ...(examples.length > 0 ? [['```sh', ...examples, '```'].join('\n')] : []),
          ...options(each),
          ...sections(each, `${above} ${each.name()}`),
        ];
      });
  return ['Every command takes these options.', ...options(program), ...sections(program, 'drover')].join(
    '\n\n',
  );
}
