import { MINUTE, SECOND } from '../../../common/units.ts';
import { attachmentOf, type PoolConfig, templatesOf } from '../../../config/config.ts';
import { filteredLinks } from '../../../config/filtered-links.ts';
import { STORAGE_UNREADABLE } from '../../../model/ports/host.ts';
import type { EffectOf, PlanSubject } from '../../effects.ts';
import type { Activity, Pass } from '../../pass.ts';
import { availableHosts } from '../host/state.ts';
import { hardwareOf } from '../placement/hardware.ts';
import { prerequisites } from './prerequisites.ts';

// Whether a host has all that a pool's workers need there, apart from room.

const CHECK_EVERY = MINUTE;
/** For a check that found something missing, and for one that a removal rests on. */
const CLOSE_CHECK_EVERY = 10 * SECOND;
const DELETION_CHECK_EVERY = 30 * SECOND;

interface NeedsCheck {
  subject: PlanSubject;
  effect: EffectOf<'checkNeeds'>;
}

/** A cache: every pass needs this for every pool and host, and it changes only with the config. */
const checks = new WeakMap<PoolConfig, Map<string, NeedsCheck>>();

/** The needs are in the key, so that an answer about an earlier config never passes for this one's. */
function checkOf({ config }: Pass, pool: PoolConfig, host: string): NeedsCheck {
  const byHost = checks.get(pool) ?? new Map<string, NeedsCheck>();
  const known = byHost.get(host);
  if (known) return known;
  const { devices, shares } = hardwareOf(config, pool, host);
  // A NAT network is among the prerequisites, since drover makes it.
  const links = pool.networks.filter(({ nat }) => !nat).map((network) => attachmentOf(network, host));
  const needs = pool.metal
    ? { links: [], netboot: config.netboot }
    : {
        links,
        devices,
        shares,
        firmware: pool.image.firmware,
        filtered: pool.firewall && filteredLinks(pool, host),
      };
  const subject: PlanSubject = { key: `needs/${host}/${JSON.stringify(needs)}`, kind: 'host', name: host };
  const check: NeedsCheck = { subject, effect: { kind: 'checkNeeds', host, needs } };
  checks.set(pool, byHost.set(host, check));
  return check;
}

function poll(pass: Pass, { subject, effect }: NeedsCheck, interval: number): boolean {
  // Several pools and workers can share one check.
  if (pass.actions.some((action) => action.subject.key === subject.key)) return false;
  return pass.poll(subject, effect, interval).fresh;
}

/** Why a new worker of the pool could not start on this host now, by the latest that is known. */
export function hostObstacle(pass: Pass, pool: PoolConfig, host: string): Activity | undefined {
  const parts = prerequisites(pass, pool, host);
  const waiting = 'reason' in parts ? parts : undefined;
  if (waiting?.stuck) return waiting;
  const missing = pass.world.outcomes.get(checkOf(pass, pool, host).subject.key, 'checkNeeds')?.result;
  if (missing?.[0])
    return {
      reason: missing[0].reason,
      message: missing.map(({ message }) => message).join('; '),
      stuck: true,
    };
  return waiting ?? (missing ? undefined : { reason: 'Checking', message: `checking ${host}`, stuck: false });
}

/** Whether the host was checked just now. If it was not, it is checked again. */
export function isFreshlyChecked(pass: Pass, pool: PoolConfig, host: string): boolean {
  return poll(pass, checkOf(pass, pool, host), CLOSE_CHECK_EVERY);
}

/**
 * Why a worker on this host could not be deleted, for a successor that must wait for that. It reads other people's
 * storage, so it is asked only just before a removal.
 */
export function deletionObstacle(pass: Pass, host: string, when?: 'final'): Activity | undefined {
  const known = pass.host(host)?.warnings?.find(({ reason }) => reason === STORAGE_UNREADABLE);
  if (known) return { ...known, stuck: true };
  if (!when) return undefined;
  const subject: PlanSubject = { key: `needs/${host}/deletion`, kind: 'host', name: host };
  const effect = { kind: 'checkNeeds', host, needs: { links: [], deletion: true } } as const;
  const fresh = poll(pass, { subject, effect }, DELETION_CHECK_EVERY);
  const [found] = pass.world.outcomes.get(subject.key, effect.kind)?.result ?? [];
  if (found) return { ...found, stuck: true };
  return fresh ? undefined : { reason: 'Checking', message: `checking the storage of ${host}`, stuck: false };
}

/** Checks each pool's hosts ahead of need, and warns of those on which it could make no worker. */
export function planHostChecks(pass: Pass): void {
  for (const pool of templatesOf(pass.config)) {
    for (const host of availableHosts(pass, pool)) {
      const obstacle = hostObstacle(pass, pool, host);
      poll(pass, checkOf(pass, pool, host), obstacle?.stuck ? CLOSE_CHECK_EVERY : CHECK_EVERY);
      // One with a subject, such as an import, is reported as that.
      if (!obstacle?.stuck || 'subject' in obstacle) continue;
      const what = pool.members
        ? 'the control plane can make no member'
        : `the pool ${pool.name} can make no worker`;
      const message = `${what} on ${host}: ${obstacle.message}`;
      pass.warnings.push({ reason: obstacle.reason, message });
    }
  }
}
