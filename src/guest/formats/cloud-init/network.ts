import { FAMILIES } from '../../../config/address-ranges.ts';
import type { Guest } from '../../guest.ts';
import { quote } from '../../shell.ts';
import { type GuestNic, nicsOf } from '../nics.ts';

/**
 * cloud-init's NetworkManager renderer fails on a metric for `::/0` beside an IPv4 address. It knows that route by
 * its spelling, and writes this one out correctly.
 */
const DEFAULT_ROUTES = { ipv4: '0.0.0.0/0', ipv6: '::0/0' };

/** Network config of version 2, which cloud-init converts for whatever manages the image's network. */
export function networkConfig(guest: Guest): object {
  const [ethernets, vlans]: [Record<string, object>, Record<string, object>] = [{}, {}];
  for (const [index, each] of nicsOf(guest).entries()) {
    const { mac, mtu, vlan } = each;
    const port = portName(index);
    const common = { dhcp4: false, dhcp6: false, ...(mtu !== undefined && { mtu }) };
    const nic = { match: { macaddress: mac }, 'set-name': port, ...common };
    const settings = addressing(each);
    if (vlan === undefined) ethernets[port] = { ...nic, ...settings };
    else {
      // The untagged network's router must not give the port an address or a route.
      ethernets[port] = { ...nic, 'accept-ra': false };
      vlans[`${port}.${vlan}`] = { id: vlan, link: port, ...common, ...settings };
    }
  }
  return { version: 2, ethernets, ...(Object.keys(vlans).length > 0 && { vlans }) };
}

function addressing({ metric, addresses, dhcp, nameservers, searchDomains, routes: more }: GuestNic): object {
  const defaults = addresses.flatMap(({ family, gateway }) =>
    gateway === undefined ? [] : { to: DEFAULT_ROUTES[family], via: gateway },
  );
  const routes = [...defaults, ...more].map((route) => ({ ...route, metric }));
  const resolver = {
    ...(nameservers.length > 0 && { addresses: nameservers }),
    // The zone is no search domain by default: pods would inherit it, and a wildcard there would capture their lookups.
    ...(searchDomains.length > 0 && { search: searchDomains }),
  };
  const lease = {
    dhcp4: true,
    // By default networkd asks under an id that is new with each instance, and the router would take it for another.
    'dhcp-identifier': 'mac',
    'dhcp4-overrides': { 'route-metric': metric, ...(nameservers.length > 0 && { 'use-dns': false }) },
  };
  return {
    ...(dhcp ? lease : { addresses: addresses.map(({ cidr }) => cidr) }),
    ...(routes.length > 0 && { routes }),
    ...(Object.keys(resolver).length > 0 && { nameservers: resolver }),
  };
}

/**
 * cloud-init does not rename a port that has an address, such as the lease that Ubuntu 26.04's initramfs takes, and
 * netplan's config then matches nothing. A VLAN or a bridge shares its port's MAC, but has a DEVTYPE.
 */
const NAME_PORT = `name_port() {
  [ ! -e "/sys/class/net/$1" ] || return 0
  for path in /sys/class/net/*; do
    if grep -qsix "$2" "$path/address" && ! grep -q ^DEVTYPE= "$path/uevent"; then
      ip link set dev "\${path##*/}" down
      ip address flush dev "\${path##*/}"
      ip link set dev "\${path##*/}" name "$1" up
      systemctl try-restart systemd-networkd.service
    fi
  done
}
`;

/** cloud-init leaves a family that has no address out of a NetworkManager profile, and there that means DHCP. */
const DISABLE_DHCP = `disable_dhcp() {
  port="cloud-init $1" addressed="cloud-init $2"
  shift 2
  [ "$(nmcli --get-values ipv4.method connection show id "$port" 2>/dev/null)" = auto ] || return 0
  nmcli connection modify id "$port" "$@"
  nmcli connection up id "$port"
  [ "$port" = "$addressed" ] || nmcli connection up id "$addressed"
}
`;

/** Shell for `bootcmd` that finishes what cloud-init leaves undone. It changes nothing where the config was applied. */
export function networkFixupScript(guest: Guest): string {
  const nics = nicsOf(guest);
  const names = nics.map(({ mac }, index) => `name_port ${portName(index)} ${quote(mac)}\n`);
  const profiles = nics.flatMap((nic, index) => disableDhcp(nic, portName(index)));
  return [NAME_PORT, ...names, ...(profiles.length > 0 ? [DISABLE_DHCP, ...profiles] : [])].join('');
}

function disableDhcp({ vlan, addresses, dhcp }: GuestNic, port: string): string[] {
  const addressed = vlan === undefined ? port : `${port}.${vlan}`;
  const bare = FAMILIES.map((family) => `${family}.method disabled`).join(' ');
  const hasIpv4 = dhcp || addresses.some(({ family }) => family === 'ipv4');
  return [
    ...(vlan === undefined ? [] : [`disable_dhcp ${port} ${addressed} ${bare}\n`]),
    ...(hasIpv4 ? [] : [`disable_dhcp ${addressed} ${addressed} ipv4.method disabled\n`]),
  ];
}

/** Users name these in settings such as `flannel-iface`, so they are the same on every image. */
function portName(index: number): string {
  return `eth${index}`;
}
