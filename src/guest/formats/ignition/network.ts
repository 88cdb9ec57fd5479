import { type Family, familyOf } from '../../../common/ip.ts';
import type { Guest, GuestFile } from '../../guest.ts';
import { type GuestNic, nicsOf } from '../nics.ts';

function section(name: string, ...lines: (string | false | undefined)[]): string {
  return `[${name}]\n${lines.filter(Boolean).join('\n')}\n`;
}

/** For NetworkManager, which ignores a file that others can read. */
export function keyfiles(guest: Guest): GuestFile[] {
  return nicsOf(guest).flatMap((nic, index) => {
    const { mac, mtu, vlan } = nic;
    const port = `drover-${index}`;
    // In a VLAN's profile, the address names its parent.
    const keyfile = (id: string, type: string, ...rest: string[]): GuestFile => ({
      path: `/etc/NetworkManager/system-connections/${id}.nmconnection`,
      mode: 0o600,
      content: [
        section('connection', `id=${id}`, `type=${type}`, 'autoconnect-priority=100'),
        section('ethernet', `mac-address=${mac}`, mtu !== undefined && `mtu=${mtu}`),
        ...rest,
      ].join('\n'),
    });
    const addressing = [keyfileFamily(nic, 'ipv4'), keyfileFamily(nic, 'ipv6')];
    if (vlan === undefined) return keyfile(port, 'ethernet', ...addressing);
    return [
      keyfile(port, 'ethernet', section('ipv4', 'method=disabled'), section('ipv6', 'method=disabled')),
      keyfile(`${port}-vlan`, 'vlan', section('vlan', `id=${vlan}`), ...addressing),
    ];
  });
}

function keyfileFamily(nic: GuestNic, family: Family): string {
  const address = nic.addresses.find((each) => each.family === family);
  const dhcp = nic.dhcp && family === 'ipv4';
  if (!address && !dhcp) return section(family, `method=${family === 'ipv4' ? 'disabled' : 'ignore'}`);
  const dns = nic.nameservers.filter((server) => familyOf(server) === family);
  const routes = nic.routes.filter(({ to }) => familyOf(to) === family);
  return section(
    family,
    `method=${dhcp ? 'auto' : 'manual'}`,
    'may-fail=false',
    address && `address1=${address.cidr}`,
    address?.gateway && `gateway=${address.gateway}`,
    // The largest timeout means none: after a power cut the router may be the last to return.
    ...(dhcp
      ? ['dhcp-client-id=mac', 'dhcp-timeout=2147483647', dns.length > 0 && 'ignore-auto-dns=true']
      : []),
    `route-metric=${nic.metric}`,
    ...routes.map(({ to, via }, index) => `route${index + 1}=${to},${via}`),
    dns.length > 0 && `dns=${dns.join(';')};`,
    nic.searchDomains.length > 0 && `dns-search=${nic.searchDomains.join(';')};`,
  );
}

export function networkdFiles(guest: Guest): GuestFile[] {
  return nicsOf(guest).flatMap((nic, index) => {
    const { mac, mtu, vlan } = nic;
    const file = (ending: string, ...sections: string[]): GuestFile => ({
      path: `/etc/systemd/network/10-drover-${index}${ending}`,
      mode: 0o644,
      content: sections.join('\n'),
    });
    // A bridge or VLAN on top of it has the same address.
    const port = section('Match', `MACAddress=${mac}`, 'Type=ether');
    const size = mtu === undefined ? [] : [section('Link', `MTUBytes=${mtu}`)];
    const addressing = networkdAddressing(nic);
    if (vlan === undefined) return file('.network', port, ...size, ...addressing);
    const name = `vlan${index}.${vlan}`;
    const bare = section('Network', `VLAN=${name}`, 'LinkLocalAddressing=no', 'IPv6AcceptRA=no');
    return [
      file('.network', port, ...size, section('Link', 'RequiredForOnline=carrier'), bare),
      file('-vlan.netdev', section('NetDev', `Name=${name}`, 'Kind=vlan'), section('VLAN', `Id=${vlan}`)),
      file('-vlan.network', section('Match', `Name=${name}`), ...size, ...addressing),
    ];
  });
}

function networkdAddressing({
  metric,
  addresses,
  dhcp,
  nameservers,
  searchDomains,
  routes,
}: GuestNic): string[] {
  const lease = ['ClientIdentifier=mac', `RouteMetric=${metric}`, nameservers.length > 0 && 'UseDNS=no'];
  return [
    section(
      'Network',
      dhcp && 'DHCP=ipv4',
      ...addresses.map(({ cidr }) => `Address=${cidr}`),
      ...nameservers.map((server) => `DNS=${server}`),
      searchDomains.length > 0 && `Domains=${searchDomains.join(' ')}`,
    ),
    ...(dhcp ? [section('DHCPv4', ...lease)] : []),
    ...addresses.flatMap(({ gateway }) =>
      gateway ? section('Route', `Gateway=${gateway}`, `Metric=${metric}`) : [],
    ),
    ...routes.map(({ to, via }) =>
      section('Route', `Destination=${to}`, `Gateway=${via}`, `Metric=${metric}`),
    ),
  ];
}
