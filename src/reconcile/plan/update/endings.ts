// How an update ends: well, or by putting the worker back as it was.
import { formatDuration } from '../../../common/units.ts';
import type { AdmittedWorker, Update, Worker, WorkerSpec } from '../../../model/formats/worker.ts';
import type { Pass } from '../../pass.ts';
import { withUnknownInputs } from '../pool/staleness.ts';
import { eventFor, type ObservedWorker, updateWorker } from '../worker/observed-worker.ts';
import { REBOOT } from './queue.ts';
import { partOf, targetFingerprint } from './settings.ts';

export function finish(pass: Pass, observed: ObservedWorker, { at, settings, undoing }: Update): void {
  const took = formatDuration(pass.now - at);
  const [reason, message] = undoing
    ? ['PutBack', 'it is back as it was, and Ready']
    : settings.length > 0
      ? ['Updated', `Ready with its new ${settings.join(', ')}, after ${took}`]
      : ['Rebooted', `Ready again, after ${took}`];
  const mended = !undoing && (settings.length > 0 || observed.worker.updateFailure?.target === REBOOT);
  const changes = { update: undefined, ...(mended && { updateFailure: undefined }) };
  updateWorker(pass, observed, changes, eventFor(observed.subject, reason, message));
}

/** A change is undone. A reboot or an undo has nothing to go back to, so the worker is left to repair. */
export function fail(
  pass: Pass,
  observed: ObservedWorker,
  worker: AdmittedWorker,
  update: Update,
  cause: string,
): void {
  const { subject, pool } = observed;
  const { settings, undoing } = update;
  const what = undoing
    ? 'could not be put back'
    : settings.length > 0
      ? `failed with its new ${settings.join(', ')}`
      : 'did not come back from its reboot';
  const earlier = undoing && worker.updateFailure ? `${worker.updateFailure.message}, and ` : '';
  const target =
    (undoing && worker.updateFailure?.target) ||
    (pool && settings.length > 0 ? targetFingerprint(pool) : REBOOT);
  const updateFailure = {
    at: pass.now,
    reason: 'UpdateFailed',
    message: `${earlier}${what}: ${cause}`,
    target,
  };
  const changes =
    undoing || settings.length === 0
      ? { update: undefined, spec: halfChanged(worker, update) }
      : reversed(pass, worker, update);
  updateWorker(
    pass,
    observed,
    { ...changes, updateFailure },
    eventFor(subject, 'UpdateFailed', `it ${what}: ${cause}`, 'Warning'),
  );
}

/** Undoes a change that the config no longer asks for. That is no failure. */
export function giveUp(pass: Pass, observed: ObservedWorker, worker: AdmittedWorker, update: Update): void {
  updateWorker(
    pass,
    observed,
    reversed(pass, worker, update),
    eventFor(observed.subject, 'PuttingBack', 'putting it back: the config has changed again'),
  );
}

/** What an undo did not reach may have either value, so it is out of date even if the config is reverted. */
function halfChanged({ spec }: AdmittedWorker, { stage, settings, guest, from }: Update): WorkerSpec {
  const unknown = settings.filter((setting) =>
    partOf(setting) === 'vm' ? stage === 'stopping' && /^(cpus|memory)$/.test(setting) : guest === 'due',
  );
  return from && unknown.length > 0 ? withUnknownInputs(spec, from, unknown) : spec;
}

function reversed({ now }: Pass, { spec }: AdmittedWorker, update: Update): Partial<Worker> {
  const touched = update.guest === 'done' || update.stage === 'applying';
  const grown = update.bootId !== undefined && {
    disk: spec.disk,
    ...(spec.dataDisks && { dataDisks: spec.dataDisks }),
  };
  return {
    // A disk that has grown cannot shrink. With its old fingerprint, the worker still counts as it did.
    spec: { ...(update.from ?? spec), ...grown },
    update: {
      ...update,
      stage: 'stopping',
      since: now,
      from: spec,
      undoing: true,
      guest: touched ? 'due' : undefined,
    },
  };
}
