import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../common/units.ts';
import { caCertHash } from '../csr/ca-hash.ts';
import type { JoinTokenResource } from '../model/formats/api-resources.ts';
import { Refusal } from '../model/ports/operations.ts';
import type { Engine } from '../reconcile/engine.ts';
import { sharedExpiry } from '../reconcile/plan/join-tokens.ts';
import { type RecordChanges, rotateSharedToken } from '../reconcile/requests/pools-and-workers.ts';

const ROTATION_WAIT = 15 * SECOND;

export function currentJoinToken(engine: Engine): JoinTokenResource {
  const token = liveToken(engine);
  if (token) return token;
  throw new Refusal(
    'unavailable',
    'TokenNotLive',
    'the shared token is not in the cluster yet; see `drover status`',
  );
}

/** Resolves once the new token works. */
export async function rotateJoinToken(
  engine: Engine,
  record: (changes: RecordChanges) => void,
): Promise<JoinTokenResource> {
  // Refuses before anything is recorded, if there is no shared token or no cluster.
  liveToken(engine);
  record(rotateSharedToken(engine.world()));
  for (const deadline = Date.now() + ROTATION_WAIT; !liveToken(engine) && Date.now() < deadline; )
    await sleep(20);
  return currentJoinToken(engine);
}

/** The current shared token, once the cluster has it. */
function liveToken(engine: Engine): JoinTokenResource | undefined {
  const { config, records, cluster } = engine.world();
  const schedule = config.bootstrap.sharedToken;
  if (!schedule)
    throw new Refusal('notFound', 'NoSharedToken', 'there is no shared token; set bootstrap.sharedToken');
  if (!cluster.known) throw new Refusal('unavailable', cluster.failure.reason, cluster.failure.message);
  const token = [...records.sharedTokens.values()].find(({ replacedAt }) => replacedAt === null);
  if (!token || !cluster.value.tokens.has(token.id)) return undefined;
  const { server, caPem } = cluster.value.facts;
  return {
    token: `${token.id}.${token.secret}`,
    endpoint: config.cluster.endpoint ?? server,
    caCertHash: caCertHash(caPem),
    rotatesAt: new Date(token.createdAt + schedule.rotateEvery).toISOString(),
    expiresAt: new Date(sharedExpiry(token, schedule)).toISOString(),
  };
}
