import { once } from 'node:events';
import { copyFileSync, writeFileSync } from 'node:fs';
import { type IncomingHttpHeaders, type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { stringify } from 'yaml';
import { KubeApi } from '../../src/cluster/client/api.ts';
import { loadKubeconfig } from '../../src/cluster/client/kubeconfig.ts';
import { mergeValues } from '../../src/common/mappings.ts';
import { accountKubeconfig, ensureAccount } from '../../src/setup/service-account/account.ts';
import { bridge, checkout, nat, scratch } from '../paths.ts';
import { guestImage } from '../prepare/images/guest-image.ts';
import { attempt, type CommandResult, run } from '../run.ts';
import { accelerator } from '../sandbox/accelerator.ts';
import { sandboxMode } from '../sandbox/sandbox.ts';
import type { Cluster } from './cluster.ts';
import type { DnsServer } from './dns.ts';
import type { Libvirt } from './libvirt.ts';
import { Service } from './service.ts';

export const droverProgram = join(checkout, 'dist', 'drover.cjs');

export type Config = Record<string, unknown>;

export interface DroverOptions {
  libvirt: Libvirt;
  /** Without one, `config` must have a `controlPlane`. */
  cluster?: Cluster;
  dns?: DnsServer;
  /** Workers boot the guest image. Otherwise they idle on a blank disk. */
  guest?: boolean;
  /** It gets the administrator's kubeconfig, and no account is made in the cluster. */
  admin?: boolean;
  /** The installation's name, and its folder's. */
  name?: string;
  logLevel?: string;
  /** Merged over the lab's config, as by `configure`. */
  config?: Config;
}

export interface ApiResponse<T> {
  status: number;
  headers: IncomingHttpHeaders;
  /** Parsed, if it is JSON. */
  body: T;
}

/** The built daemon. `stop()` sends SIGTERM, and `stop('SIGKILL')` crashes it. */
export class Drover extends Service {
  readonly configFile: string;
  readonly stateDir: string;
  readonly socket: string;
  #config: Config = {};

  constructor(
    name: string,
    readonly dir: string,
    logLevel = 'info',
  ) {
    const configFile = join(dir, 'drover.yaml');
    const socket = join(dir, 'api.sock');
    const alive = async (): Promise<boolean> => (await call(socket, 'GET', '/healthz')).status === 200;
    super(
      `drover-${name}`,
      [process.execPath, droverProgram, 'serve', '--config', configFile, '--log-level', logLevel],
      alive,
    );
    this.configFile = configFile;
    this.stateDir = join(dir, 'state');
    this.socket = socket;
  }

  /** Rewrites the file, without a reload. Maps merge, anything else replaces, and `undefined` removes. */
  configure(changes: Config): void {
    this.#config = mergeValues(this.#config, changes);
    writeFileSync(this.configFile, stringify(this.#config));
  }

  /** Runs the CLI against this daemon. A failing status is an outcome, not an error. */
  cli(...args: string[]): Promise<CommandResult> {
    const command = [`DROVER_CONFIG=${this.configFile}`, process.execPath, droverProgram, ...args];
    return attempt('env', command, { timeout: 20 * 60_000 });
  }

  /** A string body is sent as it is, and any other as JSON. */
  api<T>(
    method: string,
    path: string,
    body?: unknown,
    headers?: IncomingHttpHeaders,
  ): Promise<ApiResponse<T>> {
    return call(this.socket, method, path, body, headers);
  }
}

/** Writes a config with one pool, `general`, at size zero, and does not start the daemon. */
export async function prepareDrover(options: DroverOptions): Promise<Drover> {
  const { name = 'lab', cluster, dns } = options;
  const drover = new Drover(name, scratch(name), options.logLevel);
  // Paths in the config are relative, so that it also serves a CLI outside the sandbox.
  const kubeconfig = join(drover.dir, 'kubeconfig');
  if (cluster && options.admin) copyFileSync(cluster.kubeconfig, kubeconfig);
  else if (cluster) await writeAccount(cluster, String(options.config?.name ?? name), kubeconfig);
  if (dns) copyFileSync(dns.key.file, join(drover.dir, 'tsig.key'));
  drover.configure({
    version: 1,
    name,
    stateDir: 'state',
    api: { socket: 'api.sock' },
    cluster: cluster ? { kubeconfig: 'kubeconfig', join: 'kubelet' } : { join: 'kubeadm' },
    dns: dns && { zone: dns.zone, rfc2136: { server: dns.server, keyFile: 'tsig.key' } },
    networks: { lan: network(Boolean(cluster) && sandboxMode() === 'system') },
    ...(await workerConfig(options, drover.dir)),
  });
  drover.configure(options.config ?? {});
  return drover;
}

export async function startDrover(options: DroverOptions): Promise<Drover> {
  const drover = await prepareDrover(options);
  await drover.start();
  return drover;
}

/** With only the rights that `drover init` gives, every test shows that they are enough. */
async function writeAccount(cluster: Cluster, installation: string, file: string): Promise<void> {
  const admin = loadKubeconfig(cluster.kubeconfig);
  const api = new KubeApi(admin);
  const { token } = await ensureAccount(api, installation).finally(() => api.close());
  writeFileSync(file, accountKubeconfig(admin, installation, token), { mode: 0o600 });
}

async function workerConfig({ libvirt, guest }: DroverOptions, dir: string): Promise<Config> {
  const source = guest ? guestImage() : join(dir, 'blank.qcow2');
  if (!guest) await run('qemu-img', ['create', '-f', 'qcow2', source, '64M']);
  // A domain with no OS ignores the power button.
  const size = guest
    ? { memory: '1GiB', disk: '4GiB' }
    : { memory: '128MiB', disk: '1GiB', shutdownTimeout: '1s' };
  const { uri, storagePath } = libvirt;
  return {
    hosts: {
      local: { uri, storagePool: 'drover', storagePath, accelerator: guest ? await accelerator() : 'tcg' },
    },
    images: { debian: { source, install: 'preinstalled' } },
    pools: { general: { replicas: 0, image: 'debian', networks: ['lan'], cpus: 1, ...size } },
  };
}

/** Played members are on the bridge, and so are their workers. */
function network(behindNat: boolean): Config {
  const { name, ipv4, ipv6 } = behindNat ? nat : bridge;
  return {
    [behindNat ? 'libvirtNetwork' : 'bridge']: name,
    ipv4: { subnet: ipv4.subnet, ranges: [ipv4.range], gateway: ipv4.address },
    ipv6: { subnet: ipv6.subnet, ranges: [ipv6.range] },
    nameservers: [bridge.ipv4.address],
  };
}

async function call<T>(
  socketPath: string,
  method: string,
  path: string,
  body?: unknown,
  extraHeaders?: IncomingHttpHeaders,
): Promise<ApiResponse<T>> {
  const payload = typeof body === 'string' ? body : JSON.stringify(body);
  const headers = { ...(body !== undefined && { 'content-type': 'application/json' }), ...extraHeaders };
  const signal = AbortSignal.timeout(30_000);
  const sent = request({ socketPath, method, path, headers, signal, agent: false }).end(payload);
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  const received = await text(response);
  const json = response.headers['content-type']?.includes('json');
  return {
    status: response.statusCode ?? 0,
    headers: response.headers,
    body: json ? JSON.parse(received) : received,
  };
}
