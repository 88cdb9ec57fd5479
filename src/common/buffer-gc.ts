import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MiB } from './units.ts';

const MAX_GARBAGE = 4 * MiB;
const CHECK_INTERVAL = 10;

let collect: ((options: { type: 'minor' | 'major' }) => void) | undefined;

/**
 * For work that streams large files. V8 lets some 64 MiB of spent buffers pile up before it frees any, and the
 * process then keeps much of that memory.
 */
export async function withBufferGc<T>(work: () => Promise<T>): Promise<T> {
  if (!collect) {
    setFlagsFromString('--expose-gc');
    // Or a minor collection would seem to have freed nothing, and a major one, which costs far more, would follow.
    setFlagsFromString('--no-concurrent-array-buffer-sweeping');
    collect = runInNewContext('gc');
  }
  const externalMemory = (): number => getHeapStatistics().external_memory;
  let baseline = externalMemory();
  const timer = setInterval(() => {
    if (externalMemory() < baseline + MAX_GARBAGE) return;
    collect?.({ type: 'minor' });
    if (externalMemory() < baseline + 3 * MAX_GARBAGE) return;
    collect?.({ type: 'major' });
    baseline = externalMemory();
  }, CHECK_INTERVAL);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}
