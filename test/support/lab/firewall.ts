import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bridge, scratch, until, virsh } from '../../../lab/lab.ts';
import type { Drover } from '../../../lab/services/drover.ts';
import { lines } from './site.ts';

export const FILTER = 'drover.lab.general';

const { ipv4, ipv6 } = bridge;
/** Workers on the lab's LAN, where neighbours can reach them. */
export const ON_BRIDGE = {
  cluster: { podCIDRs: ['10.88.0.0/16'] },
  networks: {
    lan: {
      libvirtNetwork: undefined,
      bridge: bridge.name,
      probe: false,
      ipv4: { subnet: ipv4.subnet, ranges: [ipv4.range], gateway: ipv4.address },
      ipv6: { subnet: ipv6.subnet, ranges: [ipv6.range] },
    },
  },
};

/** These belong to the sandbox's own network namespace. */
export const sysctl = (name: string, value: number) =>
  writeFileSync(`/proc/sys/net/bridge/bridge-nf-${name}`, String(value));

export async function virshWith(command: string, xml: string) {
  const file = join(scratch(), 'input.xml');
  writeFileSync(file, xml);
  await virsh(command, file);
}

/** A worker on a blank disk answers nothing, so this puts a neighbour behind the pool's filter. */
export const bindFilter = (neighbour: string) =>
  virshWith(
    'nwfilter-binding-create',
    `<filterbinding><owner><name>${neighbour}</name><uuid>${crypto.randomUUID()}</uuid></owner>
     <portdev name="${neighbour}"/><mac address="52:54:00:00:00:99"/><filterref filter="${FILTER}"/></filterbinding>`,
  );

export async function setFirewall(drover: Drover, firewall: unknown) {
  drover.configure({ pools: { general: { firewall } } });
  const { code, stderr } = await drover.cli('reload');
  if (code !== 0) throw new Error(stderr);
}

/** Those of VMs. */
export const bindings = async (ask = virsh) =>
  lines(await ask('nwfilter-binding-list')).filter((line) => line.startsWith('vnet'));

export const untilFiltered = () =>
  until(
    'general-1 to be filtered',
    async () =>
      (await bindings()).length === 1 && (await virsh('dumpxml', '--inactive', 'general-1')).includes(FILTER),
    90_000,
  );
