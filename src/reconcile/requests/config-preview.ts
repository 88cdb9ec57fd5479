import { changesBetween } from '../../config/changes.ts';
import { type Config, isUrl } from '../../config/config.ts';
import type { PlanResource } from '../../model/formats/plan-resource.ts';
import { isStandby } from '../../model/formats/worker.ts';
import { Refusal } from '../../model/ports/operations.ts';
import { CONTROL_PLANE_SUBJECT } from '../control-plane/observe.ts';
import { READ_ONLY_EFFECTS, textsFor, withReason } from '../effects.ts';
import type { Engine } from '../engine.ts';
import { digestSubject } from '../plan/host/images.ts';
import { describeError, type Plan, planIsolatingErrors } from '../plan/plan.ts';
import { isDueForRoll } from '../plan/pool/rolling-update.ts';
import { stallsIn } from '../plan/pool/size.ts';
import { outOfDate } from '../plan/pool/staleness.ts';
import type { World } from '../world.ts';
import { controlPlaneRefusals, previewControlPlane } from './control-plane-preview.ts';
import { outcomesFor } from './dry-run.ts';
import { hostRefusals, hostsUnder, hostWarnings } from './host-changes.ts';
import { isRolled, planOnCopy } from './plan-on-copy.ts';
import { previewUpdates } from './update-preview.ts';

/** What a config would do, found by running the planner on a copy of the records. Refuses one that cannot be applied. */
export function preview(
  engine: Engine,
  config: Config,
  digests: ReadonlyMap<string, string>,
  outcomes = outcomesFor(engine, config, digests),
): Omit<PlanResource, 'digest'> {
  const now = engine.world();
  const changes = [
    ...changesBetween(now.config, config, 'withValues'),
    ...changedImageFiles(now, config, digests),
  ];
  checkApplicable(now, config, changes);

  const hosts = hostsUnder(now, config);
  const { last, events } = planOnCopy({ ...now, config, hosts, outcomes, configuredAt: now.now });
  const current = planIsolatingErrors(now);
  refuseNewErrors(current, last);
  const existing = last.observedWorkers.filter(
    ({ worker }) => !isStandby(worker) && now.records.workers.get(worker.id)?.removal === null,
  );
  const replaced = existing.filter(isRolled);
  const removed = existing.filter((observed) => observed.worker.removal && !isRolled(observed));
  const effects = last.pass.actions.filter(
    ({ effect }) =>
      !READ_ONLY_EFFECTS.has(effect.kind) && effect.kind !== 'publishDns' && effect.kind !== 'pointName',
  );
  const stalls = [...last.stalls].flatMap(([name, each]) =>
    stallsIn(each).map(({ message }) => `pool ${name}: ${message}`),
  );
  const waiting = last.observedWorkers.flatMap(({ worker, subject }) => {
    const activity = last.pass.activities.get(subject.key);
    return !worker.spec && activity?.stuck && !last.pass.hasFailed(subject)
      ? `${subject.name} would stay Pending: ${activity.message}`
      : [];
  });
  // A pool's error is among its stalls.
  const errors = last.errors.flatMap((failed) =>
    failed.subject.kind === 'pool' ? [] : `${failed.subject.name}: ${describeError(failed)}`,
  );
  const updates = previewUpdates(last.pass, existing);
  const stale = existing.flatMap((observed) => {
    const settings = outOfDate(observed.staleness).join(', ');
    if (observed.worker.removal || !settings || updates.handled.has(observed.worker.id)) return [];
    const message = isDueForRoll(observed)
      ? `replace it: it is out of date in ${settings}`
      : `mark it out of date in ${settings}`;
    return { ...observed.subject, message };
  });
  const members = previewControlPlane(now, last.controlPlane);
  const actions = effects.map(({ subject, effect, why }) => ({
    ...subject,
    message: withReason(textsFor(effect, config.machines)[0], why),
  }));
  const steps = [
    // Whatever needs an image or a bundle waits for it.
    ...actions.filter(({ kind }) => kind === 'image'),
    ...members.steps,
    ...events.flatMap((event) => {
      const message = event.reason === 'Created' ? `create it, ${event.message}` : event.message;
      return event.type === 'Normal' ? { ...event, message } : [];
    }),
    ...updates.steps,
    ...stale,
    ...actions.filter(({ kind }) => kind !== 'image'),
  ];
  return {
    changes,
    steps: steps.map(({ kind, name, message }) => ({ kind, name, message })),
    removes: [...members.removes, ...removed.map(({ subject }) => subject.name)],
    replaces: [...members.replaces, ...replaced.map(({ subject }) => subject.name)],
    restarts: updates.restarts,
    sizes: differingSizes(now, last),
    warnings: [
      ...config.warnings,
      ...hostWarnings(now, config),
      ...members.warnings,
      ...updates.warnings,
      ...unreachableWarnings(now, hosts),
      ...stalls,
      ...waiting,
      ...errors,
      ...newWarnings(current, last),
      ...events.flatMap(({ type, kind, name, message }) =>
        type === 'Warning' ? `${kind} ${name}: ${message}` : [],
      ),
      ...(replaced.length + members.replaces.length + updates.restarts.length > 0
        ? unverifiedDownloads(last)
        : []),
    ],
  };
}

function differingSizes({ records }: World, { pass }: Plan): PlanResource['sizes'] {
  return [...pass.config.pools.values()].flatMap(
    ({ name: pool, replicas: file, writtenKeys, autoscale, schedule }) => {
      const live = records.pools.get(pool)?.replicas;
      if (live === undefined || live === file || !writtenKeys.includes('replicas')) return [];
      return {
        pool,
        live,
        file,
        after: pass.poolRecord(pool)?.replicas ?? live,
        autoscaled: autoscale !== undefined,
        ...(schedule.length > 0 && { scheduled: true }),
      };
    },
  );
}

function newWarnings(current: Plan, next: Plan): string[] {
  const messagesOf = ({ pass }: Plan): string[] =>
    [
      ...pass.warnings,
      ...[...pass.activities.values()].filter(
        ({ stuck, subject }) => stuck && (subject.kind === 'image' || subject === CONTROL_PLANE_SUBJECT),
      ),
    ].map(({ message }) => message);
  const known = messagesOf(current);
  return messagesOf(next).filter((message) => !known.includes(message));
}

function unverifiedDownloads({ pass }: Plan): string[] {
  const downloads = pass.actions.filter(
    ({ effect }) =>
      effect.kind === 'fetchBundle' || (effect.kind === 'importImage' && isUrl(effect.image.source)),
  );
  return [...new Set(downloads.map(({ subject }) => subject.name))].map(
    (name) =>
      `${name} is still to be downloaded and verified, and no worker is replaced or restarted until it has been`,
  );
}

function changedImageFiles(
  { config: old, outcomes }: World,
  config: Config,
  digests: ReadonlyMap<string, string>,
): PlanResource['changes'] {
  return [...config.images.values()].flatMap((image) => {
    const before = outcomes.get(digestSubject(image).key, 'digestImage')?.result;
    const after = digests.get(image.source);
    const wasListed = [...old.images.values()].some(({ source }) => source === image.source);
    const swapped = before && after && before !== after && wasListed;
    return swapped ? { key: `images.${image.name}.source`, change: 'rolls', contents: true } : [];
  });
}

/** What could not be planned is missing from `removes` and `replaces`, so nobody would be asked about it. */
function refuseNewErrors(current: Plan, { errors }: Plan): void {
  const known = new Set(current.errors.map(({ subject }) => subject.key));
  const added = errors.filter(({ subject }) => !known.has(subject.key));
  const causes = added.map((failed) => `${failed.subject.name}: ${describeError(failed)}`);
  if (causes.length > 0) throw new Refusal('impossible', 'PlanningFailed', causes.join('\n'));
}

function unreachableWarnings({ hosts, cluster }: World, kept: World['hosts']): string[] {
  const views = [...kept.values()];
  const names = [...hosts].flatMap(([name, view]) => (view.known || !views.includes(view) ? [] : name));
  if (!cluster.known) names.push('the cluster');
  return names.map((name) => `${name} cannot be seen, so more may change than is listed`);
}

function checkApplicable(world: World, config: Config, changes: PlanResource['changes']): void {
  const { config: old, records } = world;
  // The endpoint's address is fixed only once there is a cluster.
  const refused = changes.filter(({ key, change }) => change === 'refused' && key !== 'controlPlane.address');
  const causes = [
    ...refused.map(({ key }) => `${key} cannot change`),
    ...controlPlaneRefusals(world, config),
    ...hostRefusals(world, config),
  ];
  const inUse = new Set(
    [...records.workers.values()].flatMap((worker) => (isStandby(worker) ? [] : worker.slot.pool)),
  );
  for (const name of inUse) {
    if (!old.pools.has(name) || config.pools.has(name)) continue;
    causes.push(
      `the pool ${name} still has workers; run \`drover scale ${name} 0 --wait\` before taking it out`,
    );
  }
  if (causes.length > 0) throw new Refusal('impossible', 'ChangeRefused', causes.join('\n'));
}

/** A file that was cut short can leave a pool with no keys, and its workers would be rolled to the defaults. */
export function refuseEmptiedPools({ config: old, records }: World, config: Config): void {
  const inUse = new Set([...records.workers.values()].map(({ slot }) => slot.pool));
  const emptied = [...inUse].filter(
    (name) =>
      config.pools.get(name)?.writtenKeys.length === 0 &&
      old.pools.get(name)?.writtenKeys.some((key) => key !== 'replicas'),
  );
  if (emptied.length === 0) return;
  const message = `the pool ${emptied.join(', ')} has lost all its keys, as in a file that was cut short. If that is meant, confirm it with \`drover reload\``;
  throw new Refusal('impossible', 'ConfirmationNeeded', message);
}
