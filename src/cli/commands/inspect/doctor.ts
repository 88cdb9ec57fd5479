import { type Command, Option } from 'commander';
import { Fault } from '../../../common/fault.ts';
import { pluralize } from '../../../common/text.ts';
import { SECOND } from '../../../common/units.ts';
import type { CheckResult } from '../../../doctor/check.ts';
import { formatOption, parseTimeout } from '../../arguments.ts';
import { type CommandContext, configPathOf } from '../../context.ts';
import { type DataFormat, serialise } from '../../output/format.ts';
import type { Output } from '../../output/output.ts';

const TONES = { pass: 'good', warn: 'warn', fail: 'bad' } as const;

export function addDoctor(program: Command, context: CommandContext): void {
  program
    .command('doctor')
    .description('check the hosts, DNS and the cluster, and say how to mend what is wrong; needs no daemon')
    .addOption(
      new Option('--timeout <duration>', 'how long each check may take')
        .argParser(parseTimeout)
        .default(8 * SECOND, '8s'),
    )
    .addOption(
      new Option(
        '--bridge [name]',
        "check nothing, and print the steps that put this host's uplink in a bridge; needs no config",
      )
        .preset('br0')
        .conflicts('output'),
    )
    .addOption(formatOption())
    .action(
      async ({
        output: format,
        timeout,
        bridge,
      }: {
        output?: DataFormat;
        timeout: number;
        bridge?: string;
      }) => {
        const { output } = context;
        const { doctor, bridgeRecipe } = await context.load.doctor();
        if (bridge !== undefined) return output.result(await bridgeRecipe(bridge));
        const checks = await doctor(await configPathOf(context), timeout);
        const failed = checks.filter(({ status }) => status === 'fail').length;
        output.result(
          format ? await serialise({ ok: failed === 0, checks }, format) : render(checks, output),
        );
        if (failed > 0) throw new Fault('ChecksFailed', `${pluralize(failed, 'check')} failed`);
      },
    );
}

function render(checks: CheckResult[], output: Output): string {
  const width = Math.max(...checks.map(({ name }) => name.length));
  const margin = ' '.repeat(width + 'pass    '.length);
  const lines = checks.map((check) => {
    const { status, name, message } = check;
    const text = 'remedy' in check ? `${message}\nremedy: ${check.remedy}` : message;
    const label = status === 'skip' ? status : output.colour(TONES[status], status);
    return `${label}  ${name.padEnd(width)}  ${text.replaceAll('\n', `\n${margin}`)}`;
  });
  // An uplink can be in only one bridge.
  const [recipe] = checks.flatMap((check) => ('recipe' in check && check.recipe) || []);
  return [...lines, ...(recipe ? ['', recipe] : [])].join('\n');
}
