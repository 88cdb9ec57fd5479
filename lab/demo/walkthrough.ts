// The demo, inside its sandbox. main.ts starts it, and passes connections from --origin on to --socket.
import '../sandbox/enter.ts';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { stringify } from 'yaml';
import * as lab from '../lab.ts';
import { kubernetesDir, pathOutsideSandbox } from '../paths.ts';
import { relay } from '../sandbox/relay.ts';
import { droverProgram } from '../services/drover.ts';

const { values: options } = parseArgs({
  options: { once: { type: 'boolean' }, origin: { type: 'string' }, socket: { type: 'string' } },
});
const api = { host: '127.0.0.1', port: 7480 };

console.log('Starting libvirt, BIND and a Kubernetes control plane, sandboxed off from the network.');
const [libvirt, dns, cluster, accelerator] = await Promise.all([
  lab.startLibvirt(),
  lab.startBind(),
  lab.startCluster(),
  lab.accelerator(),
]);
if (accelerator === 'tcg') console.log('KVM does not work here, so the worker is emulated and slow to boot.');
// `batch` stays empty until a pod asks for it, so it costs the demo no boot.
const batch = { image: 'debian', networks: ['lan'], cpus: 1, memory: '1GiB', disk: '4GiB' };
const config = {
  api: { listen: `${api.host}:${api.port}` },
  autoscaler: { scaleDownUnneededTime: '1m', scaleDownDelayAfterAdd: '1m' },
  pools: {
    general: { rollout: { strategy: 'inPlace' } },
    batch: { ...batch, labels: { pool: 'batch' }, autoscale: { min: 0, max: 2 } },
  },
};
const daemon = await lab.startDrover({ libvirt, dns, cluster, guest: true, config });

const dashboardRelay = await relay({ path: options.socket }, api);
dashboardRelay.unref();
const token = readFileSync(join(daemon.stateDir, 'api.token'), 'utf8').trim();
const dashboard = `${options.origin}/#token=${token}`;
await checkDashboard();
console.log(`\nWatch in your browser: ${dashboard}`);

await drover('scale', 'general', '1', '--wait');
await drover('status');
await drover('get', 'workers');
console.log(`\n$ kubectl get nodes -o wide\n${await lab.kubectl('get', 'nodes', '-o', 'wide')}`);
const fqdn = `general-1.${dns.zone}`;
console.log(`\n$ dig +short ${fqdn} A ${fqdn} AAAA\n${(await dns.dig(fqdn, 'A', fqdn, 'AAAA')).join('\n')}`);
console.log('\nRunning a pod on the worker. Its log:');
console.log(await lab.runPod('hello', 'echo "Hello from a pod, on Linux $(uname -r)"'));
await drover('exec', 'general-1', '--', 'systemctl', 'is-active', 'kubelet');
console.log(
  '\nEditing the config to give the pool more memory. drover changes nothing until it is reloaded.',
);
daemon.configure({ pools: { general: { memory: '1280MiB' } } });
await drover('plan');

if (options.once) {
  await drover('scale', 'general', '0', '--wait', '--yes');
  // A browser that is still watching would keep the demo running.
  process.exit();
}
await stayUp();

async function checkDashboard(): Promise<void> {
  const response = await fetch(`http://${api.host}:${api.port}/`);
  const page = await response.text();
  if (!response.ok) throw new Error(`The dashboard is not served: ${page}`);
}

async function drover(...args: string[]): Promise<void> {
  console.log(`\n$ drover ${args.join(' ')}`);
  const env = { ...process.env, DROVER_CONFIG: daemon.configFile };
  const [status] = await once(
    spawn(process.execPath, [droverProgram, ...args], { stdio: 'inherit', env }),
    'exit',
  );
  if (status === 0) return;
  console.error(`\nThat failed. The daemon's log:\n${daemon.logs()}`);
  process.exit(1);
}

/** The relay's open socket is what keeps the demo running. */
async function stayUp(): Promise<void> {
  const { hostname: host, port } = new URL(cluster.server);
  await relay({ path: join(daemon.dir, 'kube.sock') }, { host, port: Number(port) });
  writeCommand('drover', [
    `DROVER_CONFIG=${pathOutsideSandbox(daemon.configFile)}`,
    process.execPath,
    droverProgram,
  ]);
  writeCommand('kubectl', [
    ...[`DROVER_LAB_KUBERNETES=${kubernetesDir}`, process.execPath, '--import', import.meta.resolve('tsx')],
    ...[join(import.meta.dirname, 'kubectl.ts'), pathOutsideSandbox(daemon.dir)],
  ]);
  console.log(`
The lab is up. Its dashboard:

  ${dashboard}

It charts each pool's size and each join, and general-1's page opens a terminal with a root shell.

In another terminal:

  export PATH=${pathOutsideSandbox(lab.scratch('bin'))}:$PATH
  drover describe general-1
  drover console general-1 --attach    # the same root shell; Ctrl-] leaves it
  drover reload --wait                 # gives general-1 its memory, in place
  drover scale general 2 --wait
  kubectl apply -f ${pathOutsideSandbox(writeJob())}    # the autoscaler adds a worker to batch, and later removes it

The config is ${pathOutsideSandbox(daemon.configFile)} and the logs are in ${pathOutsideSandbox(lab.scratch('log'))}.
Ctrl-C ends the lab and removes everything in it.`);
}

function writeJob(): string {
  const container = { name: 'hello', image: lab.workloadImage, command: ['sh', '-c', 'echo Hello'] };
  const pod = { restartPolicy: 'Never', nodeSelector: { pool: 'batch' }, containers: [container] };
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'hello' },
    spec: { template: { spec: pod } },
  };
  const file = join(daemon.dir, 'job.yaml');
  writeFileSync(file, stringify(job));
  return file;
}

function writeCommand(name: string, words: string[]): void {
  const quoted = words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  writeFileSync(join(lab.scratch('bin'), name), `#!/bin/sh\nexec env ${quoted} "$@"\n`, { mode: 0o755 });
}
