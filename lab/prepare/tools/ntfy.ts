import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDir } from '../../paths.ts';
import { curl, download, installPrograms, unpack } from '../download.ts';

const version = '2.21.0';

export const ntfyProgram = join(cacheDir, `ntfy-${version}`, 'ntfy');

export function installNtfy(): void {
  installPrograms({
    what: `ntfy ${version}`,
    destinations: { ntfy: ntfyProgram },
    conda: [`ntfy=${version}`],
    fromRelease,
  });
}

function fromRelease(work: string): string {
  const release = `https://github.com/binwiederhier/ntfy/releases/download/v${version}`;
  const name = `ntfy_${version}_linux_amd64`;
  const sums = readFileSync(curl(`${release}/checksums.txt`, work), 'utf8').split('\n');
  const sha256 = sums.find((line) => line.endsWith(`${name}.tar.gz`))?.slice(0, 64) ?? '';
  return join(unpack(download(`${release}/${name}.tar.gz`, sha256, work)), name);
}
