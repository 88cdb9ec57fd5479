import { constants, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { isAccessible } from '../../common/file-access.ts';
import { isService } from '../../common/systemd-credentials.ts';
import type { Config } from '../../config/config.ts';
import { isLocalUri } from '../../libvirt/connection/uri.ts';
import { type Capability, capabilitiesFor, findLibvirtGroup } from './sandbox-needs.ts';

const CAPABILITY_BITS = { CAP_NET_BIND_SERVICE: 10n, CAP_NET_ADMIN: 12n, CAP_NET_RAW: 13n };
const REMEDY = 'run `sudo drover install`, which restarts the daemon and disturbs no worker';

/** What the running service lacks for a config. Only systemd can give these, and only at a start. */
export async function sandboxGaps(config: Config): Promise<{ message: string; stopsMachines: boolean }[]> {
  if (!isService()) return [];
  const { stateDir, api, dns, hosts } = config;
  const [, hex = '0'] = /^CapEff:\s*(\w+)/m.exec(readFileSync('/proc/self/status', 'utf8')) ?? [];
  const isLacking = (name: Capability): boolean => !((BigInt(`0x${hex}`) >> CAPABILITY_BITS[name]) & 1n);
  const folders = {
    stateDir,
    'api.socket': dirname(api.socket),
    ...(dns?.hostsFile && { 'dns.hostsFile.path': dirname(dns.hostsFile.path) }),
  };
  const local = [...hosts.values()].find(({ uri }) => isLocalUri(uri));
  const group = local && process.getuid?.() !== 0 ? await findLibvirtGroup() : undefined;
  const gap = (need: string, stopsMachines = false): { message: string; stopsMachines: boolean } => ({
    message: `${need}, which the service has not been given; ${REMEDY}`,
    stopsMachines,
  });
  return [
    ...[...capabilitiesFor(config)].flatMap(([key, needed]) => {
      const lacking = needed.filter(isLacking);
      return lacking.length > 0 ? gap(`${key} needs ${lacking.join(' and ')}`, key === 'netboot') : [];
    }),
    ...Object.entries(folders).flatMap(([key, folder]) =>
      isAccessible(folder, constants.W_OK) ? [] : gap(`${key} needs the right to write in ${folder}`),
    ),
    ...(group && !process.getgroups?.().includes(Number(group.id))
      ? [gap(`hosts.${local?.name} needs the group ${group.name}`)]
      : []),
  ];
}
