import { basename, join, parse, resolve } from 'node:path';
import type { Kubeconfig } from '../../cluster/client/kubeconfig.ts';
import { SYSTEM_NAMESPACE } from '../../cluster/ownership.ts';
import { claimName } from '../../cluster/resources/installation-claim.ts';
import { pluralize } from '../../common/text.ts';
import { GiB } from '../../common/units.ts';
import { cluster as clusterSection } from '../../config/schema/sections/cluster.ts';
import * as v from '../../config/schema/value-types.ts';
import { loadConfig } from '../../config-loader/load.ts';
import { parseConfig } from '../../config-loader/parse.ts';
import { isAddressInUse } from '../../local/address-probe.ts';
import { API_PORT, urlOf } from '../../model/formats/control-plane.ts';
import { adminKubeconfigCommand, droverCommand } from '../next-commands.ts';
import { accountKubeconfig, accountName } from '../service-account/account.ts';
import { type AdminSession, asAdmin, chooseKubeconfig, offerNewCluster, withAccount } from './admin.ts';
import { configText, DEFAULT_URI, type InitChoices, POOL } from './config-text.ts';
import { type DetectedCluster, detectCluster, isLocal, systemConfigMap } from './detect-cluster.ts';
import { type DetectedHost, detectHost } from './detect-host.ts';
import {
  type ChosenDns,
  chooseDns,
  dnsServerInstructions,
  keyStatement,
  makeKey,
  type NewTsigKey,
  resolverInstructions,
} from './dns.ts';
import { chooseBundleMirror, chooseImage, requireImageFlags } from './image.ts';
import { natAdvice } from './nat.ts';
import { chooseNetwork } from './network.ts';
import { chooseDistribution, chooseNewCluster } from './new-cluster.ts';
import { checkCreatable, NewFiles } from './new-files.ts';
import { choosePool } from './pool.ts';
import { Prompter, parseWith } from './prompter.ts';
import type { InitRequest } from './request.ts';
import { UserFiles } from './user-files.ts';

type Paths = Record<'config' | 'kubeconfig' | 'key', string>;

interface Chosen {
  choices: InitChoices;
  newKey?: NewTsigKey;
}

/** Writes a first config, and gives what to tell the user. */
export async function writeFirstConfig(request: InitRequest, schemaUrl: string): Promise<string> {
  const paths = pathsFor(request.configPath);
  checkCreatable(paths.config);
  const prompter = new Prompter(request);
  const user = new UserFiles(request.env);
  const kubeconfig = request.flags.newCluster ? undefined : await findCluster(request, prompter, user, paths);
  const prepare = ({ choices, newKey }: Chosen): ((files: NewFiles) => void) => {
    const text = configText(choices, schemaUrl);
    if (newKey) checkCreatable(paths.key);
    for (const warning of parseConfig(text, paths.config).warnings) request.note(`warning: ${warning}`);
    return (files) => {
      if (newKey) files.write(paths.key, `${keyStatement(newKey)}\n`, 0o600);
      files.write(paths.config, text, 0o644);
      loadConfig(paths.config);
    };
  };
  if (!kubeconfig) {
    const chosen = await chooseForNewCluster(prompter, user, paths);
    NewFiles.allOrNone(prepare(chosen));
    return report(paths, chosen);
  }
  return asAdmin(kubeconfig, async (admin) => {
    const chosen = await choose(prompter, user, admin, paths);
    const { name } = chosen.choices;
    const write = prepare(chosen);
    await withAccount(admin.api, name, (files, token) => {
      files.write(paths.kubeconfig, accountKubeconfig(admin.kubeconfig, name, token), 0o600);
      write(files);
    });
    return report(paths, chosen);
  });
}

/** Undefined if the user takes a new cluster instead. */
function findCluster(
  { ask, flags, env }: InitRequest,
  prompter: Prompter,
  user: UserFiles,
  paths: Paths,
): Promise<Kubeconfig | undefined> {
  checkCreatable(paths.kubeconfig);
  const hasCluster = flags.kubeconfig || flags.endpoint || env.KUBECONFIG || user.kubeconfig();
  if (ask && !hasCluster && flags.join?.toLowerCase() !== 'kubelet') return offerNewCluster(prompter, user);
  return prompter.checking(
    () => chooseKubeconfig(prompter, user, 'If you have no cluster, --new-cluster has drover make one.'),
    [async () => chooseNetwork(prompter, await chooseHost(prompter)), ...standaloneChecks(prompter, user)],
  );
}

export function pathsFor(configPath: string): Paths {
  const config = resolve(configPath);
  const { dir, name } = parse(config);
  return { config, kubeconfig: join(dir, `${name}.kubeconfig`), key: join(dir, `${name}.tsig.key`) };
}

async function choose(
  prompter: Prompter,
  user: UserFiles,
  admin: AdminSession,
  paths: Paths,
): Promise<Chosen> {
  const { server } = admin.kubeconfig;
  const found = await detectCluster(admin.api, server);
  const kind = found.join === 'kubelet' ? 'not kubeadm, k3s or RKE2' : found.join;
  prompter.note(`Cluster: Kubernetes ${found.version} (${kind}) at ${server}`);
  const { uri, storagePath, ...host } = await prompter.checking(
    () => chooseHost(prompter),
    standaloneChecks(prompter, user),
  );
  const [name, joining, network, image, pool, mirror, dns] = await prompter.all(
    () => chooseName(prompter, admin),
    () => chooseJoin(prompter, found, server),
    () => chooseNetwork(prompter, host, found),
    () => chooseImage(prompter, user, host.hardware.arch),
    () => choosePool(prompter, user, host.hardware),
    () => chooseBundleMirror(prompter, user),
    () => chooseDns(prompter, user),
  );
  const cluster = { kubeconfig: basename(paths.kubeconfig), ...joining };
  return withDns({ name, cluster, uri, storagePath, network, image, mirror, pool }, dns, paths);
}

async function chooseForNewCluster(prompter: Prompter, user: UserFiles, paths: Paths): Promise<Chosen> {
  const { uri, storagePath, ...host } = await prompter.checking(
    () => chooseHost(prompter),
    [() => chooseDistribution(prompter), ...standaloneChecks(prompter, user)],
  );
  let members: InitChoices['controlPlane'];
  const [name, cluster, image, pool, mirror, dns] = await prompter.all(
    () => chooseName(prompter),
    async () => {
      const chosen = await chooseNewCluster(prompter, host, isAddressInUse);
      members = chosen.controlPlane;
      return chosen;
    },
    () => chooseImage(prompter, user, host.hardware.arch),
    () => choosePool(prompter, user, host.hardware, members),
    () => chooseBundleMirror(prompter, user),
    () => chooseDns(prompter, user),
  );
  return withDns({ name, ...cluster, uri, storagePath, image, mirror, pool }, dns, paths);
}

function withDns(choices: InitChoices, dns: ChosenDns | undefined, paths: Paths): Chosen {
  if (!dns) return { choices };
  if ('listen' in dns)
    return { choices: { ...choices, dns: { zone: dns.zone, serve: { listen: dns.listen } } } };
  const keyFile = dns.keyFile ?? basename(paths.key);
  const newKey = dns.keyFile ? undefined : makeKey(accountName(choices.name));
  return {
    choices: { ...choices, dns: { zone: dns.zone, rfc2136: { server: dns.server, keyFile } } },
    newKey,
  };
}

/** Checks of the flags that need neither the cluster nor the host. */
function standaloneChecks(prompter: Prompter, user: UserFiles): (() => unknown)[] {
  return [() => requireImageFlags(prompter), () => chooseDns(prompter, user)];
}

async function chooseHost(
  prompter: Prompter,
): Promise<DetectedHost & Pick<InitChoices, 'uri' | 'storagePath'>> {
  const uri = await prompter.askIfUndetected('libvirtUri', {
    label: 'libvirt URI',
    fallback: DEFAULT_URI,
    read: parseWith(v.libvirtUri),
  });
  const storagePath =
    prompter.flags.storagePath === undefined
      ? undefined
      : await prompter.ask('storagePath', { label: 'Folder for disks', read: parseWith(v.absolutePath) });
  const host = await detectHost(uri);
  const { arch, cpus, memory, accelerator } = host.hardware;
  prompter.note(`Host: ${arch}, ${pluralize(cpus, 'CPU')} and ${(memory / GiB).toFixed(1)}GiB at ${uri}`);
  if (accelerator !== 'kvm')
    prompter.note('warning: the host has no KVM, so workers will be emulated, and slow');
  return { ...host, uri, storagePath };
}

async function chooseName(prompter: Prompter, admin?: AdminSession): Promise<string> {
  const label = 'Name of this installation';
  const name = await prompter.ask('name', { label, fallback: 'home', read: parseWith(v.shortName) });
  if (admin && (await systemConfigMap(admin.api, claimName(name)))) {
    prompter.note(
      `warning: a drover named ${name} has already run on this cluster, and only one at a time can`,
    );
  }
  return name;
}

async function chooseJoin(
  prompter: Prompter,
  found: DetectedCluster,
  server: string,
): Promise<{ endpoint?: string; join: string }> {
  const [method, endpoint] = await prompter.all(
    () =>
      prompter.askIfUndetected('join', {
        label: 'Join method',
        fallback: found.join,
        read: parseWith(clusterSection.shape.join),
      }),
    () =>
      prompter.ask('endpoint', {
        label: 'The API server as workers reach it',
        fallback: found.endpoint,
        read(answer) {
          const url = parseWith(v.httpsUrl)(answer);
          if (isLocal(url)) throw new Error(`${url} would lead each worker to itself`);
          return url;
        },
      }),
  );
  return { endpoint: endpoint === server ? undefined : endpoint, join: method };
}

function report(paths: Paths, { choices, newKey }: Chosen): string {
  const { name, network, dns, controlPlane } = choices;
  const drover = `sudo ${droverCommand(paths.config)}`;
  const commands = [
    `${drover} doctor`,
    `${drover} install`,
    ...(controlPlane ? [adminKubeconfigCommand(drover)] : []),
    `${drover} scale ${POOL} 1 --wait`,
  ];
  return [
    `Wrote ${paths.config}: pool ${POOL}, at ${network.range} on ${network.name}`,
    controlPlane
      ? `The cluster will have ${pluralize(controlPlane.replicas, 'member')}, and its API at ${urlOf(controlPlane.address, API_PORT)}`
      : `Wrote ${paths.kubeconfig}: service account ${SYSTEM_NAMESPACE}/${accountName(name)}`,
    ...(dns && newKey
      ? [`Wrote ${paths.key}: a new TSIG key`, '', dnsServerInstructions(dns.zone, newKey)]
      : []),
    ...(dns?.serve ? resolverInstructions(loadConfig(paths.config).config) : []),
    ...(network.kind === 'nat' ? ['', ...natAdvice(network, controlPlane !== undefined)] : []),
    '',
    'Next:',
    ...commands.map((command) => `  ${command}`),
  ].join('\n');
}
