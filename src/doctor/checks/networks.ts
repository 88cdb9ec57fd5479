import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { messageOf } from '../../common/fault.ts';
import { attachmentOf, type HostConfig, type NetworkConfig } from '../../config/config.ts';
import { natNetworkOf } from '../../config/nat-networks.ts';
import { isLocalUri } from '../../libvirt/connection/uri.ts';
import { bridgeRecipe } from '../bridge/recipe.ts';
import { type CheckOutcome, type DoctorCheck, fail, pass, warn } from '../check.ts';
import type { DoctorContext } from '../context.ts';
import { LIBVIRT_REMEDY } from './hosts.ts';
import { checkNat } from './nat.ts';

const IFF_UP = 1;

export function networkChecks(context: DoctorContext): DoctorCheck[] {
  return [...context.config.networks.values()].flatMap((network) =>
    context.hostsOn(network).map((host): DoctorCheck => {
      const name = `network/${network.name}/${host.name}`;
      const link = attachmentOf(network, host.name);
      if (link.kind === 'bridge')
        return {
          name,
          remedy: `look at "ip link show ${link.name}"`,
          run: () => checkBridge(host, network, link.name),
        };
      const nat = natNetworkOf(network);
      const run = (): Promise<CheckOutcome> =>
        nat ? checkNat(context, host, nat) : checkLibvirtNetwork(context, host, network, link.name);
      return { name, needs: [`libvirt/${host.name}`], remedy: LIBVIRT_REMEDY, run };
    }),
  );
}

async function checkBridge(host: HostConfig, network: NetworkConfig, name: string): Promise<CheckOutcome> {
  if (!isLocalUri(host.uri))
    return warn(
      `the bridge ${name} of another machine cannot be seen from here`,
      `run "ip link show ${name}" on ${host.name}`,
    );
  const folder = `/sys/class/net/${name}`;
  const remedy = `make the bridge, or set networks.${network.name}.bridge to one that "ip link show type bridge" lists`;
  if (!existsSync(folder)) return missingBridge(name, remedy);
  if (!existsSync(`${folder}/bridge`)) return fail(`${name} is not a Linux bridge`, remedy);
  if (!(Number(await readFile(`${folder}/flags`, 'utf8')) & IFF_UP))
    return fail(`the bridge ${name} is down`, `run "ip link set ${name} up", and have it come up at boot`);
  return pass(`the bridge ${name} is up`);
}

async function missingBridge(name: string, remedy: string): Promise<CheckOutcome> {
  const message = `there is no bridge ${name}`;
  try {
    return { status: 'fail', message, remedy, recipe: await bridgeRecipe(name) };
  } catch (error) {
    return fail(`${message}\n${messageOf(error)}`, remedy);
  }
}

async function checkLibvirtNetwork(
  context: DoctorContext,
  host: HostConfig,
  network: NetworkConfig,
  name: string,
): Promise<CheckOutcome> {
  const configs = await (await context.hostCache(host)).context.client.call('readNetwork', name);
  if (!configs)
    return fail(
      `there is no libvirt network ${name}`,
      `define it, or correct networks.${network.name}.libvirtNetwork`,
    );
  if (!configs.some(({ config }) => config === 'live'))
    return fail(
      `the libvirt network ${name} is inactive`,
      `run "virsh net-start ${name}" and "virsh net-autostart ${name}"`,
    );
  return pass(`the libvirt network ${name} is active`);
}
