import { Fault } from '../src/common/fault.ts';
import type { CheckResult } from '../src/doctor/check.ts';
import { runDoctor } from '../src/doctor/doctor.ts';

export { bridgeRecipe } from '../src/doctor/bridge/recipe.ts';

export async function doctor(configPath: string, timeout: number): Promise<CheckResult[]> {
  // A first signal lets the checks remove their test token and records.
  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());
  const results = await runDoctor(configPath, stop.signal, timeout);
  if (stop.signal.aborted) throw new Fault('Interrupted', 'interrupted');
  return results;
}
