import { isDeepStrictEqual } from 'node:util';
import { Fault } from '../../common/fault.ts';
import { type Mark, markSchema } from '../../model/formats/ownership-mark.ts';
import { BUNDLE_SERIAL } from '../../model/ports/bundles.ts';
import { LibvirtError } from '../connection/client.ts';
import type { HostCache } from '../connection/host-cache.ts';
import { ensureConsolePool } from '../storage/console-logs.ts';
import { locateDataDisks } from '../storage/data-disks.ts';
import type { VolumeRole } from '../storage/volume-names.ts';
import { toXml } from '../xml.ts';
import { resizeDomainXml } from './edit-xml.ts';
import { type DomainInfo, hasSize } from './info.ts';
import { markElement } from './mark-xml.ts';
import { domainXml } from './xml.ts';

const UNDEFINE = { managedSave: 1, snapshots: 2, nvram: 4, checkpoints: 16, tpm: 32 };
/** Older versions refuse the flag, and remove a TPM's state unasked. */
const TPM_FLAG_SINCE = 8_009_000;

/**
 * Rereads the domain, and throws if its mark is foreign. One with no mark is accepted, since drover chose its
 * random UUID.
 */
export async function readOwnDomain(cache: HostCache, id: string): Promise<DomainInfo | undefined> {
  const domain = await cache.readDomain(id);
  if (domain?.definition.owner !== 'foreign') return domain;
  const why = "its mark is another installation's or another domain's";
  throw new Fault('NotOurs', `drover leaves domain ${domain.name} alone, because ${why}`);
}

export async function requireDomain(cache: HostCache, id: string): Promise<DomainInfo> {
  const domain = await readOwnDomain(cache, id);
  if (domain) return domain;
  throw new Fault('DomainMissing', `host ${cache.context.host.name} has no domain with UUID ${id}`);
}

export function stillRunningFault(domain: DomainInfo): Fault {
  return new Fault('DomainRunning', `domain ${domain.name} is still running; it must be powered off first`);
}

export async function define(cache: HostCache, mark: Mark): Promise<void> {
  const { context, pool, names } = cache;
  const { client, installation, host, hostInfo } = context;
  if (await readOwnDomain(cache, mark.id)) return;
  const holder = await client.call('uuidOfName', mark.slot.name);
  if (holder) {
    await cache.readDomain(holder);
    throw new Fault('NameTaken', `another domain on host ${host.name} is named ${mark.slot.name}`);
  }
  await pool.read(names.imageParts(mark.spec.imageDigest));
  const image = cache.completeImage(mark.spec.imageDigest);
  const consoles = await ensureConsolePool(cache);
  const path = (role: VolumeRole): string =>
    (role === 'console' ? consoles : pool).pathOf(names.worker(mark.id, role));
  const disks = await locateDataDisks(cache, mark);
  const { bundleDigest, attachments } = mark.spec;
  const archives = Object.entries({ ...(bundleDigest && { [BUNDLE_SERIAL]: bundleDigest }), ...attachments });
  const xml = domainXml({
    installation,
    mark,
    accelerator: hostInfo.accelerator,
    arch: hostInfo.arch,
    libvirtVersion: hostInfo.version,
    dataDisks: disks.map(({ disk, pool, volume }) => ({ name: disk.name, path: pool.pathOf(volume) })),
    paths: { root: path('root'), seed: path('seed'), console: path('console') },
    archives: Object.fromEntries(
      archives.map(([serial, digest]) => [serial, pool.pathOf(names.image(digest, 'raw'))]),
    ),
    base: image && { path: pool.pathOf(image.name), format: image.format },
  });
  await client.call('define', xml);
}

export async function updateMarkAndSize(cache: HostCache, mark: Mark): Promise<void> {
  const { client, installation } = cache.context;
  const domain = await requireDomain(cache, mark.id);
  if (!domain.persistent || !hasSize(domain, mark.spec)) {
    await client.call('define', resizeDomainXml(await client.call('definition', mark.id), mark.spec));
  }
  if (!isDeepStrictEqual(domain.definition.mark, markSchema.parse(mark))) {
    await client.call('setMark', mark.id, toXml({ mark: markElement(installation, mark) }), domain.active);
  }
}

export async function start(cache: HostCache, id: string): Promise<void> {
  const { client } = cache.context;
  const domain = await requireDomain(cache, id);
  if (!domain.persistent) await client.call('define', await client.call('definition', id));
  if (domain.state === 'crashed') await client.call('destroy', id);
  if (domain.state === 'crashed' || !domain.active) {
    await requireCompleteBaseImage(cache, id);
    await ignoreIfAlreadyInState(cache, id, client.call('start', id), true);
  }
  if (!domain.autostart) await client.call('setAutostart', id, true);
}

/**
 * Boots side by side those of these domains that need nothing else first. Most of a start is spent waiting for QEMU.
 * `start` must still follow for each: it deals with the others, and gives the reason for a failure.
 */
export async function startTogether(cache: HostCache, ids: readonly string[]): Promise<void> {
  const isStartable = async (id: string): Promise<boolean> => {
    const { state } = await requireDomain(cache, id);
    await requireCompleteBaseImage(cache, id);
    return state === 'off';
  };
  const startable: string[] = [];
  for (const id of ids) if (await isStartable(id).catch(() => false)) startable.push(id);
  if (startable.length > 1) await cache.context.client.call('tryStarting', startable);
}

/** A base image that was deleted by hand may be only partly reimported. */
async function requireCompleteBaseImage(cache: HostCache, id: string): Promise<void> {
  const { pool, names } = cache;
  const digest = names.digestOf(pool.volumes.get(names.worker(id, 'root'))?.backing ?? '');
  if (!digest) return;
  await pool.read(names.imageParts(digest));
  if (!cache.completeImage(digest)) throw imageMissingFault(cache, digest);
}

export function imageMissingFault({ pool }: HostCache, digest: string, what = 'base image'): Fault {
  return new Fault(
    'ImageMissing',
    `${what} ${digest} is not whole in storage pool ${pool.name}; it must be imported`,
  );
}

export async function stop(cache: HostCache, id: string, how: 'shutdown' | 'destroy'): Promise<void> {
  const { client } = cache.context;
  const domain = await readOwnDomain(cache, id);
  if (domain?.autostart) await client.call('setAutostart', id, false);
  // A paused guest does not react to the ACPI power button.
  if (how === 'destroy' ? domain?.active : domain?.state === 'running') {
    await ignoreIfAlreadyInState(cache, id, client.call(how, id), false);
  }
}

/** Ignores a failed start or stop if the guest, or a person, has already put the domain in that state. */
async function ignoreIfAlreadyInState(
  cache: HostCache,
  id: string,
  call: Promise<unknown>,
  active: boolean,
): Promise<void> {
  try {
    await call;
  } catch (error) {
    if (!(error instanceof LibvirtError)) throw error;
    if (((await cache.readDomain(id))?.active ?? false) !== active) throw error;
  }
}

export async function undefine(cache: HostCache, id: string): Promise<void> {
  const { client, hostInfo } = cache.context;
  const domain = await readOwnDomain(cache, id);
  if (!domain) return;
  if (domain.active) throw stillRunningFault(domain);
  const { managedSave, snapshots, nvram, checkpoints, tpm } = UNDEFINE;
  const flags =
    managedSave | snapshots | nvram | checkpoints | (hostInfo.version >= TPM_FLAG_SINCE ? tpm : 0);
  await client.call('undefine', id, flags);
}
