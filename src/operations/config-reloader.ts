import { createHmac, randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import { CoalescingQueue } from '../common/coalescing-queue.ts';
import { type FailureInfo, toFailureInfo } from '../common/fault.ts';
import { toJson } from '../common/json.ts';
import { SerialQueue } from '../common/serial-queue.ts';
import { keepCopies } from '../common/systemd-credentials.ts';
import { formatList } from '../common/text.ts';
import { type ConfigChange, changesBetween } from '../config/changes.ts';
import type { Config } from '../config/config.ts';
import { loadCandidate } from '../config-loader/candidate.ts';
import { loadConfigInHelper } from '../config-loader/helper-process/client.ts';
import type { LoadedConfig } from '../config-loader/load.ts';
import type { DaemonConfig } from '../config-loader/root-reader/client.ts';
import type { Candidate, PlanResource } from '../model/formats/plan-resource.ts';
import type { NewEvent } from '../model/formats/records.ts';
import { Refusal } from '../model/ports/operations.ts';
import type { Engine } from '../reconcile/engine.ts';
import type { EffectOutcomes } from '../reconcile/execute/outcomes.ts';
import type { LocalSystem } from '../reconcile/execute/ports.ts';
import { preview, refuseEmptiedPools } from '../reconcile/requests/config-preview.ts';
import { dryRun } from '../reconcile/requests/dry-run.ts';
import type { ConfigHolder } from './config-holder.ts';

interface SandboxGap {
  message: string;
  /** No machine could be installed. */
  stopsMachines: boolean;
}

export interface ConfigReloaderOptions {
  configPath: string;
  /** Gets a new config just after the engine does, and passes it to everything else. */
  configHolder: ConfigHolder;
  engine: Engine;
  local: LocalSystem;
  /** The kubeconfig's at the start, which a reload does not change. */
  server: string | undefined;
  report(event: NewEvent): void;
  previewComponents(config: Config): Promise<Pick<PlanResource, 'steps' | 'warnings'>>;
  /** Does the waiting that applying this config would need, so that it can then be applied at once. */
  prepare(config: Config): Promise<void>;
  /** What the systemd service lacks for this config. */
  sandboxGaps(config: Config): Promise<SandboxGap[]>;
}

/** A config that has been read, with what was found out about it. */
interface Considered extends LoadedConfig {
  /** By path, of the image files that have no checksum. */
  digests: Map<string, string>;
  gaps: SandboxGap[];
}

const EVENT_SUBJECT = { kind: 'system', name: 'config' } as const;
const KUBECONFIG = 'cluster.kubeconfig';

/** Reads the config file again, to show what it would change or to apply it whole. */
export class ConfigReloader {
  readonly #options: ConfigReloaderOptions;
  readonly #startupConfig: Config;
  readonly #loads = new CoalescingQueue<DaemonConfig>();
  readonly #plans = new CoalescingQueue<PlanResource>();
  readonly #candidates = new SerialQueue();
  readonly #reloads = new CoalescingQueue<PlanResource>();
  /** A plan's digest covers secrets, and a plain hash would let a reader of it test guesses. */
  readonly #digestKey = randomBytes(32);
  #lastRefusal: FailureInfo | null = null;
  #awaitingRestart: string[] = [];

  constructor(options: ConfigReloaderOptions) {
    this.#options = options;
    this.#startupConfig = options.engine.config;
  }

  plan(candidate?: Candidate): Promise<PlanResource> {
    return candidate
      ? this.#candidates.run(() => this.#planCandidate(candidate))
      : this.#plans.run(() => this.#plan());
  }

  /** With `digest`, only if the file is still the one that was planned. */
  reload(digest?: string): Promise<PlanResource> {
    // One at a time, or a slow reading of an old file could overtake a newer one.
    return this.#reloads.run(() => this.#apply(digest), digest);
  }

  /** Why the last reload was refused, if it was. */
  failure(): FailureInfo | null {
    return this.#lastRefusal;
  }

  /** Names the changes that wait for a restart. */
  warnings(): FailureInfo[] {
    return this.#awaitingRestart.map((message) => ({ reason: 'RestartNeeded', message }));
  }

  async #plan(): Promise<PlanResource> {
    const next = await this.#read();
    const { steps, warnings } = await this.#options.previewComponents(next.config);
    const plan = this.#describe(next, await dryRun(this.#options.engine, next.config, next.digests));
    return { ...plan, steps: [...plan.steps, ...steps], warnings: [...plan.warnings, ...warnings] };
  }

  /** Its sender need not be able to write the config, so nothing that only it names is opened, run or connected to. */
  async #planCandidate(candidate: Candidate): Promise<PlanResource> {
    const { configPath, engine, local, sandboxGaps } = this.#options;
    const loaded = await asInvalidConfig(() => loadCandidate(configPath, candidate));
    const { config } = loaded;
    const inUse = unverifiedImages(engine.config);
    const digests = new Map<string, string>();
    const warnings: string[] = [];
    for (const source of unverifiedImages(config)) {
      if (inUse.includes(source)) digests.set(source, await asInvalidConfig(() => local.digest(source)));
      else
        warnings.push(
          `${source} is not read for a candidate; if it is another image, it makes its workers out of date`,
        );
    }
    // Which folders the service could write in is not for a candidate to ask.
    const { stateDir, api } = engine.config;
    const { dns } = config.dns?.hostsFile ? engine.config : config;
    const gaps = await sandboxGaps({ ...config, stateDir, dns, api: { ...config.api, socket: api.socket } });
    const outcomes = await dryRun(engine, config, digests, 'candidate');
    const { configFile, ...plan } = this.#describe({ ...loaded, digests, gaps }, outcomes);
    if (plan.changes.some(({ key }) => /^(components|access)\b/.test(key)))
      warnings.push("components' steps are listed only for the daemon's own file");
    const skipped = loaded.skipped.filter((key) => !key.startsWith('images.'));
    return { ...plan, skipped, warnings: [...plan.warnings, ...warnings] };
  }

  async #apply(digest: string | undefined): Promise<PlanResource> {
    const { configHolder, engine, prepare, report } = this.#options;
    try {
      const next = await this.#read();
      await prepare(next.config);
      const plan = this.#describe(next);
      if (digest === undefined) refuseEmptiedPools(engine.world(), next.config);
      if (digest !== undefined && digest !== plan.digest) {
        throw new Refusal(
          'stale',
          'ConfigChanged',
          'the config has changed since it was planned; plan it again',
        );
      }
      keepCopies(next.copies);
      const changed = formatList(plan.changes.map(nameOf), 30) || 'no setting';
      report({
        ...EVENT_SUBJECT,
        type: 'Normal',
        reason: 'Reloaded',
        message: `reloaded the config: ${changed} changed`,
      });
      this.#lastRefusal = null;
      this.#awaitingRestart = this.#restartWarnings(next);
      engine.reconfigure(next.config, next.digests);
      configHolder.replace(next.config, next.credentials);
      return plan;
    } catch (error) {
      // The caller only lost a race with an edit, and the file may be fine.
      if (error instanceof Refusal && error.kind === 'stale') throw error;
      this.#lastRefusal = {
        reason: 'ReloadRefused',
        message: `the last reload changed nothing: ${toFailureInfo(error).message}`,
      };
      report({ ...EVENT_SUBJECT, type: 'Warning', ...this.#lastRefusal });
      throw error;
    }
  }

  #read(): Promise<Considered & DaemonConfig> {
    const { configPath, local, sandboxGaps } = this.#options;
    return asInvalidConfig(async () => {
      const loaded = await this.#loads.run(() => loadConfigInHelper(configPath));
      const digests = new Map<string, string>();
      for (const source of unverifiedImages(loaded.config)) digests.set(source, await local.digest(source));
      return { ...loaded, digests, gaps: await sandboxGaps(loaded.config) };
    });
  }

  #describe(next: Considered, outcomes?: EffectOutcomes): PlanResource {
    const { configPath, engine } = this.#options;
    const { config, digests, gaps } = next;
    const blocking = gaps.find(({ stopsMachines }) => stopsMachines);
    if (blocking && config.machines.size > 0 && engine.config.machines.size === 0)
      throw new Refusal(
        'impossible',
        'ChangeRefused',
        `the first machine cannot be added: ${blocking.message}`,
      );
    const digest = createHmac('sha256', this.#digestKey)
      .update(toJson([config.file, ...config.fileContents.values(), ...digests]))
      .digest('hex')
      .slice(0, 16);
    const plan = preview(engine, config, digests, outcomes);
    const changes = this.#withServerHeld(plan.changes, next);
    const isListed = changes.some(({ change }) => change === 'restart');
    // What an earlier reload left waiting is no longer among the changes.
    const later = isListed ? gaps.map(({ message }) => message) : this.#restartWarnings(next);
    return {
      digest,
      configFile: resolve(configPath),
      ...plan,
      changes,
      warnings: [...plan.warnings, ...later],
    };
  }

  #restartWarnings(next: Considered): string[] {
    const keys = this.#withServerHeld(changesBetween(this.#startupConfig, next.config), next)
      .filter(({ change }) => change === 'restart')
      .map(nameOf);
    return [
      ...(keys.length > 0 ? [`${formatList(keys, 30)} will take effect when drover is restarted`] : []),
      ...next.gaps.map(({ message }) => message),
    ];
  }

  /** New credentials and a new CA apply at once, but a kubeconfig for another server does not. */
  #withServerHeld(changes: ConfigChange[], { credentials: { kubeconfig } }: LoadedConfig): ConfigChange[] {
    if (!kubeconfig || kubeconfig.server === this.#options.server) return changes;
    return changes.map((each) => (each.key === KUBECONFIG ? { ...each, change: 'restart' } : each));
  }
}

function unverifiedImages({ images }: Config): string[] {
  return [...images.values()].flatMap(({ source, checksum }) => (checksum === undefined ? source : []));
}

async function asInvalidConfig<T>(read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    throw new Refusal('impossible', 'InvalidConfig', toFailureInfo(error).message);
  }
}

function nameOf({ key, contents }: ConfigChange): string {
  return contents ? `the file of ${key}` : key;
}
