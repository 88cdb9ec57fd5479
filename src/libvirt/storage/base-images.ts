import { withBufferGc } from '../../common/buffer-gc.ts';
import { KiB } from '../../common/units.ts';
import {
  detectImageFormat,
  imageTooLargeFault,
  MAX_IMAGE_SIZE,
  unpackedBlocks,
} from '../../images/download/image-formats.ts';
import { type SourceReadOptions, verifiedBytes } from '../../images/download/read-and-verify.ts';
import type { ImageSource } from '../../model/ports/host.ts';
import type { CacheSyncer } from '../connection/cache-syncer.ts';
import { LibvirtClient } from '../connection/client.ts';
import type { HostCache } from '../connection/host-cache.ts';
import { MIN_FREE_SPACE } from './pool.ts';

const PACKET = 128 * KiB;
const ZEROS = Buffer.alloc(PACKET);

export async function importImage(
  syncer: CacheSyncer,
  image: ImageSource,
  readOptions: SourceReadOptions,
): Promise<void> {
  const { cache } = syncer;
  const { pool, names } = cache;
  const parts = names.imageParts(image.digest);
  const write = (change: () => Promise<unknown>): Promise<unknown> =>
    syncer.write(change, () => pool.read(parts));
  const clear = (): Promise<unknown> => write(() => deleteImageVolumes(cache, image.digest));

  await syncer.readAll();
  if (cache.completeImage(image.digest)) return;
  const remains = parts.some((name) => pool.volumes.has(name));
  const usersUnknown = remains && (await cache.context.otherPools.read('volumes'));
  if (usersUnknown || isImageInUse(cache, image.digest)) {
    // The existing image may be intact, with only its marker lost, so verify the source before deleting it.
    for await (const _ of verifiedBytes(image, readOptions));
  }
  await clear();
  const mode = image.archive === 'snapshot' ? '0600' : '0644';
  try {
    await withBufferGc(() =>
      uploadImage(cache, image, readOptions, (name) => write(() => pool.create(name, mode))),
    );
    await write(async () => {
      // Only a refresh makes libvirt read the format and virtual size of what was uploaded.
      await pool.refresh();
      await pool.create(names.image(image.digest, 'complete'), '0644');
    });
  } catch (error) {
    const cause = await pool.explainWriteError(error, `import image ${image.name}`);
    // Should this fail too, what is left has no marker, and the next import replaces it.
    await clear().catch(() => {});
    throw cause;
  }
}

/** Uploads over a separate connection, so that other calls need not wait. */
async function uploadImage(
  { pool, names, context }: HostCache,
  image: ImageSource,
  readOptions: SourceReadOptions,
  create: (name: string) => Promise<unknown>,
): Promise<void> {
  const content = unpackedBlocks(image.name, verifiedBytes(image, readOptions));
  const client = new LibvirtClient(context.host);
  const abort = (): unknown => client.close();
  readOptions.signal.addEventListener('abort', abort);
  try {
    await client.open();
    let block: Buffer | undefined = (await content.next()).value;
    const name = names.image(
      image.digest,
      image.archive ? 'raw' : detectImageFormat(image.name, block ?? Buffer.alloc(0)),
    );
    await create(name);
    const channel = await client.call('beginUpload', pool.name, name);
    // It stops short of filling the pool, which would pause every VM that writes there.
    let freeSpace = pool.requireActive().available - MIN_FREE_SPACE;
    let sent = Promise.resolve();
    for (let size = 0; block; block = (await content.next()).value) {
      const chunks = toSparseChunks(block);
      size += block.length;
      for (const chunk of chunks) if (typeof chunk !== 'number') freeSpace -= chunk.length;
      if (size > MAX_IMAGE_SIZE) throw imageTooLargeFault(image.name);
      if (freeSpace < 0) throw pool.poolFullFault(`import image ${image.name}`);
      // The next block is read and hashed while this one is on its way.
      await sent;
      sent = client.sendSparse(channel, chunks);
      sent.catch(() => {});
    }
    await sent;
    await client.call('endUpload', channel);
  } finally {
    readOptions.signal.removeEventListener('abort', abort);
    client.close();
    await Promise.all([content.return(undefined), client.closed]);
  }
}

/** Splits a block into packets, and replaces each run of zeros by its length, so that a raw image stays sparse. */
function toSparseChunks(block: Buffer): (Buffer | number)[] {
  const chunks: (Buffer | number)[] = [];
  for (let at = 0; at < block.length; at += PACKET) {
    const packet = block.subarray(at, at + PACKET);
    if (!packet.equals(ZEROS)) chunks.push(packet);
    else chunks.push(PACKET + (typeof chunks.at(-1) === 'number' ? Number(chunks.pop()) : 0));
  }
  return chunks;
}

export function isImageInUse(cache: HostCache, digest: string): boolean {
  const used = cache.inUse();
  return cache.names.imageParts(digest).some((name) => cache.pool.volumes.has(name) && used.has(name));
}

export async function deleteImageVolumes({ pool, names }: HostCache, digest: string): Promise<void> {
  for (const name of names.imageParts(digest)) await pool.delete(name);
}
