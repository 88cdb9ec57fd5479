import { isDeepStrictEqual } from 'node:util';
import { Fault, messageOf } from '../../common/fault.ts';
import { formatList } from '../../common/text.ts';
import { NAT_CHANGE_UNDONE, type NatNetwork } from '../../model/ports/nat-networks.ts';
import { LibvirtError } from '../connection/client.ts';
import type { HostCache, HostContext } from '../connection/host-cache.ts';
import { movedInterface } from './interfaces.ts';
import { DNSMASQ_ADVICE, natObstacle } from './obstacles.ts';
import { bridgeOf, natNetworkXml } from './xml.ts';

const START_ADVICE: [RegExp, string][] = [
  [
    /dnsmasq.*Address already in use/s,
    "have the host's own DNS server listen on its own addresses, and not on all",
  ],
  [/(find|check).*dnsmasq|dnsmasq.*No such file/s, `${DNSMASQ_ADVICE} there`],
  [/accept_ra/, "set the sysctl accept_ra to 2 on the host's uplink, or take ipv6 out of the network"],
  [/already in use by interface/, 'choose another subnet'],
];

/** The cache's domains must be current. */
export async function ensureNatNetwork(cache: HostCache, network: NatNetwork): Promise<void> {
  const { client, installation } = cache.context;
  const { name } = network;
  const { persistent, live, autostart } =
    (await cache.nat.read(name).catch(explainAbsence(cache, network))) ?? {};
  const runsAsWanted = isDeepStrictEqual(live?.settings, network);
  if (!runsAsWanted) await requireNoObstacle(cache.context, network);
  if (live && !runsAsWanted) requireNoForeignGuest(cache, name);
  if (!isDeepStrictEqual(persistent?.settings, network))
    await client.call('defineNetwork', natNetworkXml(installation, network, (persistent ?? live)?.uuid));
  if (!live) await start(cache.context, name);
  else if (!runsAsWanted) await restart(cache, name, live.xml);
  if (!autostart) await client.call('autostartNetwork', name);
  await plugBackIn(cache, name);
}

/** Without a network driver, libvirt's own error would name only a function. */
function explainAbsence({ context }: HostCache, network: NatNetwork): (error: unknown) => Promise<never> {
  return async (error) => {
    await requireNoObstacle(context, network);
    throw error;
  };
}

async function requireNoObstacle(context: HostContext, network: NatNetwork): Promise<void> {
  const obstacle = await natObstacle(context, network);
  if (obstacle) throw new Fault(obstacle.reason, obstacle.message);
}

function requireNoForeignGuest({ nat }: HostCache, name: string): void {
  const guests = nat.usersOf(name).filter(({ active, definition }) => active && !definition.mark);
  if (guests.length === 0) return;
  const names = formatList(guests.map((guest) => guest.name));
  throw new Fault(
    'NetworkInUse',
    `the new settings need a restart of the network ${name}, which would cut off ${names}; shut that down first`,
  );
}

async function start({ client, host }: HostContext, name: string): Promise<void> {
  try {
    await client.call('startNetwork', name);
  } catch (error) {
    if (!(error instanceof LibvirtError)) throw error;
    // Somebody who has just stopped it may be starting it too.
    if (await client.call('isNetworkActive', name)) return;
    const said = error.libvirtMessage.replace(/\s+/g, ' ').trim();
    const advice = START_ADVICE.find(([pattern]) => pattern.test(said))?.[1] ?? "look at libvirt's log there";
    throw new Fault(
      'NetworkNotStarted',
      `the network ${name} does not start on ${host.name} (${said}); ${advice}`,
    );
  }
}

/** If it does not start with the new definition, it gets the one that it ran with. */
async function restart(cache: HostCache, name: string, earlierXml: string): Promise<void> {
  const { client } = cache.context;
  await client.call('stopNetwork', name);
  try {
    await start(cache.context, name);
  } catch (error) {
    await client.call('defineNetwork', earlierXml);
    await start(cache.context, name);
    await plugBackIn(cache, name);
    throw new Fault(NAT_CHANGE_UNDONE, `${messageOf(error)}, and reload. It runs with its earlier settings`);
  }
}

/**
 * Stopping a network deletes its bridge, and starting it again leaves running guests' taps loose. libvirt attaches a tap
 * only when its NIC's source changes, so each NIC moves to the bridge by name and back. The guest notices nothing.
 */
export async function plugBackIn(cache: HostCache, name: string): Promise<void> {
  const { client } = cache.context;
  const errors: unknown[] = [];
  const network = await cache.nat.read(name);
  for (const { id, mac } of network?.live ? network.unplugged : []) {
    const liveXml = (await client.call('readDomain', id))?.liveXml ?? '';
    try {
      for (const xml of [
        movedInterface(liveXml, mac, 'bridge', bridgeOf(name)),
        movedInterface(liveXml, mac, 'network', name),
      ])
        if (xml) await client.call('updateLiveInterface', id, xml);
    } catch (error) {
      // The other VMs need their links too.
      errors.push(error);
    }
    await cache.readDomain(id);
  }
  if (errors.length > 0) throw errors[0];
}

/** The cache's domains must be current. */
export async function deleteNatNetwork({ nat, context: { client } }: HostCache, name: string): Promise<void> {
  const network = await nat.read(name);
  if (!network || network.hasPorts || nat.usersOf(name).length > 0) return;
  if (network.live) await client.call('stopNetwork', name);
  if (network.persistent) await client.call('undefineNetwork', name);
}
