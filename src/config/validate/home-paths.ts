import { existsSync } from 'node:fs';
import { isMapping } from '../../common/mappings.ts';
import { readablePath } from '../../common/systemd-credentials.ts';
import type { ConfigDocument } from '../document.ts';
import { type KeyPath, keysAt } from '../schema/key-paths.ts';

/** Keys whose file must be there for the daemon to start, or whose folder it has made if it ever ran. */
const NEEDED =
  /^(\w+Files?|file|kubeconfig|stateDir|socket|source|(crdsA|a)rchive|trustedCAs|manifests|(workerS|s)nippets|template)$/;
/** Keys whose path may be on another machine or never be used, so that a config works in spite of it. */
const OPTIONAL = /^(\w+Path|path|helm|mirror|kernel|initrd|busybox|ipxe)$/;

const ADVICE =
  'drover does not expand ~, since its service runs as another user; give the full path, or one relative to this file';

/** A path that starts with `~` is in a folder of that name beside the config, which is seldom what was meant. */
export function checkHomePaths(document: ConfigDocument, value: unknown, at: KeyPath = []): void {
  if (Array.isArray(value) || isMapping(value)) {
    for (const [step, item] of Array.isArray(value) ? value.entries() : Object.entries(value))
      checkHomePaths(document, item, [...at, step]);
  }
  if (typeof value !== 'string' || !/^~([\w.-]*\/|$)/.test(value)) return;
  // The names that a user chooses, as in labels or a chart's values, say nothing of what they hold.
  const key = String(at.findLast((step, index) => keysAt(at.slice(0, index)).includes(String(step))));
  if (!NEEDED.test(key) && !OPTIONAL.test(key)) return;
  const [path, folder] = [document.resolvePath(value), document.resolvePath(value.replace(/\/.*/, ''))];
  if (NEEDED.test(key) && !existsSync(folder) && !existsSync(readablePath(path)))
    document.addError(at, ADVICE);
  else document.addWarning(at, `this means ${path}: ${ADVICE}`);
}
