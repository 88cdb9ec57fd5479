import { once } from 'node:events';
import { type Command, CommanderError } from 'commander';
import { pathOf } from '../../../api-client/client.ts';
import { Fault, messageOf } from '../../../common/fault.ts';
import type { PoolResource } from '../../../model/formats/api-resources.ts';
import { nonEmpty } from '../../arguments.ts';
import { type CommandContext, connect } from '../../context.ts';
import { findVm } from '../../members.ts';

/** Ends the command with another program's status. */
export class ChildExitError extends CommanderError {}

interface Options {
  login?: string;
  identity?: string;
  option: string[];
}

export function addSsh(program: Command, context: CommandContext): void {
  program
    .command('ssh')
    .description('log in to a worker or member, with one of its sshKeys')
    .argument('<node>', 'the worker or member', nonEmpty)
    .argument('[command...]', 'what to run there; put -- before it if it has options')
    .option('-l, --login <user>', "the user (default: the image's sshUser)", nonEmpty)
    .option('-i, --identity <file>', 'the private key', nonEmpty)
    .option(
      '-o, --option <option>',
      'an ssh option; may be repeated',
      (next, all: string[]) => [...all, next],
      [],
    )
    .action(async (name: string, command: string[], { login, identity, option }: Options) => {
      const client = await connect(context);
      const vm = await findVm(client, name);
      const { id, addresses } = 'member' in vm ? vm.member : vm.worker;
      const [address] = addresses;
      if (!address)
        throw new Fault(
          'NoAddress',
          `${name} has no confirmed DHCP lease; \`drover console ${name} --attach\` logs in without one`,
        );
      const owner =
        'member' in vm ? vm.plane : await client.call<PoolResource>(pathOf('pools', vm.worker.pool));
      const user = login ?? owner.sshUser;
      // Host keys go by the VM's id, since its successor gets the same name and address.
      const options = [
        ...option,
        `HostKeyAlias=drover-${id}`,
        'CheckHostIP=no',
        'StrictHostKeyChecking=accept-new',
      ];
      const args = [
        ...options.flatMap((each) => ['-o', each]),
        ...(user ? ['-l', user] : []),
        ...(identity ? ['-i', identity] : []),
        ...['--', address, ...command],
      ];
      const { spawn } = await import('node:child_process');
      const [status] = await once(spawn('ssh', args, { stdio: 'inherit', env: context.env }), 'exit').catch(
        (error) => {
          throw new Fault('NoSsh', `cannot run ssh (${messageOf(error)}); install an OpenSSH client`);
        },
      );
      if (status !== 0) throw new ChildExitError(status ?? 255, 'ssh', '');
    });
}
