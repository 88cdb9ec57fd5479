import { statSync } from 'node:fs';
import { Fault, messageOf } from '../../common/fault.ts';
import { suggestSpelling } from '../../common/spelling.ts';
import { isUrl } from '../../config/config.ts';
import { image } from '../../config/schema/sections/images.ts';
import * as v from '../../config/schema/value-types.ts';
import {
  CATALOG,
  catalogEntry,
  DEBIAN_ARCH,
  type ImageCatalogEntry,
  upstreamReader,
} from '../../images/catalog/catalog.ts';
import { findDebianImage, recogniseDebian } from '../../images/catalog/debian.ts';
import type { ImageBuild, TextReader } from '../../images/catalog/series.ts';
import type { Arch } from '../../model/ports/bundles.ts';
import { type Prompter, parseWith } from './prompter.ts';
import type { UserFiles } from './user-files.ts';

const IMAGE_NAMES = CATALOG.map(({ names }) => names[0]);
const DEFAULT_IMAGE = 'debian';
const IMAGE = {
  label: 'Image: a name, a path or a URL',
  advice: `Images by name: ${IMAGE_NAMES.join(', ')}`,
};
const CHECKSUM = { label: 'Checksum of the download, as sha256:HEX or sha512:HEX' };

/** An entry of the config's `images`. */
export interface ChosenImage {
  source: string;
  checksum?: string;
  flavor?: string;
  sshUser?: string;
  install?: string;
}

export async function chooseImage(
  prompter: Prompter,
  files: UserFiles,
  arch: Arch,
  read: TextReader = upstreamReader(),
): Promise<ChosenImage> {
  const { flags } = prompter;
  const [mirror, debianFolder] = [
    await mirrorUrlOf(prompter, 'imageMirror'),
    await mirrorUrlOf(prompter, 'debianImages'),
  ];
  const lookUp = (entry: ImageCatalogEntry): Promise<Omit<ImageBuild, 'version'>> =>
    debianFolder && entry === catalogEntry('debian')
      ? debianFrom(prompter, debianFolder, arch, read)
      : entry.series(mirror ? `${mirror}/` : 'https://', arch).newest(read);
  const chosen = await prompter.ask<ChosenImage>('image', {
    ...IMAGE,
    interactiveFallback: DEFAULT_IMAGE,
    fallback: flags.newCluster ? DEFAULT_IMAGE : undefined,
    async read(answer) {
      if (isUrl(answer)) return { source: answer };
      const path = files.path(answer);
      // "debian" always means the catalog's image. For any other name, a local file of that name wins.
      if (answer.toLowerCase() !== 'debian' && statSync(path, { throwIfNoEntry: false })?.isFile())
        return { source: path };
      const entry = catalogEntry(answer);
      if (!entry) throw new Error(notFound(answer, path));
      const { source, checksum } = await lookUp(entry).catch(suggestOwnImage);
      if (entry.warning) prompter.note(`warning: ${entry.warning}`);
      return { source, checksum, flavor: entry.flavor, sshUser: entry.sshUser };
    },
  });
  if (flags.imageChecksum || (isUrl(chosen.source) && !chosen.checksum)) {
    chosen.checksum = await prompter.ask('imageChecksum', { ...CHECKSUM, read: parseWith(v.checksum) });
  }
  if (flags.imageFlavor)
    chosen.flavor = await prompter.ask('imageFlavor', {
      label: 'Flavor',
      read: parseWith(image.shape.flavor),
    });
  chosen.install = flags.imageInstall
    ? await prompter.ask('imageInstall', { label: 'Install', read: parseWith(image.shape.install) })
    : 'bundle';
  return chosen;
}

/** For when the host is not known, so that no image can be looked up. */
export function requireImageFlags(prompter: Prompter): void {
  if (!prompter.flags.newCluster) prompter.require('image', IMAGE);
  if (isUrl(prompter.flags.image ?? '')) prompter.require('imageChecksum', CHECKSUM);
}

export async function chooseBundleMirror(prompter: Prompter, files: UserFiles): Promise<string | undefined> {
  if (!prompter.flags.bundleMirror) return undefined;
  return prompter.ask('bundleMirror', {
    label: 'Mirror for bundles',
    read: (answer) => (answer.includes('://') ? parseWith(v.urlOrFolder)(answer) : files.path(answer)),
  });
}

async function mirrorUrlOf(
  prompter: Prompter,
  flag: 'imageMirror' | 'debianImages',
): Promise<string | undefined> {
  return prompter.flags[flag] && prompter.ask(flag, { label: 'Mirror', read: parseWith(v.webUrl) });
}

/** Prefers a dated build, but falls back to `latest` on a mirror that has nothing else. */
async function debianFrom(
  prompter: Prompter,
  folder: string,
  arch: Arch,
  read: TextReader,
): Promise<Omit<ImageBuild, 'version'>> {
  const listed = await findDebianImage(folder, DEBIAN_ARCH[arch], read);
  const recognised = recogniseDebian(listed.source);
  if (!recognised || recognised.version) return listed;
  return recognised.series.newest(read).catch((error) => {
    prompter.note(
      `warning: found no dated image (${messageOf(error)}); the checksum will stop matching once ${folder} changes`,
    );
    return listed;
  });
}

function suggestOwnImage(error: unknown): never {
  throw new Fault('ImageUnlisted', `${messageOf(error)}; give a path, or a URL and its checksum`);
}

function notFound(answer: string, path: string): string {
  if (answer.includes('/')) return `there is no file ${path}`;
  const suggestion = suggestSpelling(answer, IMAGE_NAMES);
  return `there is no file ${path}, and no image of that name; ${suggestion ? `the nearest is ${suggestion}` : `the names are ${IMAGE_NAMES.join(', ')}`}`;
}
