import { z } from 'zod';
import type {
  ControlPlaneResource,
  HostResource,
  PoolResource,
  StatusResource,
  WorkerResource,
} from './api-resources.ts';

export type ServiceKind = StatusResource['services'][number]['kind'];

/** The latest plan, as users see it. */
export interface StatusOverview {
  workers: readonly Omit<WorkerResource, 'certificateExpiry'>[];
  controlPlane?: ControlPlaneResource;
  pools: readonly PoolResource[];
  hosts: readonly HostResource[];
  services: Readonly<StatusResource['services']>;
  /** Why repair is paused, if it is. An unreachable cluster does not count, since `services` reports that. */
  repairPause: string | undefined;
  /** The daemon has only just started, so it may not have found every problem again yet. */
  warmingUp: boolean;
}

/** How long a worker took to become Ready for the first time. */
export interface TimeToReady {
  pool: string;
  start: 'cold' | 'standby';
  /** Since it was created, or woken. */
  ms: number;
}

// These schemas are a stored format, and receivers depend on the first: add optional fields, change none.

const notificationSchema = z.object({
  id: z.string(),
  time: z.iso.datetime(),
  installation: z.string(),
  type: z.enum([
    'WorkerFailed',
    'DrainStuck',
    'RepairPaused',
    'ServiceDown',
    'ComponentFailed',
    'NeedsAttention',
    'MemberFailed',
    'QuorumLost',
    'Requested',
  ]),
  name: z.string(),
  message: z.string(),
  text: z.string(),
});

/** A notification and its delivery state. It is kept until it is neither open nor due. */
export const queuedNotificationSchema = z.object({
  /** With the notification's type, it identifies the alert. */
  subject: z.string(),
  /** Its alert has not been seen to resolve. */
  open: z.boolean(),
  /** It is still to be delivered. */
  due: z.boolean(),
  notification: notificationSchema,
});

export type Notification = z.infer<typeof notificationSchema>;
export type QueuedNotification = z.infer<typeof queuedNotificationSchema>;

/** Never throws: a full disk is just when a notification should still go out. */
export interface NotificationStore {
  /** Oldest first. */
  notifications(): QueuedNotification[];
  saveNotifications(notifications: readonly QueuedNotification[]): void;
}

/** By key: a state, and when it began. A stored format. */
export const storedAgesSchema = z.record(z.string(), z.tuple([z.string(), z.number()]));

export type StoredAges = z.infer<typeof storedAgesSchema>;

/** Never throws, and may write a moment later. No decision depends on an age. */
export interface AgeStore {
  load(): StoredAges;
  save(read: () => StoredAges): void;
}
