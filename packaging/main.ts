// `npm run deb -- [--out FOLDER] [--version VERSION]` makes drover_VERSION_ARCH.deb, and prints its path.
import { parseArgs } from 'node:util';
import manifest from '../package.json' with { type: 'json' };
import { messageOf } from '../src/common/fault.ts';
import { makeDeb } from './deb.ts';

try {
  const { values } = parseArgs({ options: { out: { type: 'string' }, version: { type: 'string' } } });
  // npm runs a script in the checkout, wherever it was asked from.
  process.chdir(process.env.INIT_CWD ?? '.');
  process.umask(0o022);
  console.log(makeDeb(values.version ?? manifest.version, values.out ?? '.'));
} catch (error) {
  console.error(`The package could not be made. ${messageOf(error)}`);
  process.exitCode = 1;
}
