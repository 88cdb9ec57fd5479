import { existsSync } from 'node:fs';
import { DaemonClient, pathOf } from '../../api-client/client.ts';
import { socketTarget } from '../../api-client/target.ts';
import { readClusterFacts } from '../../cluster/resources/cluster-facts.ts';
import { messageOf } from '../../common/fault.ts';
import { SECOND } from '../../common/units.ts';
import { repositoryOf } from '../../components/catalog/catalog.ts';
import { helmVersion } from '../../components/helm/process.ts';
import {
  fetchedHelmPath,
  localHelmFile,
  needsFetchedHelm,
  requireExecutableState,
} from '../../components/helm/program.ts';
import { ComponentInstallers, GRANT_ADVICE, needsConverge } from '../../components/installers.ts';
import { enabledComponents } from '../../components/preview.ts';
import type { Config } from '../../config/config.ts';
import { bundleSource } from '../../config/files/site.ts';
import { publishedChecksum } from '../../images/bundles/mirror.ts';
import { openUrl } from '../../images/download/http.ts';
import type { ComponentResource } from '../../model/formats/api-resources.ts';
import { type CheckOutcome, type DoctorCheck, fail, pass, warn } from '../check.ts';
import type { DoctorContext } from '../context.ts';
import { CLUSTER_REMEDY, canI } from './cluster.ts';

const GRANT = 'permissions/components';
const DAEMON_TIMEOUT = 2 * SECOND;

export function componentChecks(context: DoctorContext): DoctorCheck[] {
  const { api, config, credentials } = context;
  const enabled = enabledComponents(config);
  if (enabled.length === 0) return [];
  const installers = new ComponentInstallers(api, credentials.kubeconfig, () => config);
  const helm: DoctorCheck = {
    name: 'helm',
    remedy: 'install helm, or name it in components.helm',
    run: (signal) => checkHelm(config, signal),
  };
  const local = config.components.charts.size > 0 ? [helm] : [];
  if (!context.hasCluster) return [...local, ...repositoryChecks(config)];
  const grant: DoctorCheck = {
    name: GRANT,
    needs: ['cluster'],
    remedy: CLUSTER_REMEDY,
    run: async (signal) =>
      (await canI(api, { verb: '*', group: '*', resource: '*' }, signal))
        ? pass('drover may install components and accounts')
        : fail('drover may not install components or accounts', GRANT_ADVICE),
  };
  const each = enabled.map(
    ({ name }): DoctorCheck => ({
      name: `component/${name}`,
      needs: [GRANT],
      remedy: `see \`drover get events ${name}\``,
      run: (signal) => checkComponent(context, installers, name, signal),
    }),
  );
  return [...local, grant, ...each];
}

/** Once there is a cluster, each component's own check tells of this. Only Helm can ask an OCI registry. */
function repositoryChecks({ components }: Config): DoctorCheck[] {
  return [...components.charts].flatMap(([name, settings]) => {
    const repository = repositoryOf(name, settings);
    if (!repository?.startsWith('http')) return [];
    const remedy = "name a mirror in the chart's `repository`, or a file in its `archive`";
    const run = (signal: AbortSignal): Promise<CheckOutcome> =>
      openUrl(`${repository.replace(/\/$/, '')}/index.yaml`, { signal }).then(
        (response) => {
          response.destroy();
          return pass(`${repository} answers`);
        },
        // The service may have a proxy or CAs that this shell lacks.
        (error) => warn(`its repository cannot be read: ${messageOf(error)}`, remedy),
      );
    return { name: `chart/${name}`, remedy, run };
  });
}

/** A fetched Helm is not run here: the daemon's user can change it, and doctor may be root. */
async function checkHelm(config: Config, signal: AbortSignal): Promise<CheckOutcome> {
  if (!(await needsFetchedHelm(config))) return pass(`helm ${await helmVersion(config.components.helm)}`);
  await requireExecutableState(config.stateDir);
  const path = fetchedHelmPath(config.stateDir);
  if (existsSync(path)) return pass(`drover has fetched it, as ${path}`);
  const file = localHelmFile();
  await publishedChecksum(file, bundleSource(config.site), signal);
  return pass(`the PATH has none that will do, and ${file.title} can be fetched`);
}

async function checkComponent(
  { api, config, credentials }: DoctorContext,
  installers: ComponentInstallers,
  name: string,
  signal: AbortSignal,
): Promise<CheckOutcome> {
  const entries = await installers.entries(
    config,
    await readClusterFacts(api, credentials.kubeconfig, signal),
    [],
  );
  const [entry] = entries.filter((each) => each.name === name);
  if (!entry) throw new Error('it is not in the catalog');
  const seen = await installers.assess(entry);
  const fromDaemon = needsConverge(seen.state)
    ? await failureSeenByDaemon(config.api.socket, name)
    : undefined;
  const { state, message, version } = fromDaemon ?? seen;
  if (state === 'Installed') return pass(version ? `${version} is installed` : 'it is as the config says');
  if (!fromDaemon && needsConverge(seen.state))
    return warn(`the daemon is yet to ${message}`, 'start or reload it');
  if (state === 'Foreign') return warn(message, 'do that, or disable it');
  return fail(message, 'put that right, and run `drover reload`');
}

/** A failure before helm has made a revision leaves no trace in the cluster, so only the daemon knows of it. */
async function failureSeenByDaemon(socket: string, name: string): Promise<ComponentResource | undefined> {
  const found = await new DaemonClient(socketTarget(socket))
    .call<ComponentResource>(pathOf('components', name), { signal: AbortSignal.timeout(DAEMON_TIMEOUT) })
    // The `daemon` check reports a daemon that does not answer.
    .catch(() => undefined);
  return found?.state === 'Failed' || found?.state === 'Foreign' ? found : undefined;
}
