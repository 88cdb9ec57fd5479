import { Fault, messageOf } from '../common/fault.ts';
import { compareVersions } from '../common/kubernetes/version.ts';
import { SECOND } from '../common/units.ts';
import { adminKubeconfig, oidcKubeconfig } from '../members/kubeconfigs.ts';
import type {
  ControlPlaneResource,
  KubeconfigResource,
  MemberResource,
  RestoreResource,
  SnapshotResource,
} from '../model/formats/api-resources.ts';
import type { ControlPlaneRecord } from '../model/formats/control-plane.ts';
import type { NewEvent } from '../model/formats/records.ts';
import { type ControlPlaneOperations, Refusal } from '../model/ports/operations.ts';
import {
  parseSnapshotName,
  type SnapshotInfo,
  type SnapshotLocation,
  type Snapshots,
  shortClusterId,
} from '../model/ports/snapshots.ts';
import { CONTROL_PLANE_SUBJECT } from '../reconcile/control-plane/observe.ts';
import { locationsOf, SNAPSHOT_SUBJECTS, snapshotRequest } from '../reconcile/control-plane/snapshots.ts';
import type { Engine } from '../reconcile/engine.ts';
import { planIsolatingErrors } from '../reconcile/plan/plan.ts';
import { eventFor } from '../reconcile/plan/worker/observed-worker.ts';
import * as requests from '../reconcile/requests/control-plane.ts';
import type { RecordChanges } from '../reconcile/requests/pools-and-workers.ts';
import type { StatusCache } from '../reconcile/status/status-cache.ts';

export interface ControlPlaneOptions {
  engine: Engine;
  statusCache: StatusCache;
  snapshots: Snapshots | undefined;
  record(changes: RecordChanges): void;
  report(event: NewEvent): void;
  wake(): void;
}

const unwatched = (): void => {};

export class DaemonControlPlane implements ControlPlaneOperations {
  readonly #options: ControlPlaneOptions;

  constructor(options: ControlPlaneOptions) {
    this.#options = options;
  }

  status(): ControlPlaneResource {
    const { engine, statusCache } = this.#options;
    requests.requireControlPlane(engine.world());
    if (statusCache.controlPlane) return statusCache.controlPlane;
    throw new Refusal('unavailable', 'NotReady', 'drover has only just started; try again');
  }

  member(name: string): MemberResource {
    const { members } = this.status();
    const { id } = requests.memberNamed(this.#options.engine.world(), name);
    const member = members.find((each) => each.id === id);
    if (member) return member;
    throw new Refusal('unavailable', 'NotReady', `${name} cannot be planned; see \`drover status\``);
  }

  replaceMember(name: string, force: boolean): MemberResource {
    const before = this.member(name);
    this.#options.record(requests.replaceMember(this.#options.engine.world(), name, force));
    // One that had never been started is gone at once.
    const after = this.status().members.find(({ id }) => id === before.id);
    return after ?? { ...before, phase: 'Deleting', message: '' };
  }

  async snapshots(): Promise<{ items: SnapshotResource[]; warnings: string[] }> {
    const found = new Map<string, SnapshotResource>();
    const warnings: string[] = [];
    for (const location of locationsOf(requests.requireControlPlane(this.#options.engine.world()))) {
      const listed = await this.#store()
        .list(location)
        .catch((error) => void warnings.push(messageOf(error)));
      for (const snapshot of listed ?? []) {
        const known = found.get(snapshot.name);
        if (known) known.locations.push(location);
        else found.set(snapshot.name, this.#resourceOf(snapshot, [location]));
      }
    }
    return { items: [...found.values()].sort((a, b) => a.name.localeCompare(b.name)), warnings };
  }

  async snapshot(): Promise<SnapshotResource & { warnings: string[] }> {
    const { engine, report } = this.#options;
    const settings = requests.requireControlPlane(engine.world());
    const plane = planIsolatingErrors(engine.world()).controlPlane;
    const request = plane && snapshotRequest(plane, 'manual');
    if (!request)
      throw new Refusal(
        'unavailable',
        'NoQuorum',
        'no member is healthy, so no snapshot can be taken; see `drover status`',
      );
    const taken = await asRefusal(this.#store().take(request.via, request.manifest, unwatched));
    report(eventFor(SNAPSHOT_SUBJECTS.local, 'SnapshotTaken', `took a snapshot, as asked: ${taken.name}`));
    const warnings: string[] = [];
    if (settings.snapshots.s3)
      await this.#store()
        .upload(taken.name, unwatched)
        .catch((error) =>
          warnings.push(`it is not in S3 yet, and drover will go on trying: ${messageOf(error)}`),
        );
    this.#listAgain();
    return { ...this.#resourceOf(taken, warnings.length > 0 ? ['local'] : locationsOf(settings)), warnings };
  }

  async restore(from: string, dryRun: boolean): Promise<RestoreResource> {
    const { engine, record } = this.#options;
    const settings = requests.requireControlPlane(engine.world());
    const snapshot = parseSnapshotName(from) && (await asRefusal(this.#store().open(from, unwatched)));
    const changes = snapshot
      ? requests.restoreSnapshot(engine.world(), snapshot)
      : requests.restoreDisk(engine.world(), from);
    const [write] = changes?.writes ?? [];
    const version = write?.kind === 'putControlPlane' && write.controlPlane.restore?.version;
    if (!changes || !version)
      throw new Refusal(
        'notFound',
        'SnapshotNotFound',
        `there is no snapshot, member or etcd disk named ${from}; \`drover get snapshots\` lists the snapshots`,
      );
    const { members, quorum } = this.status();
    const warnings = [
      ...(quorum
        ? [
            'the cluster is still running. drover takes a snapshot of it first, with which you can undo the restore',
          ]
        : []),
      ...(compareVersions(version, settings.version) < 0
        ? [
            `it is restored at ${version}. Set cluster.version to that, or the next reload or restart upgrades to ${settings.version}`,
          ]
        : []),
    ];
    if (!dryRun) record(changes);
    this.#listAgain();
    const time = snapshot ? new Date(snapshot.manifest.time).toISOString() : null;
    return { from, time, version, replaces: members.map(({ name }) => name), warnings };
  }

  async kubeconfig(user: 'admin' | 'oidc', seconds: number): Promise<KubeconfigResource> {
    const world = this.#options.engine.world();
    const settings = requests.requireControlPlane(world);
    const { identity } = this.#record();
    if (user === 'admin') {
      const made = await adminKubeconfig(world.config.name, settings, identity, world.now + seconds * SECOND);
      const message = `issued an administrator's kubeconfig, which works until ${made.expiresAt}`;
      this.#options.report(eventFor(CONTROL_PLANE_SUBJECT, 'KubeconfigIssued', message));
      return made;
    }
    const kubeconfig = oidcKubeconfig(world.config.name, settings, identity);
    if (kubeconfig) return kubeconfig;
    throw new Refusal('notFound', 'NoOidc', 'the config has no controlPlane.apiServer.oidc');
  }

  #record(): ControlPlaneRecord {
    const record = this.#options.engine.world().records.controlPlane;
    if (record) return record;
    throw new Refusal('unavailable', 'NoCluster', `the cluster has no keys yet: ${this.status().message}`);
  }

  #store(): Snapshots {
    if (this.#options.snapshots) return this.#options.snapshots;
    throw new Fault('NotConfigured', 'controlPlane is not in the config');
  }

  /** The planner did not make this change, so it must be told of it. */
  #listAgain(): void {
    for (const { key } of Object.values(SNAPSHOT_SUBJECTS))
      this.#options.engine.outcomes.expire(key, 'listSnapshots');
    this.#options.wake();
  }

  #resourceOf(
    { name, time, reason, version, size, cluster }: SnapshotInfo,
    locations: SnapshotLocation[],
  ): SnapshotResource {
    const id = this.#options.engine.world().records.controlPlane?.identity.id;
    const foreign = id !== undefined && shortClusterId(id) !== cluster;
    return { name, time: new Date(time).toISOString(), reason, version, size, locations, foreign };
  }
}

async function asRefusal<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    const kind =
      error.reason === 'SnapshotNotFound'
        ? 'notFound'
        : ['SnapshotDamaged', 'WrongPassphrase'].includes(error.reason)
          ? 'impossible'
          : 'unavailable';
    throw new Refusal(kind, error.reason, error.message);
  }
}
