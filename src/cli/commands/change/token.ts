import type { Command } from 'commander';
import type { JoinTokenResource } from '../../../model/formats/api-resources.ts';
import { formatOption } from '../../arguments.ts';
import { type CommandContext, connect } from '../../context.ts';
import { type DataFormat, formatTime, serialise, table } from '../../output/format.ts';
import type { Output } from '../../output/output.ts';

const VERBS = [
  { name: 'show', description: 'print the token', path: '/v1/join-token', method: undefined },
  {
    name: 'rotate',
    description: 'make a new token and print it',
    path: '/v1/join-token/rotate',
    method: 'POST',
  },
] as const;

export function addToken(program: Command, context: CommandContext): void {
  const token = program
    .command('token')
    .description('manage the shared token, for machines that you join by hand');
  for (const { name, description, path, method } of VERBS) {
    token
      .command(name)
      .description(description)
      .addOption(formatOption())
      .action(async ({ output: format }: { output?: DataFormat }) => {
        const client = await connect(context);
        const shared = await client.call<JoinTokenResource>(path, { method });
        if (format) context.output.result(await serialise(shared, format));
        else print(context.output, shared);
      });
  }
}

/** Only the token goes to stdout, for the sake of `$(drover token show)`. */
function print(output: Output, shared: JoinTokenResource): void {
  output.result(shared.token);
  output.note(
    table([
      ['Endpoint:', shared.endpoint],
      ['CA hash:', shared.caCertHash],
      ['Rotates:', formatTime(shared.rotatesAt)],
      ['Expires:', formatTime(shared.expiresAt)],
    ]),
  );
}
