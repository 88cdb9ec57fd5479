import { readSync } from 'node:fs';
import {
  type Handle,
  listAll,
  nullOnError,
  openStream,
  orUnreadable,
  pool,
  readOutParam,
  stream,
  volume,
  withHandle,
} from './bindings.ts';
import { ERROR, type Unreadable, UPLOAD_FD, type UploadPart } from './protocol.ts';

const POOL_RUNNING = 2;
const ACTIVE_FILE_POOLS = (1 << 1) | (1 << 6) | (1 << 7) | (1 << 8);
const BUILD_FIRST = 1;
const PHYSICAL_SIZE = 1;
const SPARSE = 1;

export interface RawPool {
  active: boolean;
  autostart: boolean;
  xml: string;
}

function withPool<T>(host: Handle, name: string, use: (handle: Handle) => T): T {
  return withHandle(pool, pool.find(host, name), use);
}

function withVolume<T>(host: Handle, poolName: string, name: string, use: (handle: Handle) => T): T {
  return withPool(host, poolName, (parent) => withHandle(volume, volume.find(parent, name), use));
}

function readPool(handle: Handle): RawPool {
  const info = { state: 0 };
  pool.info(handle, info);
  const autostart = readOutParam((out) => pool.autostart(handle, out)) === 1;
  return { active: info.state === POOL_RUNNING, autostart, xml: pool.xml(handle, 0) };
}

function readVolume(parent: Handle, name: string): string {
  const describe = (handle: Handle): string => volume.xml(handle, 0);
  // A file name that is not UTF-8 has been changed by decoding, and libvirt would not find it.
  const alike = name.includes('\uFFFD')
    ? listAll(volume, parent, 0, (handle) => (volume.name(handle) === name ? describe(handle) : '')).join('')
    : '';
  return alike || withHandle(volume, volume.find(parent, name), describe);
}

/** Each chunk must fit in one libvirt packet. */
function send(channel: Handle, chunks: readonly Uint8Array[]): void {
  for (const chunk of chunks) stream.send(channel, chunk, chunk.length);
}

let packet = Buffer.alloc(0);

/** The result lasts until the next call. */
function readPiped(length: number): Buffer {
  if (packet.length < length) packet = Buffer.alloc(length);
  for (let filled = 0; filled < length; ) {
    const count = readSync(UPLOAD_FD, packet, filled, length - filled, null);
    if (count === 0) throw new Error('the upload was cut short');
    filled += count;
  }
  return packet.subarray(0, length);
}

function sendPiped(_host: Handle, channel: Handle, parts: readonly UploadPart[]): void {
  for (const part of parts) {
    if ('zeros' in part) stream.sendHole(channel, part.zeros, 0);
    else send(channel, [readPiped(part.bytes)]);
  }
}

function download(host: Handle, handle: Handle, offset: number, length: number): Buffer {
  return withHandle(stream, stream.create(host, 0), (channel) => {
    volume.download(handle, channel, offset, length, 0);
    // The spare byte leaves room to read the end of the stream.
    const data = Buffer.alloc(length + 1);
    let filled = 0;
    for (let count = 1; count > 0; filled += count) {
      count = stream.receive(channel, data.subarray(filled), data.length - filled);
    }
    stream.finish(channel);
    return data.subarray(0, filled);
  });
}

export const storageOperations = {
  listFilePools: (host: Handle): string[] => listAll(pool, host, ACTIVE_FILE_POOLS, pool.name),
  readPool: (host: Handle, name: string): RawPool | null =>
    nullOnError(ERROR.noPool, () => withPool(host, name, readPool)),
  definePool: (host: Handle, xml: string): number => pool.free(pool.define(host, xml, 0)),
  startPool: (host: Handle, name: string): number =>
    withPool(host, name, (handle) => pool.start(handle, BUILD_FIRST)),
  autostartPool: (host: Handle, name: string): number =>
    withPool(host, name, (handle) => pool.setAutostart(handle, 1)),
  refreshPool: (host: Handle, name: string): number =>
    withPool(host, name, (handle) => pool.refresh(handle, 0)),
  stopPool: (host: Handle, name: string): number => withPool(host, name, (handle) => pool.stop(handle)),
  /** libvirt removes the folder only if it is empty. */
  deletePoolFolder: (host: Handle, name: string): number =>
    withPool(host, name, (handle) => pool.delete(handle, 0)),
  undefinePool: (host: Handle, name: string): number =>
    withPool(host, name, (handle) => pool.undefine(handle)),

  listVolumes: (host: Handle, poolName: string): string[] =>
    withPool(host, poolName, (handle) => listAll(volume, handle, 0, volume.name)),
  /** Null for each that is gone, even if libvirt has yet to notice. */
  readVolumes: (host: Handle, poolName: string, names: readonly string[]): (string | Unreadable | null)[] =>
    withPool(host, poolName, (parent) =>
      names.map((name) =>
        orUnreadable(
          () => nullOnError(ERROR.noVolume, () => readVolume(parent, name)),
          ERROR.noPool,
          ERROR.invalidOperation,
        ),
      ),
    ),
  createVolume: (host: Handle, poolName: string, xml: string): number =>
    withPool(host, poolName, (handle) => volume.free(volume.create(handle, xml, 0))),
  resizeVolume: (host: Handle, poolName: string, name: string, capacity: number): number =>
    withVolume(host, poolName, name, (handle) => volume.resize(handle, capacity, 0)),
  deleteVolume: (host: Handle, poolName: string, name: string): number | null =>
    nullOnError(ERROR.noVolume, () => withVolume(host, poolName, name, (handle) => volume.delete(handle, 0))),
  fileSize: (host: Handle, poolName: string, name: string): number | null =>
    nullOnError(ERROR.noVolume, () => {
      const info = { allocation: 0 };
      withVolume(host, poolName, name, (handle) => volume.info(handle, info, PHYSICAL_SIZE));
      return Number(info.allocation);
    }),
  download: (host: Handle, poolName: string, name: string, offset: number, length: number): Buffer =>
    withVolume(host, poolName, name, (handle) => download(host, handle, offset, length)),

  /** The stream lasts until `endUpload`, or the helper's end. */
  beginUpload: (host: Handle, poolName: string, name: string): Handle =>
    withVolume(host, poolName, name, (handle) =>
      openStream(host, 0, (channel) => volume.upload(handle, channel, 0, 0, SPARSE)),
    ),
  send: (_host: Handle, channel: Handle, chunks: readonly Uint8Array[]): void => send(channel, chunks),
  sendPiped,
  endUpload: (_host: Handle, channel: Handle): number => withHandle(stream, channel, stream.finish),
  upload: (host: Handle, poolName: string, name: string, chunks: readonly Uint8Array[]): number =>
    withHandle(stream, stream.create(host, 0), (channel) => {
      withVolume(host, poolName, name, (handle) => volume.upload(handle, channel, 0, 0, 0));
      send(channel, chunks);
      return stream.finish(channel);
    }),
};
