import type { Command } from 'commander';

/** The commands as `drover --help` and the reference list them. Every command belongs to one group. */
export const HELP_GROUPS: Record<string, string[]> = {
  'Get started:': ['init', 'install', 'doctor'],
  'See what is there:': ['status', 'get', 'describe'],
  'Change the config:': ['check', 'plan', 'reload', 'render', 'image', 'bundle'],
  'Change pools, workers and hosts:': [
    'scale',
    'roll',
    'reboot',
    'replace',
    'delete',
    'keep',
    'pause',
    'resume',
    'protect',
    'unprotect',
    'host',
  ],
  'Get into a worker or member:': ['ssh', 'exec', 'console'],
  'Use the cluster:': ['kubeconfig', 'token', 'grant', 'adopt'],
  'Back up and restore:': ['backup', 'snapshot', 'restore'],
  'Manage drover itself:': ['serve', 'uninstall', 'version', 'completion', 'help'],
};

export function groupCommands(program: Command): void {
  const headingOf = (name: string): string =>
    Object.entries(HELP_GROUPS).find(([, names]) => names.includes(name))?.[0] ?? '';
  const order = Object.values(HELP_GROUPS).flat();
  for (const command of program.commands) command.helpGroup(headingOf(command.name()));
  // Commander lists groups and commands in the order of this array.
  (program.commands as Command[]).sort((a, b) => order.indexOf(a.name()) - order.indexOf(b.name()));
  program.commandsGroup(headingOf('help')).helpCommand('help [command]', "show a command's options");
}
