// A finding keeps a worker from being replaced, so each check reports only what is certain.

import { existsSync } from 'node:fs';
import type { FailureInfo } from '../common/fault.ts';
import type { HostNeeds } from '../model/ports/host.ts';
import { nullIfRefused } from './connection/client.ts';
import type { HostCache, HostContext } from './connection/host-cache.ts';
import { isLocalUri } from './connection/uri.ts';
import { checkEnforcement } from './firewall/enforcement.ts';
import { lacksFolder } from './folder-probe.ts';
import { natObstacle } from './nat/obstacles.ts';
import { all, parseXml } from './xml.ts';

/** Older builds, such as RHEL 8's, may ask netcf, which knows only the interfaces that have a config file. */
const SEES_EVERY_INTERFACE_SINCE = 9_000_000;

type Finding = Promise<FailureInfo | undefined>;

/** What a VM with these needs is known to lack on the host. */
export async function checkNeeds(
  cache: HostCache,
  { links, devices = [], shares = [], firmware, nat, filtered }: HostNeeds,
): Promise<FailureInfo[]> {
  const { context } = cache;
  const findings = [
    ...links.map(({ kind, name }) => (kind === 'network' ? checkNetwork : checkBridge)(context, name)),
    ...devices.flatMap(({ name, addresses }) => addresses.map((each) => checkDevice(context, name, each))),
    ...shares.map(({ name, source }) => checkShare(cache, name, source)),
    ...(firmware === 'uefi' ? [checkUefi(context)] : []),
    ...(nat ? [natObstacle(context, nat)] : []),
  ];
  // A driver that is not installed, not running or not allowed says nothing of what the host has.
  const found = await Promise.all(findings.map((each) => each.catch(nullIfRefused)));
  return [
    ...found.flatMap((each) => each ?? []),
    ...(filtered ? await checkEnforcement(context, filtered) : []),
  ];
}

async function checkNetwork({ client, host }: HostContext, name: string): Finding {
  const active = await client.call('isNetworkActive', name);
  if (active) return undefined;
  if (active === null)
    return { reason: 'NetworkMissing', message: `${host.name} has no libvirt network ${name}` };
  const message = `the libvirt network ${name} on ${host.name} is not active; run \`virsh net-start ${name}\``;
  return { reason: 'NetworkInactive', message };
}

async function checkBridge({ client, host, hostInfo }: HostContext, name: string): Finding {
  const mayExist = isLocalUri(host.uri)
    ? existsSync(`/sys/class/net/${name}`)
    : hostInfo.version < SEES_EVERY_INTERFACE_SINCE;
  if (mayExist || (await client.call('hasInterface', name))) return undefined;
  return {
    reason: 'BridgeMissing',
    message: `${host.name} has no bridge ${name}; make it, or correct its name`,
  };
}

async function checkDevice({ client, host }: HostContext, name: string, address: string): Finding {
  const canonical = address.toLowerCase();
  if (isLocalUri(host.uri) && existsSync(`/sys/bus/pci/devices/${canonical}`)) return undefined;
  if (await client.call('hasDevice', `pci_${canonical.replace(/[:.]/g, '_')}`)) return undefined;
  // A driver that sees no device at all, as in a container, proves nothing.
  if ((await client.call('countPciDevices')) === 0) return undefined;
  const message = `${host.name} has no PCI device at ${address}; correct hosts.${host.name}.devices.${name}`;
  return { reason: 'DeviceMissing', message };
}

async function checkUefi({ client, host, hostInfo: { arch, accelerator } }: HostContext): Finding {
  const machine = arch === 'aarch64' ? 'virt' : 'q35';
  const xml = await client.call('domainCapabilities', arch, machine, accelerator === 'kvm' ? 'kvm' : 'qemu');
  const kinds = all(parseXml(xml), 'domainCapabilities', 'os', 'enum').find(
    ({ $name }) => $name === 'firmware',
  );
  if (!kinds || all(kinds, 'value').some((value) => value._ === 'efi')) return undefined;
  return {
    reason: 'FirmwareMissing',
    message: `${host.name} has no UEFI firmware; install its ovmf or edk2 package`,
  };
}

/** libvirt has no call that looks at a folder without making a pool of it, so only this machine's can be seen. */
async function checkShare({ context: { host }, pool }: HostCache, name: string, source: string): Finding {
  if (!isLocalUri(host.uri) || !(await lacksFolder(source))) return undefined;
  // If the storage pool's folder seems to be missing too, drover is in a container and sees other files than libvirt.
  if (pool.info && (await lacksFolder(pool.info.path))) return undefined;
  const message = `${host.name} has no folder ${source}, which the share ${name} needs; make it, or correct its source`;
  return { reason: 'ShareMissing', message };
}
