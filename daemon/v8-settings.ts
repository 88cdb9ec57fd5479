// V8's defaults suit a busy server, and the daemon is mostly idle. Import this before the daemon's code.
import { setFlagsFromString } from 'node:v8';

/** How many times longer than usual code runs before V8 optimises it, which costs more than an idle daemon gains. */
const PATIENCE = 60;

const TIERING =
  Number.parseInt(process.versions.v8, 10) >= 12
    ? [
        `--invocation-count-for-maglev=${400 * PATIENCE}`,
        `--invocation-count-for-turbofan=${3000 * PATIENCE}`,
      ]
    : process.versions.v8.startsWith('11.3.')
      ? [`--interrupt-budget=${66 * 1024 * PATIENCE}`]
      : [];

for (const flag of [...TIERING, '--semi-space-growth-factor=1']) setFlagsFromString(flag);
