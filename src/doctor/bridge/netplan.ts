import { existsSync } from 'node:fs';
import { parse, stringify } from 'yaml';
import { quote } from '../../guest/shell.ts';
import { type BridgeRequest, type BridgeSteps, noRecipe, outputOf, type Uplink } from './uplink.ts';

/** The keys that give an interface its addresses, routes and resolvers. */
const ADDRESSING =
  /^(addresses|gateway[46]|routes|routing-policy|nameservers|dhcp.*|accept-ra|ra-overrides|ipv6-(privacy|address-.*)|link-local|critical)$/;

interface Definition {
  match?: { name?: string; macaddress?: string };
  'set-name'?: string;
  renderer?: string;
  [key: string]: unknown;
}

type Sections = Partial<Record<'ethernets' | 'bonds' | 'vlans', Record<string, Definition | null>>>;

function describes(id: string, { match, 'set-name': setName }: Definition, { name, mac }: Uplink): boolean {
  if (!match || setName) return (setName ?? id) === name;
  if (match.macaddress) return match.macaddress.toLowerCase() === mac;
  const pattern = match.name
    ?.replace(/[.+^$(){}|\\]/g, '\\$&')
    .replaceAll('?', '.')
    .replaceAll('*', '.*');
  return pattern !== undefined && new RegExp(`^${pattern}$`).test(name);
}

/** Undefined unless netplan has a definition of the uplink. */
export async function netplanSteps({
  uplink,
  bridge,
  saved,
}: BridgeRequest): Promise<BridgeSteps | undefined> {
  const text = await outputOf('netplan', 'get');
  // Steps for the program behind netplan would not outlast a reboot.
  if (text === undefined && existsSync('/usr/sbin/netplan'))
    throw noRecipe(
      '"netplan get" fails, so it is not known whether netplan manages the uplink; run this with sudo',
    );
  const merged: { network?: Sections } | null = parse(text ?? '');
  const found = (['ethernets', 'bonds', 'vlans'] as const)
    .flatMap((section) =>
      Object.entries(merged?.network?.[section] ?? {}).map(([id, written]) => ({
        section,
        id,
        definition: written ?? {},
      })),
    )
    // NetworkManager keeps its own profiles there, under such ids.
    .find(({ id, definition }) => !id.startsWith('NM-') && describes(id, definition, uplink));
  if (!found) return undefined;
  const { section, id, definition } = found;
  const moved = Object.entries(definition).filter(([key]) => ADDRESSING.test(key));
  const { renderer } = definition;
  const own = {
    renderer,
    interfaces: [id],
    macaddress: uplink.mac,
    parameters: { stp: false, 'forward-delay': 0 },
    ...Object.fromEntries(moved),
  };
  const network = {
    version: 2,
    [section]: { [id]: { dhcp4: false, dhcp6: false } },
    bridges: { [bridge]: own },
  };
  // A later file can add to a list but not empty it, so the keys are taken out of the files that have them.
  const removal = JSON.stringify({ [id]: Object.fromEntries(moved.map(([key]) => [key, null])) });
  return {
    manager: 'netplan',
    dhcp: definition.dhcp4 === true,
    apply: [
      `cp -a /etc/netplan ${saved}/`,
      `netplan set ${quote(`${section}=${removal}`)}`,
      `install -m 600 /dev/stdin /etc/netplan/90-${bridge}.yaml <<'END'`,
      // netplan reads YAML 1.1, in which a MAC may be a number.
      stringify({ network }, { version: '1.1' }).trimEnd(),
      'END',
      'netplan apply',
      // networkd may leave a static address on an interface that has become a port.
      `ip address flush dev ${quote(uplink.name)}`,
    ],
    undo: [
      `mv -T --backup=numbered ${saved}/netplan /etc/netplan`,
      `ip link delete ${bridge}`,
      'netplan apply',
    ],
  };
}
