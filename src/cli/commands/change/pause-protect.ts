import type { Command } from 'commander';
import { pathOf } from '../../../api-client/client.ts';
import type { PoolResource, WorkerResource } from '../../../model/formats/api-resources.ts';
import { nonEmpty } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, connect } from '../../context.ts';
import { unlessControlPlane, type WorkerVerb } from '../../members.ts';

export function addPauseAndProtect(program: Command, context: CommandContext): void {
  const add = (verb: string, kind: 'pool' | 'worker', description: string): Command =>
    program.command(verb).description(description).argument(`<${kind}>`, `the ${kind}`, nonEmpty);
  const post =
    (verb: WorkerVerb, kind: 'pools' | 'workers', state: string) =>
    async (name: string): Promise<void> => {
      const client = await connect(context);
      const request = client.call(`${pathOf(kind, name)}/${verb}`, { method: 'POST' });
      await unlessControlPlane(client, verb, name, request);
      context.output.result(`${name} is ${state}.`);
    };

  add('pause', 'pool', "stop drover from making, starting, draining or repairing a pool's workers").action(
    post('pause', 'pools', 'paused'),
  );
  add('resume', 'pool', 'let drover manage a paused pool again').action(post('resume', 'pools', 'active'));
  add('keep', 'worker', "call off a worker's drain or replacement, without protecting it").action(
    post('keep', 'workers', 'kept'),
  );
  add('protect', 'worker', 'keep a worker from all automatic removal')
    .option('--keep-size', 'if the worker is draining because its pool shrank, remove another worker instead')
    .addOption(yesOption())
    .action((name: string, options: ProtectOptions) => protect(context, name, options));
  add('unprotect', 'worker', 'end the protection of a worker').action(
    post('unprotect', 'workers', 'not protected'),
  );
}

interface ProtectOptions {
  keepSize?: boolean;
  yes?: boolean;
}

async function protect(
  context: CommandContext,
  name: string,
  { keepSize, yes }: ProtectOptions,
): Promise<void> {
  const client = await connect(context);
  const worker = client.call<WorkerResource>(pathOf('workers', name));
  const { id: ifMatch, phase, pool } = await unlessControlPlane(client, 'protect', name, worker);
  const size = async (): Promise<number> => (await client.call<PoolResource>(pathOf('pools', pool))).replicas;
  const before = await size();
  if (phase === 'Draining') {
    const outcome = keepSize
      ? `another worker of ${pool} may go instead`
      : `${pool} grows again if it had shrunk, or else loses a successor that it has made`;
    await requireConfirmation(context, `${name} is draining. If it is kept, ${outcome}. Protect it?`, {
      yes,
    });
  }
  await client.call(`${pathOf('workers', name)}/protect`, { method: 'POST', query: { keepSize }, ifMatch });
  const after = await size();
  context.output.result(
    `${name} is protected${after > before ? `, and ${pool} has grown to ${after}` : ''}.`,
  );
}
