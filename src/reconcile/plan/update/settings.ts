// Which of a worker's out-of-date settings can be changed while it keeps its VM.
import { isDeepStrictEqual } from 'node:util';
import type { PoolConfig } from '../../../config/config.ts';
import { fingerprint } from '../../../config/fingerprint.ts';
import type { GuestPart } from '../../../guest/running/change.ts';
import { isStandby, type WorkerSpec } from '../../../model/formats/worker.ts';
import { outOfDate } from '../pool/staleness.ts';
import type { ObservedWorker } from '../worker/observed-worker.ts';

const PARTS: readonly [RegExp, GuestPart | 'vm'][] = [
  [/^(cpus|memory|disk|dataDisks)$/, 'vm'],
  [/^(version|site\.bundle\..*)$/, 'bundle'],
  [/^(site\.)?kubelet$/, 'kubelet'],
  [/^networks\..*\.(nameservers|searchDomains|routes)$/, 'network'],
];

/** A part's files are written whole from the config, so it waits while the worker is behind in these too. */
const DEPENDS_ON: Record<GuestPart, RegExp> = {
  bundle: /^(cluster\.join|image\.(flavor|install))$/,
  kubelet: /^(cluster\.(join|dns|domain)|image\.(flavor|install))$/,
  network: /^(image\.flavor|networks(?!\..*\.(nameservers|searchDomains|routes)$)(\..*)?)$/,
};

export function partOf(setting: string): GuestPart | 'vm' | undefined {
  return PARTS.find(([pattern]) => pattern.test(setting))?.[1];
}

export function guestPartsOf(settings: readonly string[]): GuestPart[] {
  return [...new Set(settings.map(partOf))].filter((part) => part !== undefined && part !== 'vm');
}

/** A standby, or a worker that has not joined, holds nothing worth keeping. */
export function isChangedInPlace({ worker, pool }: ObservedWorker): boolean {
  return pool?.rollout.strategy === 'inPlace' && worker.joinedAt !== null && !isStandby(worker);
}

/** Whether no other edit would get into the guest along with this part. */
export function isSeparable(part: GuestPart, { staleness }: ObservedWorker): boolean {
  return !staleness.edited.some((setting) => DEPENDS_ON[part].test(setting));
}

/** Its out-of-date settings that need no new VM. */
export function coveredSettings(observed: ObservedWorker): string[] {
  const { worker, pool, staleness } = observed;
  const { spec } = worker;
  if (!spec || !pool || !isChangedInPlace(observed)) return [];
  return outOfDate(staleness).filter((setting) => {
    const part = partOf(setting);
    // Fedora CoreOS grows its root file system only at first boot.
    if (setting === 'disk') return pool.disk >= spec.disk && spec.flavor !== 'fedora-coreos';
    if (setting === 'dataDisks') return onlyGrows(spec, pool);
    if (part === undefined || part === 'vm') return part === 'vm';
    return (part !== 'bundle' || spec.bundleDigest !== undefined) && isSeparable(part, observed);
  });
}

/** Its out-of-date settings that only a replacement would bring. */
export function uncoveredSettings(observed: ObservedWorker): string[] {
  const covered = coveredSettings(observed);
  return outOfDate(observed.staleness).filter((setting) => !covered.includes(setting));
}

function onlyGrows({ dataDisks = [] }: WorkerSpec, pool: PoolConfig): boolean {
  return (
    dataDisks.length === Object.keys(pool.dataDisks).length &&
    dataDisks.every(({ name, size, storagePool, mount, retain }) => {
      const next = pool.dataDisks[name];
      const same = isDeepStrictEqual(
        [storagePool, mount, retain],
        [next?.storagePool, next?.mount, next?.retain],
      );
      return same && (next?.size ?? 0) >= size;
    })
  );
}

/** What the config or `drover roll` asks to have changed now. */
export function requestedSettings(observed: ObservedWorker): string[] {
  const { worker, pool, staleness } = observed;
  const covered = coveredSettings(observed);
  if (worker.replace !== false) return covered;
  const edited = covered.filter((setting) => staleness.edited.includes(setting));
  if (pool?.rollout.trigger !== 'auto') return [];
  // A pool that follows the cluster's version moves only when asked, or when it needs a new bundle anyway.
  return guestPartsOf(edited).includes('bundle') ? covered : edited;
}

/** Changes with any edit that a change in place could bring. */
export function targetFingerprint({ inputs, version }: PoolConfig): string {
  const covered = Object.entries(inputs).filter(([setting]) => partOf(setting));
  return fingerprint([version, covered.sort()]);
}
