import { randomUUID } from 'node:crypto';
import { SECOND } from '../../common/units.ts';
import type { WebhookTarget } from '../../config/files/webhook.ts';
import type { EventResource } from '../../model/formats/api-resources.ts';
import type { QueuedNotification } from '../../model/formats/monitoring.ts';
import type { MonitoringSnapshot } from '../snapshot.ts';
import { type Alert, alertsOf, mayPersist } from './alerts.ts';
import { Outbox, type OutboxOptions } from './outbox.ts';

/**
 * Alerts are polled, since components change outside the loop and nothing signals that an outage has lasted
 * long enough.
 */
const EVALUATE_INTERVAL = SECOND;
const MAX_MESSAGE = 1500;

const keyOf = (type: string, subject: string): string => `${type}/${subject}`;

/** Sends one notification for each alert, however long it lasts and however often the daemon restarts. */
export class Webhook {
  readonly outbox: Outbox;
  readonly #options: OutboxOptions;
  readonly #snapshot: () => MonitoringSnapshot;
  /** Both by alert key: the alerts that have fired, and since when the others have been pending. */
  readonly #open: Map<string, QueuedNotification>;
  #pendingSince = new Map<string, number>();
  #target: WebhookTarget | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(snapshot: () => MonitoringSnapshot, options: OutboxOptions) {
    const notifications = options.store.notifications();
    const open = notifications.filter((queued) => queued.open);
    const due = notifications.filter((queued) => queued.due);
    this.#snapshot = snapshot;
    this.#options = options;
    this.#open = new Map(open.map((queued) => [keyOf(queued.notification.type, queued.subject), queued]));
    this.outbox = new Outbox(due, options);
  }

  configure(target: WebhookTarget | undefined): void {
    this.#target = target;
    this.outbox.configure(target);
    if (target) return;
    this.#pendingSince.clear();
    this.#resolve(() => true);
  }

  /** Call it whenever the snapshot may have changed. */
  evaluate(): void {
    clearTimeout(this.#timer);
    if (!this.#target) return;
    const snapshot = this.#snapshot();
    // Before the first step, the snapshot is empty and would resolve every alert.
    if (snapshot.services.length === 0) return;
    const seen = new Map(alertsOf(snapshot).map((each) => [keyOf(each.type, each.subject), each]));
    this.#resolve((key, queued) => !seen.has(key) && !mayPersist(queued, snapshot));
    const [pendingSince, fired, now] = [
      new Map<string, number>(),
      [] as QueuedNotification[],
      performance.now(),
    ];
    for (const [key, alert] of seen) {
      if (this.#open.has(key)) continue;
      const began = this.#pendingSince.get(key) ?? now;
      if (alert.mayBeTransient && now - began < this.#target.after) pendingSince.set(key, began);
      else {
        const queued = toQueuedNotification(alert, snapshot.config.name);
        this.#open.set(key, queued);
        fired.push(queued);
      }
    }
    this.#pendingSince = pendingSince;
    if (fired.length > 0) this.outbox.add(fired);
    const failing = [...this.#open.values()].some(
      ({ notification }) => notification.type === 'ComponentFailed',
    );
    if (pendingSince.size > 0 || failing) this.#timer = setTimeout(() => this.evaluate(), EVALUATE_INTERVAL);
  }

  /** Sends a `Requested` event, if the user wants those. It is no alert, so nothing stays open. */
  requested({ name, message }: EventResource, installation: string): void {
    if (!this.#target?.requests) return;
    const queued = toQueuedNotification({ type: 'Requested', subject: name, name, message }, installation);
    this.outbox.add([{ ...queued, open: false }]);
  }

  stop(): Promise<void> {
    this.#target = undefined;
    clearTimeout(this.#timer);
    return this.outbox.stop();
  }

  #resolve(hasEnded: (key: string, queued: QueuedNotification) => boolean): void {
    const ended = [...this.#open].filter(([key, queued]) => hasEnded(key, queued));
    for (const [key, queued] of ended) {
      queued.open = false;
      this.#open.delete(key);
    }
    this.#options.store.saveNotifications(ended.map(([, queued]) => queued));
  }
}

function toQueuedNotification(
  { type, subject, name, message: fullMessage }: Omit<Alert, 'mayBeTransient'>,
  installation: string,
): QueuedNotification {
  const message = fullMessage.slice(0, MAX_MESSAGE);
  const text = `drover ${installation}: ${message.replace(/\s+/g, ' ')}`;
  const time = new Date().toISOString();
  const notification = { id: randomUUID(), time, installation, type, name, message, text };
  return { subject, open: true, due: true, notification };
}
