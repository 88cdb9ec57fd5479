import type { WorkerResource } from '../../src/model/formats/api-resources.ts';

/** Each word must be part of one of the worker's names or addresses, or the start of its phase. */
export function matchesSearch(worker: WorkerResource, typed: string): boolean {
  const { name, pool, host, fqdn, addresses, phase } = worker;
  const texts = [name, pool, host, `${fqdn ?? name}.`, ...addresses].map((text) => text.toLowerCase());
  const words = typed
    .toLowerCase()
    .replace(/\bnot\s+ready\b/, 'notready')
    .split(/\s+/);
  // Only the start of a phase counts, or "ready" would find those that are NotReady.
  return words.every(
    (word) => phase.toLowerCase().startsWith(word) || texts.some((text) => text.includes(word)),
  );
}
