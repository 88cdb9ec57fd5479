import { quote } from '../../guest/shell.ts';
import { type BridgeRequest, type BridgeSteps, noRecipe, outputOf } from './uplink.ts';

const ADDRESSING =
  /^ipv[46]\.(method|addresses|gateway|routes|route-metric|routing-rules|dns|dns-search|dns-options|ignore-auto-(dns|routes)|never-default|dhcp-client-id|dhcp-hostname|token|addr-gen-mode)$/;
const UNSET = ['', '-1', 'no', 'default'];

/** nmcli's `NAME:VALUE` lines, or none if NetworkManager is not running. */
async function fields(wanted: string, ...args: string[]): Promise<Map<string, string>> {
  const text = (await outputOf('nmcli', '--terse', '--escape', 'no', '--fields', wanted, ...args)) ?? '';
  return new Map([...text.matchAll(/^([^:\n]+):(.*)$/gm)].map(([, name = '', value = '']) => [name, value]));
}

/** Undefined unless NetworkManager has brought the uplink up. */
export async function networkManagerSteps({
  uplink,
  bridge,
}: BridgeRequest): Promise<BridgeSteps | undefined> {
  const device = await fields('GENERAL', 'device', 'show', uplink.name);
  const path = device.get('GENERAL.CON-PATH');
  if (!path || device.get('GENERAL.STATE') !== '100 (connected)') return undefined;
  const profile = await fields('connection,ipv4,ipv6', 'connection', 'show', 'apath', path);
  const uuid = profile.get('connection.uuid');
  if (!uuid) return undefined;
  if (!/ethernet|vlan/.test(profile.get('connection.type') ?? ''))
    throw noRecipe(
      `${uplink.name} is a ${profile.get('connection.type')} of NetworkManager's, for which drover has no steps; make it a port of a bridge, and move its addresses there`,
    );
  const moved = [...profile].filter(
    ([name, value]) => (ADDRESSING.test(name) || name === 'connection.zone') && !UNSET.includes(value),
  );
  const settings = [['bridge.stp', 'no'], ['bridge.mac-address', uplink.mac], ...moved];
  const port = `${bridge}-port`;
  return {
    manager: 'NetworkManager',
    dhcp: profile.get('ipv4.method') === 'auto',
    apply: [
      [
        `nmcli connection add type bridge con-name ${bridge} ifname ${bridge} autoconnect no`,
        ...settings.map((pair) => pair.map(quote).join(' ')),
      ].join(' \\\n  '),
      // A copy keeps the port's own settings, such as its MTU and Wake-on-LAN.
      `nmcli connection clone uuid ${uuid} ${port}`,
      `nmcli connection modify id ${port} master ${bridge} slave-type bridge autoconnect yes`,
      `nmcli connection modify uuid ${uuid} autoconnect no`,
      `nmcli connection modify id ${bridge} autoconnect yes`,
      `nmcli connection up id ${port}`,
    ],
    undo: [
      `nmcli connection delete id ${port} id ${bridge}`,
      `nmcli connection modify uuid ${uuid} autoconnect ${profile.get('connection.autoconnect')}`,
      `nmcli connection up uuid ${uuid}`,
    ],
  };
}
