import type { LibvirtClient } from '../connection/client.ts';
import type { HostContext } from '../connection/host-cache.ts';
import { derivedUuid } from '../derived-uuid.ts';
import type { RawPool } from '../helper-process/storage.ts';
import { toXml } from '../xml.ts';

/** A stored format. A pool has no metadata, so its UUID is what says that this installation made it. */
export function poolUuid(installation: string, name: string): string {
  return derivedUuid(`drover/${installation}/${name}`);
}

export async function ensurePool(context: HostContext): Promise<void> {
  const { storagePool: name, storagePath: path } = context.host;
  const found = await context.client.call('readPool', name);
  if (!found) await definePool(context, name, path);
  await startPool(context.client, name, found);
}

export async function definePool(
  { installation, otherPools }: HostContext,
  name: string,
  path: string,
): Promise<void> {
  const xml = toXml({ pool: { $type: 'dir', name, uuid: poolUuid(installation, name), target: { path } } });
  // libvirt compares it with every other pool, and so waits for one that hangs.
  await otherPools.about(null).call('definePool', xml);
}

export async function startPool(client: LibvirtClient, name: string, found: RawPool | null): Promise<void> {
  // Set autostart first: this is only retried while the pool is inactive.
  if (!found?.autostart) await client.call('autostartPool', name);
  if (!found?.active) await client.call('startPool', name);
}
