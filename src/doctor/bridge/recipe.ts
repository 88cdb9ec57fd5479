import { existsSync } from 'node:fs';
import { ifupdownSteps } from './ifupdown.ts';
import { netplanSteps } from './netplan.ts';
import { networkManagerSteps } from './network-manager.ts';
import { type BridgeRequest, type BridgeSteps, findUplink, noRecipe, type Uplink } from './uplink.ts';

/** netplan may hand its definitions to NetworkManager, which in turn leaves ifupdown's interfaces alone. */
const MANAGERS = [netplanSteps, ifupdownSteps, networkManagerSteps];
const BRIDGE_NAME = /^[a-z][\w-]{0,14}$/i;
const OR_NAT = 'or use a NAT network ("drover init --nat")';

/**
 * How to put this machine's uplink in a bridge, as text for a root shell. It only reads, and throws a Fault that says
 * why if it has no steps to give.
 */
export async function bridgeRecipe(bridge: string): Promise<string> {
  if (!BRIDGE_NAME.test(bridge))
    throw noRecipe(
      `${bridge} will not do as a new bridge's name; give a letter, and up to 14 letters, digits, - and _`,
    );
  const uplink = await findUplink();
  if (!uplink)
    throw noRecipe(
      `no Ethernet interface has a default route, so there is no uplink to bridge; connect one, ${OR_NAT}`,
    );
  const { name } = uplink;
  if (uplink.isBridge)
    return `# This host's uplink, ${name}, is a bridge already. In the config, give the network "bridge: ${name}".`;
  if (uplink.isWireless)
    throw noRecipe(
      `the uplink ${name} is Wi-Fi, which cannot be bridged: an access point drops frames from other MACs; use a cable, ${OR_NAT}`,
    );
  if (existsSync(`/sys/class/net/${bridge}`))
    throw noRecipe(
      `this host has an interface ${bridge} already; name another, as in "drover doctor --bridge br1"`,
    );
  const folder = `/etc/bridge-${bridge}`;
  const request: BridgeRequest = { uplink, bridge, saved: `${folder}/saved` };
  for (const stepsFor of MANAGERS) {
    const steps = await stepsFor(request);
    if (steps) return render(request, folder, steps);
  }
  const advice = `make a bridge with that port and its MAC, and move its addresses there, ${OR_NAT}`;
  throw noRecipe(
    `the uplink ${describe(uplink)} does not seem to be managed by netplan, NetworkManager or ifupdown; ${advice}`,
  );
}

function describe({ name, mac, addresses }: Uplink): string {
  return `${name} (${[mac, ...addresses].join(', ')})`;
}

function render(
  { uplink, bridge, saved }: BridgeRequest,
  folder: string,
  { manager, dhcp, apply, undo }: BridgeSteps,
): string {
  const script = (name: string, lines: string[]): string =>
    [`cat >${folder}/${name}.sh <<'SCRIPT'`, ...lines, 'SCRIPT'].join('\n');
  // As a unit, a script outlasts the SSH session that it cuts, and the DHCP client that it starts outlasts the script.
  const run = 'systemd-run -p KillMode=process';
  return [
    `# The uplink is ${describe(uplink)}. ${manager} manages it, with ${dhcp ? 'DHCP' : 'static addresses'}.`,
    `# These steps make it a port of a new bridge, ${bridge}, which takes over its MAC and its addressing.`,
    ...(dhcp
      ? [
          `# The router may still give the bridge another address. Reserve the present one for ${uplink.mac} first.`,
        ]
      : []),
    '#',
    '# 1. Paste this into a root shell. It only writes two scripts.',
    `mkdir -p ${folder}`,
    script('apply', ['set -e', `mkdir ${saved}`, ...apply]),
    script('undo', [
      `test -d ${saved} || exit`,
      ...undo,
      `mv -T --backup=numbered ${saved} ${folder}/undone`,
    ]),
    '# 2. Have the change undone in five minutes, in case it locks you out, and then make it:',
    `#      ${run} --collect --unit=undo-${bridge} --on-active=5m sh ${folder}/undo.sh`,
    `#      ${run} sh ${folder}/apply.sh`,
    `# 3. If a new login to this host works, and "ip address show ${bridge}" has its address, keep the bridge:`,
    `#      systemctl stop undo-${bridge}.timer`,
    '# To undo it later, stop the VMs on the bridge and run:',
    `#      ${run} sh ${folder}/undo.sh`,
  ].join('\n');
}
