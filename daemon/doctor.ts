import { Fault } from '../src/common/fault.ts';
import type { Result } from '../src/doctor/check.ts';
import { examine } from '../src/doctor/doctor.ts';

export async function doctor(configPath: string, timeout: number): Promise<Result[]> {
  // A first signal lets the checks remove their trial token and records.
  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());
  const results = await examine(configPath, stop.signal, timeout);
  if (stop.signal.aborted) throw new Fault('Interrupted', 'interrupted');
  return results;
}
