import { isDeepStrictEqual } from 'node:util';
import type { FailureInfo } from '../../../common/fault.ts';
import { MINUTE, SECOND } from '../../../common/units.ts';
import { type PoolConfig, templatesOf } from '../../../config/config.ts';
import { natNetworkOf } from '../../../config/nat-networks.ts';
import { vmsIn } from '../../../model/formats/records.ts';
import {
  NAT_CHANGE_UNDONE,
  type NatNetwork,
  type NatNetworkView,
} from '../../../model/ports/nat-networks.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Activity, Pass } from '../../pass.ts';

/** A VPN or a container network may take the subnet at any time. */
const CHECK_EVERY = MINUTE;
const CLOSE_CHECK_EVERY = 10 * SECOND;

function natSubject(host: string, network: string): PlanSubject {
  return { key: `nat/${host}/${network}`, kind: 'host', name: host };
}

function natNetworksOf({ networks }: PoolConfig): NatNetwork[] {
  return networks.flatMap((network) => natNetworkOf(network) ?? []);
}

/** Each host keeps the NAT networks that its pools or VMs are on, and loses those that have left the config. */
export function planNatNetworks(pass: Pass): void {
  const templates = templatesOf(pass.config);
  for (const host of pass.world.hosts.keys()) {
    const view = pass.hypervisor(host);
    if (!view || view.shuttingDown) continue;
    const own = templates.filter(({ hosts }) => hosts.includes(host)).flatMap(natNetworksOf);
    const wanted = new Map(own.map((network) => [network.name, network]));
    for (const [name, { running, defined, inUse }] of view.natNetworks) {
      if (wanted.has(name)) continue;
      const asItIs = running ?? defined;
      // Workers stay on their old network until they are replaced.
      if (asItIs && hasVmOn(pass, host, name)) wanted.set(name, asItIs);
      else if (!inUse && !isKeptForLater(pass, name)) {
        const why = `nothing is on ${name} any more`;
        pass.act(natSubject(host, name), { kind: 'deleteNatNetwork', host, name }, { why });
      }
    }
    for (const network of wanted.values()) keep(pass, host, network, view.natNetworks.get(network.name));
  }
}

function hasVmOn({ world }: Pass, host: string, name: string): boolean {
  return vmsIn(world.records).some(
    ({ slot }) =>
      slot.host === host && slot.nics.some(({ link }) => link.kind === 'network' && link.name === name),
  );
}

/** It is in the config, and has not moved to another host. */
function isKeptForLater({ config }: Pass, name: string): boolean {
  const isIt = ({ nat, libvirtNetwork }: PoolConfig['networks'][number]): boolean =>
    nat === true && libvirtNetwork === name;
  return (
    [...config.networks.values()].some(isIt) &&
    !templatesOf(config).some(({ hosts, networks }) => hosts.length > 0 && networks.some(isIt))
  );
}

function keep(pass: Pass, host: string, network: NatNetwork, view: NatNetworkView | undefined): void {
  const subject = natSubject(host, network.name);
  const obstacles = check(pass, host, network, view);
  const [obstacle] = obstacles ?? [];
  const last = pass.world.outcomes.get(subject.key, 'ensureNatNetwork');
  const variant = JSON.stringify(network);
  // Each try cuts the workers off for a moment, so the next one waits for a reload.
  const undone =
    last?.variant === variant &&
    last.failures > 0 &&
    last.failure?.reason === NAT_CHANGE_UNDONE &&
    last.failure;
  const ensure = (wanted: NatNetwork, why: string | undefined): void => {
    if (why) pass.act(subject, { kind: 'ensureNatNetwork', host, network: wanted }, { why, variant });
  };
  if (isDeepStrictEqual(view?.running, network)) {
    // It works, so a clash that came later holds nothing up.
    if (obstacle) pass.warnings.push(obstacle);
    ensure(network, whatIsAmiss(network, view));
    return;
  }
  const stuck = obstacle ?? (view?.running && undone);
  if (stuck) pass.setActivity(subject, stuck.reason, stuck.message, true);
  else if (obstacles) ensure(network, whatIsAmiss(network, view));
}

/** Undefined until the host has answered. The key has all that the answer depends on. */
function check(
  pass: Pass,
  host: string,
  nat: NatNetwork,
  view: NatNetworkView | undefined,
): readonly FailureInfo[] | undefined {
  const state = view ? (view.running ? 'running' : 'stopped') : 'missing';
  const subject: PlanSubject = {
    key: `needs/${host}/${state}/${JSON.stringify(nat)}`,
    kind: 'host',
    name: host,
  };
  const isBlocked = state !== 'running' && pass.world.outcomes.get(subject.key, 'checkNeeds')?.result?.[0];
  const effect = { kind: 'checkNeeds', host, needs: { links: [], nat } } as const;
  return pass.poll(subject, effect, isBlocked ? CLOSE_CHECK_EVERY : CHECK_EVERY).result;
}

function whatIsAmiss(network: NatNetwork, view: NatNetworkView | undefined): string | undefined {
  const { name } = network;
  if (!view) return `${name} does not exist`;
  if (!view.running) return `${name} is stopped`;
  if (!isDeepStrictEqual(view.running, network)) return `${name} needs a restart for its new settings`;
  if (!isDeepStrictEqual(view.defined, network) || !view.autostart)
    return `${name} would not be the same after a reboot`;
  return view.unplugged.length > 0 ? `running VMs have lost their link to ${name}` : undefined;
}

/** What a new VM of the pool waits for, unless each of its NAT networks runs on this host as the config has it. */
export function natWait(pass: Pass, pool: PoolConfig, host: string): Activity | undefined {
  const views = pass.hypervisor(host)?.natNetworks;
  const waits = natNetworksOf(pool).flatMap((network): Activity[] => {
    if (isDeepStrictEqual(views?.get(network.name)?.running, network)) return [];
    const {
      reason = 'Working',
      message = 'waiting for its NAT network',
      stuck = false,
    } = pass.activities.get(natSubject(host, network.name).key) ?? {};
    return [{ reason, message, stuck }];
  });
  return waits.find(({ stuck }) => stuck) ?? waits[0];
}
