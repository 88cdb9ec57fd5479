import { access, constants, open, readFile, realpath, rename, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { Fault, messageOf } from '../common/fault.ts';
import { canonicalIp } from '../common/ip.ts';
import { SerialQueue } from '../common/serial-queue.ts';
import { formatSize, MiB } from '../common/units.ts';
import type { Dns, DnsEntry } from '../model/ports/dns.ts';
import { nameTaken } from './faults.ts';
import { ownerText, parseOwnerText } from './owner-record.ts';

export const MAX_HOSTS_BYTES = 8 * MiB;

export interface HostsFileSettings {
  installation: string;
  path: string;
  /** Makes the DNS server reload the file. Resolves to null on success, or else to the failure. */
  reload(): Promise<string | null>;
}

/** Records as lines of a hosts file, each with its owner in a comment. Other lines stay byte for byte. */
export class HostsFile implements Dns {
  readonly #settings: HostsFileSettings;
  readonly #queue = new SerialQueue();
  /** A crash may have come between the last write and its reload. */
  #reloadDue = true;

  constructor(settings: HostsFileSettings) {
    this.#settings = settings;
  }

  async check(): Promise<void> {
    await this.#withFile(async (path) => {
      await read(path);
      await access(dirname(path), constants.W_OK);
    });
  }

  async publish(entry: DnsEntry): ReturnType<Dns['publish']> {
    const { installation } = this.#settings;
    const changed = await this.#edit((lines) => {
      const existing = lines.filter((line) => namesIn(line).includes(entry.fqdn));
      if (
        !existing.every(
          (line) => ownerOfLine(line)?.installation === installation || lostOwnerComment(line, entry),
        )
      )
        throw nameTaken(entry.fqdn, `has a line in ${this.#settings.path} that is not this installation's`);
      const owner = ownerText({ installation, worker: entry.id });
      const desired = entry.addresses.map((address) => `${address} ${entry.fqdn} # ${owner}`);
      if (existing.map((line) => line.trim()).join() === desired.join()) return lines;
      const rest = lines.filter((line) => !existing.includes(line));
      // An address's first line gives its PTR record, so shared names and its earlier holder come later.
      const givesWay = (line: string): boolean =>
        ownerOfLine(line)?.worker === 'shared' ||
        (ownerOfLine(line)?.installation === installation &&
          entry.addresses.includes(fieldsOf(line)[0] ?? ''));
      const first = entry.shared ? -1 : rest.findIndex(givesWay);
      const at = first < 0 ? rest.length : first;
      return [...rest.slice(0, at), ...desired, ...rest.slice(at)];
    });
    return { changed, warnings: [] };
  }

  async withdraw(entry: DnsEntry): Promise<void> {
    const isOwn = (line: string): boolean => {
      const { installation, worker } = ownerOfLine(line) ?? {};
      const marked = installation === this.#settings.installation && worker === entry.id;
      return (marked && namesIn(line).includes(entry.fqdn)) || lostOwnerComment(line, entry);
    };
    await this.#edit((lines) => (lines.some(isOwn) ? lines.filter((line) => !isOwn(line)) : lines));
  }

  /** `change` returns the same array that it was given if there is nothing to write. */
  #edit(change: (lines: string[]) => string[]): Promise<boolean> {
    return this.#queue.run(async () => {
      const changed = await this.#withFile(async (path) => {
        const { lines, mode } = await read(path);
        const next = change(lines);
        if (next === lines) return false;
        this.#reloadDue = true;
        await replace(path, next.map((line) => `${line}\n`).join(''), mode);
        return true;
      });
      const failure = this.#reloadDue && (await this.#settings.reload());
      if (failure) throw new Fault('DnsReloadFailed', `dns.hostsFile.reloadCommand ${failure}`);
      this.#reloadDue = false;
      return changed;
    });
  }

  async #withFile<T>(use: (path: string) => Promise<T>): Promise<T> {
    const { path } = this.#settings;
    try {
      return await use(await realpath(path).catch(() => path));
    } catch (error) {
      if (error instanceof Fault) throw error;
      throw new Fault(
        'HostsFileUnusable',
        `cannot keep ${path}: ${messageOf(error)}. drover must be able to write in its folder`,
      );
    }
  }
}

/** Reads as Latin-1, so that every byte survives a round trip. */
async function read(path: string): Promise<{ lines: string[]; mode: number }> {
  const file = await stat(path).catch((error) => (error.code === 'ENOENT' ? null : Promise.reject(error)));
  if (!file) return { lines: [], mode: 0o644 };
  if (file.size > MAX_HOSTS_BYTES)
    throw new Fault('HostsFileUnusable', `${path} is over the limit of ${formatSize(MAX_HOSTS_BYTES)}`);
  const text = await readFile(path, 'latin1');
  if (text.includes('\0'))
    throw new Fault('HostsFileUnusable', `${path} is not plain text; save it again as UTF-8`);
  return { lines: text === '' ? [] : text.replace(/\n$/, '').split('\n'), mode: file.mode & 0o777 };
}

/** Replaces the file atomically. The temporary name starts with a dot, which dnsmasq's hostsdir ignores. */
async function replace(path: string, text: string, mode: number): Promise<void> {
  const tempPath = join(dirname(path), `.${basename(path)}.drover`);
  const file = await open(tempPath, 'w');
  try {
    await file.chmod(mode);
    await file.writeFile(text, 'latin1');
    await file.sync();
  } finally {
    await file.close();
  }
  await rename(tempPath, path);
}

function fieldsOf(line: string): string[] {
  return line.split('#')[0]?.toLowerCase().match(/\S+/g) ?? [];
}

function namesIn(line: string): string[] {
  return fieldsOf(line)
    .slice(1)
    .map((name) => name.replace(/\.$/, ''));
}

function ownerOfLine(line: string): ReturnType<typeof parseOwnerText> {
  return parseOwnerText(line.split('#')[1]?.trim() ?? '');
}

/** Pi-hole's editor drops comments. */
function lostOwnerComment(line: string, { published, fqdn, addresses }: DnsEntry): boolean {
  const same =
    namesIn(line).join() === fqdn && addresses.includes(canonicalIp(fieldsOf(line)[0] ?? '') ?? '');
  return published && same && !line.includes('#');
}
