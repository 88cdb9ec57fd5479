import { isMapping } from '../common/mappings.ts';
import type { WorkerSpec } from '../model/formats/worker.ts';
import { usesPins } from '../model/ports/bundles.ts';
import type { Taint } from '../model/ports/cluster.ts';
import type { PoolConfig } from './config.ts';
import type { ControlPlaneFiles } from './files/control-plane.ts';
import { type SiteConfig, withoutSecrets } from './files/site.ts';
import type { Snippet, Snippets } from './files/snippets.ts';
import { fingerprint } from './fingerprint.ts';
import type { ConfigFile } from './schema/config-file.ts';
import { changeAt, type KeyPath, settingsUnder, valueAt } from './schema/key-paths.ts';
import { UnorderedList, type UnorderedSetting } from './unordered-list.ts';

/**
 * Compared with the worker itself (its image's digest, host, NICs, name and version), not by
 * fingerprint.
 */
const COMPARED_DIRECTLY =
  /^(image|image\.source|image\.checksum|hosts|machines|workers|workerSnippets|etcd\.storagePool|(cluster\.)?version|.*\.(bridge|libvirtNetwork|nat))$/;

/** For a pool of machines these are estimates. */
const VM_SIZE = /^(cpus|memory|disk)$/;

/** Maps whose keys the user chooses, and may put in another order without meaning anything by it. */
const UNORDERED = /^((site\.)?kubelet|agent|server|\w+\.args|dataDisks|shares)$/;

/** Lists whose order means nothing. That of resolvers, time servers, mirrors, Service ranges and commands does. */
const UNORDERED_LISTS = /^(devices|site\.proxy\.noProxy|cluster\.podCIDRs|apiServer\.(sans|allowFrom))$/;
const UNORDERED_AGENT_LISTS = ['node-label', 'node-taint'];

/** Maps whose entries have defaults of drover's filled in. */
const WITH_DEFAULTS = /^(site\.registries|dataDisks|shares)$/;

/** Fingerprints of the settings that roll a pool. Workers store them, so each that was ever stored must still match. */
export function inputsOf(
  file: ConfigFile,
  raw: unknown,
  pool: { at: KeyPath; image: string; networks: string[]; machines?: string[]; taints: Taint[] } & Snippets,
  { site, oidcCa, auditPolicy }: { site: SiteConfig } & ControlPlaneFiles,
): Pick<PoolConfig, 'inputs' | 'defaulted' | 'unordered'> {
  const sections: [prefix: KeyPath, path: KeyPath][] = [
    [[], pool.at],
    [['image'], ['images', pool.image]],
    [['cluster'], ['cluster']],
    [['dns'], ['dns']],
    [['site'], ['site']],
    ...pool.networks.map((name): [KeyPath, KeyPath] => [
      ['networks', name],
      ['networks', name],
    ]),
  ];
  // These are fingerprinted by their files' contents. Passwords are left out, since fingerprints go in marks,
  // which are not secret.
  const contents: Record<string, unknown> = {
    snippets: textsOf(pool.snippets),
    'apiServer.oidc.caFile': oidcCa,
    'apiServer.auditPolicyFile': auditPolicy,
    'site.registries': withoutSecrets(site).registries.toSorted((a, b) => (a.host < b.host ? -1 : 1)),
  };
  const pinned = file.images[pool.image]?.install === 'bundle' && usesPins(file.cluster.join);
  // Taints roll no worker, but a standby stores their fingerprint.
  const unordered = { taints: new UnorderedList(pool.taints) };
  const result: ReturnType<typeof inputsOf> = { inputs: {}, defaulted: [], unordered };
  for (const [prefix, section] of sections) {
    for (const path of settingsUnder(file, section)) {
      const key = [...prefix, ...path.slice(section.length)].join('.');
      if (changeAt(path) !== 'rolls' || COMPARED_DIRECTLY.test(key) || (pool.machines && VM_SIZE.test(key)))
        continue;
      if (key.startsWith('site.bundle.') && !pinned) continue;
      const value = contents[key] ?? valueAt(file, path);
      const stated = WITH_DEFAULTS.test(key) ? withoutUnset(value) : value;
      const list = unorderedOf(key, value, site);
      if (list) result.unordered[key] = list;
      result.inputs[key] = list?.fingerprint ?? fingerprint(UNORDERED.test(key) ? sorted(stated) : stated);
      if (valueAt(raw, path) === undefined) result.defaulted.push(key);
    }
  }
  return result;
}

function unorderedOf(key: string, value: unknown, site: SiteConfig): UnorderedSetting | undefined {
  if (key === 'site.trustedCAs') return new UnorderedList(site.trustedCAsByFile, (files) => files.flat());
  if (UNORDERED_LISTS.test(key) && Array.isArray(value)) return new UnorderedList(value);
  if (key !== 'agent' || !isMapping(value)) return undefined;
  const options = UNORDERED_AGENT_LISTS.filter((option) => Array.isArray(value[option]));
  const items = options.flatMap((option) => [value[option]].flat().map((text) => ({ option, text })));
  return new UnorderedList(items, (ordered) => {
    const lists = options.map((option) => [
      option,
      ordered.flatMap((item) => (item.option === option ? [item.text] : [])),
    ]);
    return sorted({ ...value, ...Object.fromEntries(lists) });
  });
}

/** The pool's fingerprints, plus one for the snippets that only this worker gets. */
export function inputsFor(pool: PoolConfig, worker: string): Pick<WorkerSpec, 'inputs' | 'defaulted'> {
  const own = pool.workerSnippets.get(worker) ?? [];
  const inputs = own.length > 0 ? { ...pool.inputs, workerSnippets: fingerprint(textsOf(own)) } : pool.inputs;
  return { inputs, defaulted: pool.defaulted };
}

/** Moving or renaming a snippet rolls nothing. */
function textsOf(snippets: readonly Snippet[]): string[] {
  return snippets.flatMap(({ text, locals, template }) => [
    template ? JSON.stringify({ template: text }) : text,
    ...locals.map((local) => JSON.stringify(local)),
  ]);
}

/** Drops false and empty fields, so that a field which a later drover adds, off by default, causes no roll. */
function withoutUnset(value: unknown): unknown {
  const unset = (each: unknown): boolean => each === false || (Array.isArray(each) && each.length === 0);
  return JSON.parse(JSON.stringify(value, (field, each) => (field !== '' && unset(each) ? undefined : each)));
}

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isMapping(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, sorted(value[key])]));
}

/**
 * The settings that differ. One left at its default on both sides never counts, since defaults may change
 * between versions.
 */
export function changedInputs(
  then: Pick<WorkerSpec, 'inputs' | 'defaulted'>,
  now: typeof then & Partial<Pick<PoolConfig, 'unordered'>>,
): string[] {
  const wrote = (side: typeof then, key: string): boolean =>
    key in side.inputs && !side.defaulted.includes(key);
  return Object.keys({ ...then.inputs, ...now.inputs }).filter(
    // Older workers have a fingerprint of their SSH keys, which are now changed in the running guest.
    (key) =>
      key !== 'sshKeys' && (wrote(then, key) || wrote(now, key)) && !matchesInput(now, key, then.inputs[key]),
  );
}

/** Whether a stored fingerprint is of the setting as it is now. */
export function matchesInput(
  { inputs, unordered }: Pick<PoolConfig, 'inputs'> & Partial<Pick<PoolConfig, 'unordered'>>,
  key: string,
  stored: string | undefined,
): boolean {
  return inputs[key] === stored || (unordered?.[key]?.matches(stored) ?? false);
}
