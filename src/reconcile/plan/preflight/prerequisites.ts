import { compareVersions } from '../../../common/kubernetes/version.ts';
import { formatSize } from '../../../common/units.ts';
import type { PoolConfig } from '../../../config/config.ts';
import type { WorkerSpec } from '../../../model/formats/worker.ts';
import { controlPlaneBehind } from '../../control-plane/versions.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Activity, Pass } from '../../pass.ts';
import { bundleRequestFor, bundleSubject, knownBundle } from '../host/bundles.ts';
import { digestSubject, knownDigest, storageSubject } from '../host/images.ts';
import { natWait } from '../host/nat-networks.ts';
import { importSubject } from '../host/transfers.ts';

export type Prerequisites = Pick<WorkerSpec, 'version' | 'imageDigest' | 'bundleDigest'>;

function waitFor({ activities }: Pass, subject?: PlanSubject): Activity {
  return (
    activities.get(subject?.key ?? '') ?? {
      reason: 'Working',
      message: 'waiting for its image',
      stuck: false,
    }
  );
}

/** The version, image and bundle for a new worker on this host or, until they and its networks are there, what it waits for. */
export function prerequisites(pass: Pass, pool: PoolConfig, host: string): Prerequisites | Activity {
  const release = releaseOn(pass, pool, host);
  if ('reason' in release && ['ControlPlaneBehind', 'VersionTooNew'].includes(release.reason)) return release;
  const network = natWait(pass, pool, host);
  if (network) return network;
  const { image } = pool;
  const storage = pass.host(host)?.storage;
  if (!storage) return waitFor(pass, storageSubject(host));
  const imageDigest = knownDigest(pass, image);
  if (imageDigest === undefined) return waitFor(pass, digestSubject(image));
  const { complete, size = 0 } = storage.images.get(imageDigest) ?? {};
  if (!complete) return waitFor(pass, importSubject(host, image.name, imageDigest));
  if (!pool.metal && pool.disk < size) {
    const message = `its disk is ${formatSize(pool.disk)}, but its image needs ${formatSize(size)}; raise ${pool.members ? 'controlPlane' : `pools.${pool.name}`}.disk`;
    return { reason: 'DiskTooSmall', message, stuck: true };
  }
  return 'reason' in release ? release : { ...release, imageDigest };
}

/** The pool's version, if the cluster allows it, and its bundle, if the host has that. */
export function releaseOn(
  pass: Pass,
  pool: PoolConfig,
  host: string,
): Omit<Prerequisites, 'imageDigest'> | Activity {
  const newest = pool.members ? pool.version : pass.cluster?.facts.version;
  if (newest === undefined) return waitFor(pass);
  const version = pool.version ?? newest;
  const behind = !pool.members && controlPlaneBehind(pass, version);
  if (behind) return { reason: 'ControlPlaneBehind', message: behind, stuck: false };
  if (compareVersions(version, newest) > 0) {
    const message = `its version ${version} is newer than the API server's ${newest}; upgrade the control plane first`;
    return { reason: 'VersionTooNew', message, stuck: true };
  }
  const request = pool.image.install === 'bundle' && bundleRequestFor(pass, pool, host);
  if (!request) return { version };
  const subject = bundleSubject(request);
  const bundleDigest = knownBundle(pass, request)?.digest;
  if (bundleDigest === undefined) return waitFor(pass, subject);
  if (!pass.host(host)?.storage?.images.get(bundleDigest)?.complete)
    return waitFor(pass, importSubject(host, subject.name, bundleDigest));
  return { version, bundleDigest };
}
