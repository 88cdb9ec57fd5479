import type { Join } from '../../model/formats/history.ts';
import { isStandby, type Worker } from '../../model/formats/worker.ts';
import type { ObservedWorker } from '../plan/worker/observed-worker.ts';

interface Progress {
  /** When it passed each milestone so far, or null if drover was not watching then. */
  passed: (number | null)[];
  /** The last step could see its host and the cluster. */
  visible: boolean;
  failed: boolean;
}

/**
 * Times the stages of each join. A record has the time at which drover noticed a milestone, which after a restart or an
 * outage is too late. So a milestone counts only if the step before it saw that the worker had not passed it.
 */
export class JoinWatcher {
  readonly #joining = new Map<string, Progress>();
  /** When the last step was, or undefined if it is not to be relied on. */
  #lastStep: number | undefined;

  loseSight(): void {
    this.#lastStep = undefined;
    for (const progress of this.#joining.values()) progress.visible = false;
  }

  /** The joins that have ended since the last step. One that failed ends again if it then becomes Ready. */
  collect(
    observedWorkers: readonly Pick<ObservedWorker, 'worker' | 'reachableSince'>[],
    now: number,
  ): { pool: string; join: Join }[] {
    const before = new Map(this.#joining);
    this.#joining.clear();
    const ended: { pool: string; join: Join }[] = [];
    for (const { worker, reachableSince } of observedWorkers) {
      const { id, readyAt, failure, createdAt, slot } = worker;
      if (readyAt !== undefined && !before.has(id)) continue;
      const isNew = this.#lastStep !== undefined && createdAt >= this.#lastStep;
      const last = before.get(id) ?? { passed: [], visible: isNew, failed: failure !== null };
      const passed = [...last.passed];
      while (passed.length < milestonesPassed(worker)) passed.push(last.visible ? now : null);
      const failed = failure !== null;
      if (readyAt === undefined) this.#joining.set(id, { passed, visible: reachableSince !== null, failed });
      if (readyAt !== undefined || (failed && !last.failed && !isStandby(worker)))
        ended.push({ pool: slot.pool, join: joinOf(worker, passed, now) });
    }
    this.#lastStep = now;
    return ended;
  }
}

function milestonesPassed({ spec, poweredOnAt, joinedAt, readyAt }: Worker): number {
  return [spec, poweredOnAt, joinedAt, readyAt ?? null].findLastIndex((each) => each !== null) + 1;
}

function joinOf(worker: Worker, passed: Progress['passed'], now: number): Join {
  const { id, slot, createdAt, wokenAt, readyAt } = worker;
  const began = wokenAt ?? createdAt;
  // A standby was prepared before it was needed. A failure ends the stage that it is in, and leaves the rest empty.
  const ends = wokenAt === undefined ? passed : [wokenAt, wokenAt, ...passed.slice(2)];
  const [admitted = now, poweredOn = now, joined = now, ready = now] = ends;
  const between = (from: number | null, to: number | null): number | null =>
    from === null || to === null ? null : Math.max(0, Math.round(to - from));
  return {
    id,
    worker: slot.name,
    start: wokenAt === undefined ? 'cold' : 'standby',
    startedAt: new Date(began).toISOString(),
    outcome: readyAt === undefined ? 'failed' : 'ready',
    total: between(began, ready),
    stages: {
      waiting: between(began, admitted),
      preparing: between(admitted, poweredOn),
      booting: between(poweredOn, joined),
      starting: between(joined, ready),
    },
  };
}
