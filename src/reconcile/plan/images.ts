import { formatSize } from '../../common/units.ts';
import type { ImageConfig } from '../../config/config.ts';
import type { StorageView } from '../../model/hypervisor.ts';
import type { Subject } from '../effects.ts';
import type { Pass } from '../pass.ts';

export function digestSubject(image: ImageConfig): Subject {
  return { key: `digest/${image.source}`, kind: 'image', name: image.name };
}

export function storageSubject(host: string): Subject {
  return { key: `storage/${host}`, kind: 'host', name: host };
}

export function importSubject(host: string, image: ImageConfig, digest: string): Subject {
  return { key: imageKey(host, digest), kind: 'image', name: image.name };
}

function imageKey(host: string, digest: string): string {
  return `image/${host}/${digest}`;
}

/** A file with no checksum is read at start and at each reload only, so one still being copied rolls nothing. */
export function knownDigest(pass: Pass, image: ImageConfig): string | undefined {
  return image.checksum ?? pass.world.outcomes.get(digestSubject(image).key, 'digestImage')?.answer;
}

/** Each host gets its storage pool and its pools' images ahead of need, and loses those that nothing names. */
export function planImages(pass: Pass): void {
  const images = new Map([...pass.config.images.values()].map((image) => [image.source, image]));
  for (const image of images.values()) {
    if (image.checksum === undefined)
      pass.once(digestSubject(image), { kind: 'digestImage', path: image.source });
  }
  for (const host of pass.world.hosts.keys()) {
    const view = pass.host(host);
    if (!view || view.shuttingDown) continue;
    if (view.storage === null) pass.act(storageSubject(host), { kind: 'ensureStorage', host });
    else {
      importMissing(pass, host, view.storage);
      deleteUnused(pass, host, view.storage);
    }
  }
}

function importMissing(pass: Pass, host: string, storage: StorageView): void {
  const wanted = new Map<string, ImageConfig>();
  for (const { image, hosts } of pass.config.pools.values()) {
    const digest = knownDigest(pass, image);
    if (digest !== undefined && hosts.includes(host)) wanted.set(digest, image);
  }
  for (const [digest, image] of wanted) {
    if (storage.images.get(digest)?.complete) continue;
    const subject = importSubject(host, image, digest);
    const run = pass.world.outcomes.get(subject.key, 'importImage');
    if (run?.running && run.progress) {
      const { done, total } = run.progress;
      const amount = total
        ? `${Math.floor((100 * done) / total)}% of ${formatSize(total)}`
        : formatSize(done);
      pass.say(subject, 'Importing', `importing the image ${image.name}: ${amount}`);
    } else {
      const effect = {
        kind: 'importImage',
        host,
        image: { name: image.name, source: image.source, digest },
      } as const;
      pass.act(subject, effect, { why: `${image.name} on ${host}` });
    }
  }
}

function deleteUnused(pass: Pass, host: string, storage: StorageView): void {
  const named = [...pass.config.images.values()].map((image) => knownDigest(pass, image));
  if (named.includes(undefined)) return;
  for (const [digest, { inUse }] of storage.images) {
    if (inUse || named.includes(digest)) continue;
    if ([...pass.world.records.workers.values()].some(({ spec }) => spec?.imageDigest === digest)) continue;
    const subject: Subject = { key: imageKey(host, digest), kind: 'host', name: host };
    pass.act(
      subject,
      { kind: 'deleteImage', host, digest },
      { why: `nothing uses or names ${digest.slice(0, 19)}` },
    );
  }
}
