import { MiB } from '../../src/common/units.ts';

const START = Buffer.from('31c08ed8fac7062000127ca32200fbf4ebfd', 'hex');
const ON_TICK = Buffer.from('bafd03eca8017407baf803ecfec0eeb020e620cf', 'hex');

/** A boot sector that takes the timer's interrupt and halts. At each tick it sends back one byte of serial input, plus one. */
export const ECHO_DISK = Buffer.concat([START, ON_TICK], 2 * MiB);
ECHO_DISK.writeUInt16BE(0x55aa, 510);
