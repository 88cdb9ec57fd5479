import { existsSync, realpathSync } from 'node:fs';
import type { Kubeconfig } from '../../cluster/client/kubeconfig.ts';
import { KubeCluster } from '../../cluster/cluster.ts';
import { type Config, templatesOf } from '../../config/config.ts';
import { dataDisksOf } from '../../config/validate/hardware.ts';
import { BundleStore } from '../../images/bundles/store.ts';
import { digestFile } from '../../images/download/read-and-verify.ts';
import { LibvirtHost } from '../../libvirt/host.ts';
import { isAddressInUse } from '../../local/address-probe.ts';
import { macsAnswering } from '../../local/arp.ts';
import { answersCanary, lookUpPeers } from '../../local/firewall-probes.ts';
import { machineName } from '../../local/machine-id.ts';
import { runHook } from '../../local/run-command.ts';
import { ClusterAccess } from '../../members/access.ts';
import { type BareMetalOptions, createBareMetal } from '../../metal/bare-metal.ts';
import type { Cluster, InstallationClaim } from '../../model/ports/cluster.ts';
import type { Dns } from '../../model/ports/dns.ts';
import type { Host } from '../../model/ports/host.ts';
import type { Observer } from '../../model/ports/observed.ts';
import type { LocalSystem } from '../../reconcile/execute/ports.ts';
import { openDatabase } from '../../state/database.ts';
import { EventLog } from '../../state/event-log.ts';
import { SqliteMachineStore } from '../../state/machine-store.ts';
import { SqliteRecordStore } from '../../state/record-store.ts';
import { doomedCluster } from './doomed-cluster.ts';
import { removeFilters } from './filters.ts';
import { readKeyVolumes, removeMembers } from './members.ts';
import { removeNatNetworks } from './nat-networks.ts';
import { type OwnedResources, readState, requireObserved, SILENT_LOG } from './owned-resources.ts';
import { removeWorkers, UNMANAGED_MEMBERS } from './workers.ts';

export interface PurgeOptions {
  dns: Dns | undefined;
  secrets: BareMetalOptions['secrets'];
  /** The config's folder. */
  folder: string;
  force: boolean;
  takeOver: boolean;
  timeout: number;
  report(line: string): void;
}

/** Connections to an installation's hosts and cluster, for listing and purging what it owns. */
export class PurgeTarget {
  readonly #config: Config;
  readonly #hosts: Map<string, LibvirtHost>;
  #cluster: KubeCluster | undefined;
  #doomed = false;
  #changed = (): void => {};

  constructor(config: Config) {
    const shared = { installation: config.name, log: SILENT_LOG };
    this.#config = config;
    this.#hosts = new Map(
      [...config.hosts].map(([name, host]) => [name, new LibvirtHost({ ...shared, host })]),
    );
  }

  /** Resolves once every first attempt has ended, well or not. With a control plane, there is no `own`. */
  async connect(own: Kubeconfig | undefined, admin: Kubeconfig | undefined): Promise<void> {
    await this.#observe([...this.#hosts.values()]);
    const { controlPlane } = readState(this.#config.stateDir).records;
    const identity = (controlPlane ?? (await readKeyVolumes(this.#hosts))[0])?.identity;
    // A config may have gone over to a kubeconfig for the cluster that its members still run.
    this.#doomed = !own || own.caPem.trim() === identity?.keys.ca.cert.trim();
    if (own && !this.#doomed) {
      await this.#connectCluster(own);
      // An earlier run may have removed drover's own account.
      if (admin && !this.#cluster?.view().known) await this.#connectCluster(admin);
    } else if (identity && this.#hasRunningMember()) {
      // Only to look for another daemon's claim, and for pinned volumes.
      const access = new ClusterAccess(identity.address);
      await access.adopt(identity);
      await this.#connectCluster(access.kubeconfig);
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#cluster, ...this.#hosts.values()].map((each) => each?.stop()));
  }

  /** The claim that this installation's daemon would make from here. */
  claim(): InstallationClaim {
    const { stateDir } = this.#config;
    return { machine: machineName(), stateDir: existsSync(stateDir) ? realpathSync(stateDir) : stateDir };
  }

  /** Throws unless every host is reachable, and the cluster too if it is to stay. */
  ownedResources(): OwnedResources {
    const view = this.#cluster?.view();
    return {
      config: this.#config,
      records: readState(this.#config.stateDir).records,
      hosts: new Map(
        [...this.#hosts].map(([name, host]) => [name, requireObserved(`the host ${name}`, host.view())]),
      ),
      doomed: this.#doomed,
      cluster: view && (view.known || !this.#doomed) ? requireObserved('the cluster', view) : undefined,
    };
  }

  /** The caller holds the state's lock. Returns what of drover's is left, each with the way to remove it. */
  async purge(run: PurgeOptions): Promise<string[]> {
    const staying = this.#doomed ? undefined : this.#cluster;
    if (!staying && !run.force)
      run.report('the cluster goes too, so any workers are removed by force, with no drain');
    await this.#removeWorkers(staying ?? doomedCluster(this.claim()), {
      ...run,
      force: run.force || !staying,
    });
    const left = await removeMembers(this.ownedResources(), this.#hosts, run.dns, run.report);
    const dataPools = templatesOf(this.#config).flatMap((pool) =>
      dataDisksOf(pool).flatMap(({ storagePool }) => storagePool ?? []),
    );
    for (const [name, host] of this.#hosts) {
      const kept = await host.purgeStorage({ retained: run.force, dataPools });
      const uri = this.#config.hosts.get(name)?.uri;
      left.push(...(await removeFilters(this.#config, name, host)));
      run.report(`${name}: ${kept.pool ?? 'removed the storage pool, with all that drover kept in it'}`);
      for (const volume of kept.volumes) {
        const command = `virsh -c '${uri}' vol-delete --pool '${volume.pool}' ${volume.name}`;
        left.push(`a volume on ${name} that another domain or overlay uses; once nothing does: ${command}`);
      }
      left.push(...(await removeNatNetworks(host, { name, uri }, run.report)));
    }
    if (!staying) return left;
    await staying.uninstall();
    run.report("removed the tokens' RBAC bindings and the claim");
    return left;
  }

  #observe(observers: Observer<unknown>[]): Promise<void> {
    return new Promise((done) => {
      this.#changed = () => {
        const views = observers.map((each) => each.view());
        if (views.every((view) => view.known || view.failure.reason !== 'Connecting')) done();
      };
      for (const observer of observers) observer.start(() => this.#changed());
      this.#changed();
    });
  }

  async #connectCluster(kubeconfig: Kubeconfig): Promise<void> {
    const { name: installation, cluster } = this.#config;
    const usesKubeadm = (): boolean => cluster.join === 'kubeadm';
    await this.#cluster?.stop();
    this.#cluster = new KubeCluster({ installation, log: SILENT_LOG, kubeconfig, usesKubeadm });
    await this.#observe([this.#cluster]);
  }

  #hasRunningMember(): boolean {
    return [...this.#hosts.values()].some((host) => {
      const view = host.view();
      return view.known && view.value.domains.some(({ mark, state }) => mark?.member && state === 'running');
    });
  }

  async #removeWorkers(
    cluster: Cluster,
    { dns, secrets, folder, force, takeOver, timeout, report }: PurgeOptions,
  ): Promise<void> {
    const config = this.#config;
    const db = openDatabase(config.stateDir, config.name);
    const bareMetal = createBareMetal({
      config,
      secrets,
      folder,
      machineStore: new SqliteMachineStore(db),
      log: SILENT_LOG,
    });
    const machines = bareMetal?.machines ?? new Map<string, Host>();
    try {
      for (const machine of machines.values()) machine.start(() => this.#changed());
      const events = new EventLog(db, SILENT_LOG);
      events.subscribe(({ kind, type, name, reason, message }) => {
        // The engine is not told of the control plane, whose turn comes next.
        if (reason === UNMANAGED_MEMBERS) return;
        if (kind === 'worker' || type === 'Warning') report(`${name}: ${message}`);
      });
      const local: LocalSystem = {
        digest: digestFile,
        bundles: new BundleStore(config.stateDir),
        isAddressInUse,
        macsAnswering,
        lookUpPeers,
        answersCanary,
        run: (command, env) => runHook(command, { cwd: folder, env }),
        keepConsole() {},
      };
      await removeWorkers({
        config,
        self: { claim: this.claim(), takeOver },
        store: new SqliteRecordStore(db, events),
        ports: {
          hosts: new Map<string, Host>([...this.#hosts, ...machines]),
          cluster,
          dns,
          local,
        },
        force,
        timeout,
        onChange: (wake) => {
          this.#changed = wake;
        },
      });
    } finally {
      for (const part of [...machines.values(), bareMetal?.netboot]) await part?.stop();
      db.close();
    }
  }
}
