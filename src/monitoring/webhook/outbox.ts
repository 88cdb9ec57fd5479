import { setTimeout as sleep } from 'node:timers/promises';
import { backoff } from '../../common/backoff.ts';
import type { FailureInfo } from '../../common/fault.ts';
import { InterruptibleSleep } from '../../common/interruptible-sleep.ts';
import type { Log } from '../../common/log.ts';
import { pluralize } from '../../common/text.ts';
import { DAY, formatDuration, MINUTE, SECOND } from '../../common/units.ts';
import type { WebhookTarget } from '../../config/files/webhook.ts';
import type { NotificationStore, QueuedNotification } from '../../model/formats/monitoring.ts';
import type { DeliveryResult } from '../metrics.ts';
import { type DeliveryFailure, post } from './post.ts';

export const LIMITS = {
  queue: 500,
  answer: 10 * SECOND,
  firstRetry: SECOND,
  lastRetry: 5 * MINUTE,
  age: DAY,
};
/** How long a stop waits for a response in flight. Without it, the next start would send the notification again. */
const STOP_GRACE = 2 * SECOND;

/** A backoff. `at` is by `performance.now()`. */
interface Retry {
  readonly failures: number;
  readonly at: number;
}

const AT_ONCE: Retry = { failures: 0, at: 0 };

export interface OutboxOptions {
  store: NotificationStore;
  count(result: DeliveryResult): void;
  log: Log;
  limits?: typeof LIMITS;
}

/**
 * Delivers notifications one at a time, oldest first. Each is on disk from before it is sent until it is
 * accepted. One that the receiver rejects gives way to those that it has not.
 */
export class Outbox {
  readonly #options: OutboxOptions;
  readonly #limits: typeof LIMITS;
  readonly #retrySleep = new InterruptibleSleep();
  readonly #abort = new AbortController();
  readonly #queue: Set<QueuedNotification>;
  readonly #rejected = new Set<QueuedNotification>();
  #target: WebhookTarget | undefined;
  #running: Promise<void> | undefined;
  #stopped = false;
  /** The first holds up every notification, and the second only the rejected ones. */
  #receiverRetry = AT_ONCE;
  #rejectedRetry = AT_ONCE;
  #cause = '';
  #dropped = 0;

  constructor(due: QueuedNotification[], options: OutboxOptions) {
    this.#queue = new Set(due);
    this.#options = options;
    this.#limits = options.limits ?? LIMITS;
  }

  get length(): number {
    return this.#queue.size;
  }

  /** What is due is tried again at once, or forgotten if there is no longer a webhook. */
  configure(target: WebhookTarget | undefined): void {
    this.#target = target;
    this.#receiverRetry = AT_ONCE;
    this.#rejectedRetry = AT_ONCE;
    this.#dropped = 0;
    if (!target) this.#dequeue([...this.#queue]);
    if (this.#running) this.#retrySleep.interrupt();
    this.#start();
  }

  add(notifications: readonly QueuedNotification[]): void {
    this.#options.store.saveNotifications(notifications);
    for (const queued of notifications) this.#queue.add(queued);
    const excess = this.#queue.size - this.#limits.queue;
    if (excess > 0) this.#drop([...this.#queue].sort(requestsFirst).slice(0, excess), 'the queue is full');
    if (this.#running) this.#retrySleep.interrupt();
    this.#start();
  }

  warnings(): FailureInfo[] {
    const failing = `the webhook is failing, with ${pluralize(this.length, 'notification')} waiting: ${this.#cause}`;
    const dropped = `the webhook has missed ${pluralize(this.#dropped, 'notification')} for good; see \`drover get events\`, and reload to clear this`;
    return [
      ...(this.#cause && this.length > 0 ? [{ reason: 'WebhookFailing', message: failing }] : []),
      ...(this.#dropped > 0 ? [{ reason: 'WebhookDropped', message: dropped }] : []),
    ];
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#retrySleep.interrupt();
    await Promise.race([this.#running, sleep(STOP_GRACE, undefined, { ref: false })]);
    this.#abort.abort();
    await this.#running;
  }

  #start(): void {
    if (this.#running || this.#stopped || !this.#target || this.length === 0) return;
    this.#running = this.#run().finally(() => {
      this.#running = undefined;
      this.#start();
    });
  }

  async #run(): Promise<void> {
    const untried = [...this.#queue].find((each) => !this.#rejected.has(each));
    const [queued] = untried ? [untried] : this.#queue;
    if (!queued || !this.#target) return;
    const notBefore = Math.max(this.#receiverRetry.at, untried ? 0 : this.#rejectedRetry.at);
    if (notBefore > performance.now()) return this.#retrySleep.wait(notBefore - performance.now());
    const failure = await post(this.#target, queued.notification, this.#limits.answer, this.#abort.signal);
    if (failure && this.#stopped) return;
    this.#options.count(failure ? 'failed' : 'delivered');
    if (failure) this.#failed(queued, failure);
    else this.#delivered(queued);
  }

  #delivered(queued: QueuedNotification): void {
    this.#receiverRetry = AT_ONCE;
    if (this.#rejected.has(queued)) this.#rejectedRetry = AT_ONCE;
    this.#dequeue([queued]);
    if (this.#rejected.size === 0) this.#cause = '';
  }

  #failed(queued: QueuedNotification, { cause, rejected, retryAfter }: DeliveryFailure): void {
    if (cause !== this.#cause) this.#options.log.warn({ cause }, 'the webhook is failing; retrying');
    this.#cause = cause;
    if (rejected) this.#rejectedRetry = this.#postpone(this.#rejectedRetry, retryAfter);
    else this.#receiverRetry = this.#postpone(this.#receiverRetry, retryAfter);
    // To the back of the queue, so that the rejected ones take turns.
    if (rejected && this.#queue.delete(queued)) {
      this.#queue.add(queued);
      this.#rejected.add(queued);
    }
    const { age } = this.#limits;
    const old = [...this.#queue].filter(
      ({ notification }) => Date.now() - Date.parse(notification.time) > age,
    );
    if (old.length > 0) this.#drop(old, `not delivered within ${formatDuration(age)}`);
  }

  #postpone({ failures }: Retry, retryAfter = 0): Retry {
    const { firstRetry, lastRetry } = this.#limits;
    const wait = Math.max(retryAfter, backoff(failures + 1, firstRetry, lastRetry));
    return { failures: failures + 1, at: performance.now() + wait };
  }

  #drop(notifications: QueuedNotification[], cause: string): void {
    this.#options.log.warn({ cause }, `dropped ${pluralize(notifications.length, 'notification')}`);
    this.#dropped += notifications.length;
    for (const _ of notifications) this.#options.count('dropped');
    this.#dequeue(notifications);
  }

  #dequeue(notifications: QueuedNotification[]): void {
    for (const queued of notifications) {
      queued.due = false;
      this.#queue.delete(queued);
      this.#rejected.delete(queued);
    }
    if (this.#rejected.size === 0) this.#rejectedRetry = AT_ONCE;
    this.#options.store.saveNotifications(notifications);
  }
}

/** So that a busy script does not push an alert out of a full queue. */
function requestsFirst(a: QueuedNotification, b: QueuedNotification): number {
  return Number(b.notification.type === 'Requested') - Number(a.notification.type === 'Requested');
}
