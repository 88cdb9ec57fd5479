import type { PoolConfig } from '../../config/config.ts';
import { bundleSource } from '../../config/site.ts';
import { type Bundle, type BundleRequest, bundleName, bundleRequest } from '../../model/bundles.ts';
import type { Subject } from '../effects.ts';
import type { Pass } from '../pass.ts';
import { importSubject, transfer } from './transfers.ts';

const STORE: Subject = { key: 'bundles', kind: 'image', name: 'bundles' };
/** An import that fails so has found the bundle's file gone or damaged. */
const BAD_FILE = ['ImageUnreadable', 'ChecksumMismatch'];

export function bundleSubject(request: BundleRequest): Subject {
  const name = bundleName(request);
  return { key: `bundle/${name}`, kind: 'image', name };
}

/** What a new worker of a pool with bundles would get there. Undefined until the host and the version are known. */
export function requestFor(pass: Pass, pool: PoolConfig, host: string): BundleRequest | undefined {
  const { cluster, site } = pass.config;
  const [version, arch] = [pool.version ?? pass.cluster?.facts.version, pass.host(host)?.arch];
  if (!version || !arch) return undefined;
  return bundleRequest({ join: cluster.join, version, arch, versions: site.bundle.versions });
}

/** Undefined until it has been fetched, and again once its file is in doubt. */
export function knownBundle(pass: Pass, request: BundleRequest): Bundle | undefined {
  const { outcomes, hosts } = pass.world;
  const subject = bundleSubject(request);
  const { answer: bundle, endedAt = 0 } = outcomes.get(subject.key, 'fetchBundle') ?? {};
  if (!bundle || !pass.succeeded(subject, 'fetchBundle')) return undefined;
  const pruned = outcomes.get(STORE.key, 'pruneBundles');
  if (pruned && pruned.endedAt >= endedAt && !pruned.variant.split(' ').includes(subject.name))
    return undefined;
  for (const host of hosts.keys()) {
    const run = outcomes.get(importSubject(host, subject.name, bundle.digest).key, 'importImage');
    if (run && !run.running && run.endedAt > endedAt && BAD_FILE.includes(run.trouble?.reason ?? ''))
      return undefined;
  }
  return bundle;
}

/** Fetches each pool's bundles ahead of need. Returns the digests of all that are wanted, once those are known. */
export function planBundles(pass: Pass): string[] | undefined {
  const wanted = new Map<string, BundleRequest>();
  let unknown = false;
  for (const pool of pass.config.pools.values()) {
    for (const host of pool.image.install === 'bundle' ? pool.hosts : []) {
      const request = requestFor(pass, pool, host);
      if (request) wanted.set(bundleName(request), request);
      else unknown = true;
    }
  }
  const digests = [...wanted.values()].flatMap((request) => {
    const bundle = knownBundle(pass, request);
    if (bundle) return bundle.digest;
    const subject = bundleSubject(request);
    const verify = pass.world.outcomes.get(subject.key, 'fetchBundle')?.answer !== undefined;
    transfer(pass, subject, { kind: 'fetchBundle', request, source: bundleSource(pass.config.site), verify });
    return [];
  });
  if (unknown || digests.length < wanted.size) return undefined;
  const variant = [...wanted.keys()].sort().join(' ');
  pass.once(STORE, { kind: 'pruneBundles', keep: [...wanted.values()] }, { variant });
  return digests;
}
