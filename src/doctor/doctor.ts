import { dirname, resolve } from 'node:path';
import { messageOf } from '../common/fault.ts';
import { exposedSecretWarnings, secretFilesOf } from '../config/secret-files.ts';
import { loadConfig } from '../config-loader/load.ts';
import { type CheckResult, type DoctorCheck, fail, pass, warn } from './check.ts';
import { rangeChecks } from './checks/address-overlap.ts';
import { bundleChecks } from './checks/bundles.ts';
import { clusterChecks } from './checks/cluster.ts';
import { componentChecks } from './checks/components.ts';
import { controlPlaneChecks } from './checks/control-plane.ts';
import { daemonChecks } from './checks/daemon.ts';
import { dnsChecks } from './checks/dns.ts';
import { endpointChecks } from './checks/endpoint.ts';
import { firewallChecks } from './checks/firewall.ts';
import { fixedSlotChecks } from './checks/fixed-slots.ts';
import { hostChecks } from './checks/hosts.ts';
import { imageChecks } from './checks/images.ts';
import { joinChecks } from './checks/join.ts';
import { metalChecks } from './checks/metal.ts';
import { natReachChecks } from './checks/nat.ts';
import { networkChecks } from './checks/networks.ts';
import { packageChecks } from './checks/packages.ts';
import { s3Checks } from './checks/s3.ts';
import { storageChecks } from './checks/storage.ts';
import { DoctorContext } from './context.ts';
import { readControlPlaneState } from './control-plane-state.ts';
import { runChecks } from './run-checks.ts';

/** In the report's order. A feature adds a function that lists the checks which its config calls for. */
const GROUPS: ((context: DoctorContext) => DoctorCheck[])[] = [
  hostChecks,
  storageChecks,
  networkChecks,
  firewallChecks,
  imageChecks,
  metalChecks,
  dnsChecks,
  controlPlaneChecks,
  clusterChecks,
  joinChecks,
  bundleChecks,
  packageChecks,
  endpointChecks,
  rangeChecks,
  natReachChecks,
  fixedSlotChecks,
  s3Checks,
  componentChecks,
  daemonChecks,
];

export async function runDoctor(
  configPath: string,
  stop: AbortSignal,
  timeout: number,
): Promise<CheckResult[]> {
  let context: DoctorContext;
  try {
    const loaded = loadConfig(configPath);
    const state = await readControlPlaneState(loaded.config);
    const kubeconfig = loaded.credentials.kubeconfig ?? state.access.kubeconfig;
    const credentials = { ...loaded.credentials, kubeconfig };
    context = new DoctorContext(loaded.config, credentials, dirname(resolve(configPath)), state);
  } catch (error) {
    const remedy = 'correct that, or name another file with --config; no other check can run until then';
    return [{ name: 'config', ...fail(messageOf(error), remedy) }];
  }
  const secrets = secretFilesOf(context.config.file).map((named) => resolve(dirname(configPath), named));
  const warnings = [...context.config.warnings, ...exposedSecretWarnings(secrets)];
  const config =
    warnings.length > 0
      ? warn(warnings.join('\n'), 'change these settings, unless you mean them')
      : pass(`${configPath} is valid`);
  try {
    const checks = GROUPS.flatMap((group) => group(context));
    return [{ name: 'config', ...config }, ...(await runChecks(checks, stop, timeout))];
  } finally {
    await context.close();
  }
}
