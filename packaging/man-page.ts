import type { Command } from 'commander';
import { cliProgram } from '../scripts/cli-table.ts';
import { examplesOf } from '../src/cli/examples.ts';
import { EXIT } from '../src/cli/program.ts';
import { DEFAULT_CONFIG } from '../src/config/defaults.ts';
import { SERVICE } from '../src/setup/install/systemd-service.ts';

const STATUSES: Record<keyof typeof EXIT, string> = {
  done: 'Done.',
  failed: 'Failed or refused.',
  usage: 'Bad usage.',
  unreachable: 'The daemon cannot be reached.',
};

/** drover(1), from the commands' own help. */
export function manPage(version: string, date: Date): string {
  const program = cliProgram();
  const help = program.createHelp();
  const options = (command: Command): string[] =>
    command.options
      .filter(({ hidden }) => !hidden)
      .flatMap((option) => item(option.flags, help.optionDescription(option)));
  const commands = (parent: Command, above: string): string[] =>
    help
      .visibleCommands(parent)
      .filter((each) => each.name() !== 'help')
      .flatMap((each) => [
        '.SS',
        text(`${above} ${each.name()} ${each.usage()}`.trim()),
        text(`${each.description().replace(/^./, (letter) => letter.toUpperCase())}.`),
        ...help
          .visibleArguments(each)
          .flatMap((argument) => item(argument.name(), help.argumentDescription(argument))),
        ...options(each),
        ...(parent === program ? example(examplesOf(each.name())) : []),
        ...commands(each, `${above} ${each.name()}`),
      ]);
  return [
    `.TH DROVER 1 ${date.toISOString().slice(0, 10)} "drover ${version}"`,
    // Flags and paths are not to be hyphenated.
    '.nh',
    '.ad l',
    '.SH NAME',
    `drover \\- ${text(program.description())}`,
    '.SH SYNOPSIS',
    text(`drover ${program.usage()}`),
    '.SH DESCRIPTION',
    'drover makes Kubernetes workers on libvirt hypervisors and physical machines, joins them to a cluster,',
    'and keeps each pool at the size that you ask for. To begin, as root:',
    ...example(['drover init', 'drover install', 'drover scale general 1 --wait']),
    '.SH OPTIONS',
    'Every command takes these options.',
    ...options(program),
    '.SH COMMANDS',
    ...commands(program, 'drover'),
    '.SH EXIT STATUS',
    ...Object.entries(STATUSES).flatMap(([name, meaning]) =>
      item(`${EXIT[name as keyof typeof EXIT]}`, meaning),
    ),
    '.SH FILES',
    ...item(DEFAULT_CONFIG, 'The config.'),
    ...item(SERVICE.stateDir, 'The state.'),
    ...item(SERVICE.dropInPath, "This machine's paths and secrets, which drover install writes."),
    '.SH SEE ALSO',
    text('The manual is in /usr/share/doc/drover, and its index is docs/README.md.'),
    '',
  ].join('\n');
}

function item(term: string, meaning: string): string[] {
  return ['.TP', `\\fB${text(term)}\\fR`, text(meaning)];
}

function example(lines: string[]): string[] {
  return lines.length > 0 ? ['.PP', '.RS', '.EX', ...lines.map(text), '.EE', '.RE'] : [];
}

const ESCAPES: Record<string, string> = {
  '\\': '\\e',
  '-': '\\-',
  "'": '\\(aq',
  '`': '\\(ga',
  '"': '\\(dq',
  '~': '\\(ti',
};

/** So that roff takes none of it for a request, and prints what can be pasted into a shell. */
function text(plain: string): string {
  return plain.replace(/[\\\-'`"~]/g, (sign) => ESCAPES[sign] ?? sign).replace(/^\./gm, '\\&.');
}
