import { readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bridge, scratch } from '../../paths.ts';
import { run } from '../../run.ts';
import { Service, startService } from '../service.ts';

export type Neighbour = Service & {
  address: string;
  /** A command, as one that runs there. */
  there(...command: string[]): [string, ...string[]];
  /** Its cable: while that is out, packets are lost and nothing is refused. */
  plug(plugged: boolean): Promise<void>;
};

/** Another computer on the lab's bridge: network and mount namespaces of its own. */
export async function startNeighbour(name: string, address: string): Promise<Neighbour> {
  const holder: Service = new Service(name, ['unshare', '--net', '--mount', 'sleep', 'infinity'], async () =>
    readlinkSync(`/proc/${holder.pid}/exe`).endsWith('/sleep'),
  );
  const there: Neighbour['there'] = (...command) => [
    'nsenter',
    `--target=${holder.pid}`,
    '--net',
    '--mount',
    ...command,
  ];
  const plug = async (plugged: boolean): Promise<void> =>
    void (await run('ip', ['link', 'set', name, ...(plugged ? ['master', bridge.name] : ['nomaster'])]));
  const neighbour = await startService(holder, { address, there, plug });
  await run('ip', ['-batch', '-'], {
    input: `link add ${name} type veth peer name port netns ${holder.pid}\nlink set ${name} master ${bridge.name} up\n`,
  });
  // A bridge, so that its VMs can share the LAN.
  const inside = `link set lo up
link add ${bridge.name} type bridge forward_delay 0
link set port master ${bridge.name} up
address add ${address}/24 dev ${bridge.name}
link set ${bridge.name} up
`;
  await run('nsenter', there('ip', '-batch', '-').slice(1), { input: inside });
  return neighbour;
}

export type Router = Service & {
  /** Replaces its reservations. A client gets its new address when it next renews. */
  reserve(addressesByMac: Record<string, string>): void;
};

/** The LAN's own DHCP server, which knows nothing of booting. `flags` are more of dnsmasq's. */
export async function startRouter(...flags: string[]): Promise<Router> {
  const { there } = await startNeighbour('router', '192.0.2.254');
  const reservations = join(scratch('router'), 'reservations');
  writeFileSync(reservations, '');
  const always = ['--no-daemon', '--conf-file=/dev/null', '--port=0', '--leasefile-ro', '--no-ping'];
  const leases = ['--dhcp-range=192.0.2.200,192.0.2.240', `--dhcp-hostsfile=${reservations}`];
  const server: Service = new Service('dhcp', there('dnsmasq', ...always, ...leases, ...flags), async () =>
    server.logs().includes('IP range'),
  );
  const reserve: Router['reserve'] = (addressesByMac) => {
    writeFileSync(
      reservations,
      Object.entries(addressesByMac)
        .map((pair) => `${pair.join()}\n`)
        .join(''),
    );
    server.signal('SIGHUP');
  };
  return startService(server, { reserve });
}
