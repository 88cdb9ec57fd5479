import { bridge } from '../../paths.ts';
import { run } from '../../run.ts';
import { Service, startService } from '../service.ts';
import { type Neighbour, startNeighbour } from './neighbour.ts';

export const UPLINK = {
  name: 'eno1',
  mac: '02:00:00:00:00:10',
  gateway: '192.0.2.254',
  leased: '192.0.2.50',
};

/**
 * Makes the sandbox a host with no bridge: its one NIC, which has no address yet, leads to a router that serves DHCP
 * and has no route back to any other subnet. `address` sets the NIC up by hand.
 */
export async function startUplink(): Promise<
  Pick<Neighbour, 'there'> & { address(own: string): Promise<unknown> }
> {
  const { name, mac, gateway, leased } = UPLINK;
  const { there } = await startNeighbour(name, gateway);
  const batch = (...commands: string[]): Promise<string> =>
    run('ip', ['-batch', '-'], { input: commands.join('\n') });
  await batch(`link delete ${bridge.name}`, `link set ${name} address ${mac}`);
  const flags = ['--no-daemon', '--conf-file=/dev/null', '--port=0', '--leasefile-ro', '--no-ping'];
  const dhcp = ['--dhcp-range=192.0.2.200,192.0.2.240', `--dhcp-host=${mac},${leased}`];
  const server: Service = new Service('dhcp', there('dnsmasq', ...flags, ...dhcp), async () =>
    server.logs().includes('IP range'),
  );
  await startService(server, {});
  return {
    there,
    address: (own) => batch(`address add ${own}/24 dev ${name}`, `route add default via ${gateway}`),
  };
}
