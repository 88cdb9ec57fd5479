import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { type Document, isMap, isScalar, isSeq, visit } from 'yaml';
import { Fault, messageOf } from '../common/fault.ts';
import { toJson } from '../common/json.ts';
import { isMapping } from '../common/mappings.ts';
import { readYaml, type YamlDocument } from '../common/yaml/read.ts';
import { keepMacsAsText } from './macs-as-text.ts';
import { type KeyPath, valueAt } from './schema/key-paths.ts';
import { leadsToSecret } from './secret-files.ts';

/** Each costs a search for its line, and nobody reads more. */
const MAX_ERRORS = 100;
const MAX_WARNINGS = 500;

interface Diagnostic {
  line: number;
  text: string;
}

/** What a key's file held. The digest may be of a secret, so it never leaves the daemon. */
export interface FileContent {
  path: KeyPath;
  digest: string;
}

export interface ReadOptions {
  /** No file that holds a secret is opened, and those that a checkout would lack may be missing. */
  skipSecrets?: boolean;
  /** The files that the config names are read under this folder, as if it were `/`. */
  root?: string;
}

/** A config file's parsed YAML, with the errors and warnings found in it, each tied to a line. */
export class ConfigDocument {
  readonly file: string;
  readonly data: Record<string, unknown>;
  /** By key. */
  readonly fileContents = new Map<string, FileContent>();
  /** The keys whose files were not read. */
  readonly skipped: string[] = [];
  readonly skipsSecrets: boolean;
  #root: string | undefined;
  readonly #yaml: YamlDocument;
  readonly #errors: Diagnostic[] = [];
  readonly #warnings: Diagnostic[] = [];
  #unlistedWarnings = 0;

  constructor(text: string, file: string, { skipSecrets = false, root }: ReadOptions = {}) {
    this.file = file;
    this.skipsSecrets = skipSecrets;
    this.#root = root;
    this.#yaml = readYaml(text, { name: file, format: 'config' });
    if (this.#yaml.error) throw new Fault('InvalidConfig', this.#yaml.error);
    keepMetadataAsStrings(this.#yaml.tree);
    keepMacsAsText(this.#yaml.tree);
    const data = this.#normalised(this.#yaml.toData(), []);
    if (!isMapping(data))
      throw new Fault('InvalidConfig', `${file}: expected a mapping of keys such as name, cluster and pools`);
    this.data = data;
  }

  /** With too many errors it throws them, which ends the checking. */
  addError(path: KeyPath, message: string): void {
    if (this.#errors.length === MAX_ERRORS) {
      const more = `${this.file}: there are more errors; mend these first`;
      throw new Fault('InvalidConfig', [...this.#formatted(this.#errors), more].join('\n'));
    }
    this.#errors.push(this.#diagnostic(path, message));
  }

  addWarning(path: KeyPath, message: string): void {
    if (this.#warnings.length < MAX_WARNINGS) this.#warnings.push(this.#diagnostic(path, message));
    else this.#unlistedWarnings++;
  }

  /** Whether the user wrote this key, with a valid value or not. */
  has(path: KeyPath): boolean {
    return valueAt(this.data, path) !== undefined;
  }

  /** Resolves a path written in the config against the config's folder. */
  resolvePath(named: string): string {
    return join(this.#root ?? '', resolve(dirname(this.file), named));
  }

  /** From here on, paths resolve to where the daemon would find them, and not to the root that they were read under. */
  finishReading(): void {
    this.#root = undefined;
  }

  /** Like `tryRead`, for a file that is often kept out of a checkout, such as an image or a chart's values. */
  tryReadUnlessAbsent<T>(path: KeyPath, named: string, read: (file: string) => T): T | undefined {
    const file = this.resolvePath(named);
    return this.skipsSecrets && !existsSync(file) ? this.#skip(path) : this.tryRead(path, () => read(file));
  }

  /** Reads the file that a key names, and notes what it held. If `read` throws, records an error at `path` and returns undefined. */
  tryRead<T>(path: KeyPath, read: () => T): T | undefined {
    if (this.skipsSecrets && leadsToSecret(path)) return this.#skip(path);
    try {
      const content = read();
      // What was read may say where from.
      const text = toJson([content]).replaceAll(this.#root ?? '\0', '');
      this.fileContents.set(formatKey(path), { path, digest: hash('sha256', text) });
      return content;
    } catch (error) {
      this.addError(path, messageOf(error));
      return undefined;
    }
  }

  warnings(): string[] {
    const more = this.#unlistedWarnings > 0 ? [`${this.file}: and ${this.#unlistedWarnings} more`] : [];
    return [...this.#formatted(this.#warnings), ...more];
  }

  throwIfErrors(): void {
    const errors = this.#formatted(this.#errors);
    if (errors.length > 0) throw new Fault('InvalidConfig', errors.join('\n'));
  }

  #skip(path: KeyPath): undefined {
    this.skipped.push(formatKey(path));
    return undefined;
  }

  /** A key with no value counts as absent, except that a bare host, network, image, pool or token takes its defaults. */
  #normalised(value: unknown, path: KeyPath): unknown {
    // In a chart's values, a null unsets a default.
    if (path[0] === 'components' && path.slice(2).includes('values')) return value;
    if (typeof value === 'bigint' && !path.includes('kubelet')) {
      this.addWarning(path, 'this number is too large to keep exactly; put it in quotes');
      return Number(value);
    }
    if (Array.isArray(value)) return value.map((item, index) => this.#normalised(item, [...path, index]));
    if (!isMapping(value)) return value;
    if (path.length === 2 && path[0] === 'pools' && value.firewall === null)
      this.addWarning(
        [...path, 'firewall'],
        'has no value, so the pool is open; write `{allow: []}` to close it',
      );
    const named = ['hosts', 'networks', 'images', 'pools', 'api.tokens'].includes(path.join('.'));
    const entries = Object.entries(value).filter(([, item]) => named || item !== null);
    return Object.fromEntries(
      entries.map(([key, item]) => [key, this.#normalised(item ?? {}, [...path, key])]),
    );
  }

  #diagnostic(path: KeyPath, message: string): Diagnostic {
    return { line: this.#lineOf(path), text: `${formatKey(path)}: ${message}` };
  }

  #formatted(diagnostics: readonly Diagnostic[]): string[] {
    const found = diagnostics.toSorted((a, b) => a.line - b.line);
    return [...new Set(found.map(({ line, text }) => `${this.file}:${line}: ${text}`))];
  }

  /** The line of the deepest part of `path` that is in the file. */
  #lineOf(path: KeyPath): number {
    let node: unknown = this.#yaml.tree.contents;
    let deepest: unknown;
    for (const step of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => String(key) === step) : undefined;
      node = isSeq(node) ? node.get(step, true) : pair?.value;
      deepest = pair?.key ?? node ?? deepest;
    }
    return this.#yaml.lineOf(deepest);
  }
}

function formatKey(path: KeyPath): string {
  return path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`))
    .join('')
    .slice(1);
}

/** `gpu: true` and `rack: 010` are text to Kubernetes, so they stay as the user typed them. */
function keepMetadataAsStrings(document: Document): void {
  visit(document, {
    Pair(_, { key, value }) {
      if (!isMap(value) || !['labels', 'annotations'].includes(String(key))) return;
      for (const item of value.items) {
        if (isScalar(item.value) && typeof item.value.value !== 'string')
          item.value.value = item.value.source;
      }
    },
  });
}
