// The commands that scripts run again and again, as a program of their own. launcher.cjs has their names.
import { addDescribe } from '../src/cli/commands/inspect/describe.ts';
import { addGet } from '../src/cli/commands/inspect/get.ts';
import { addStatus } from '../src/cli/commands/inspect/status.ts';
import { runProgram } from '../src/cli/program.ts';
import { environmentWith, exitWith } from './process.ts';

const environment = environmentWith({ socket: () => import('../src/config/socket-path.ts') });

void runProgram([addGet, addDescribe, addStatus], process.argv.slice(2), environment).then(exitWith);
