import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { parse } from 'yaml';
import { toJson } from '../../../src/common/json.ts';
import { parseConfig } from '../../../src/config-loader/parse.ts';
import { renderSeed, setupOf } from '../../../src/guest/render.ts';
import { sampleGuest } from '../../../src/guest/sample.ts';

const folders = mkdtempSync(join(tmpdir(), 'drover-boot-'));
process.on('exit', () => rmSync(folders, { recursive: true, force: true }));

/** Text that a shell, YAML, a unit file or a URL might take for syntax. */
export const SPECIAL_CHARACTERS = `it's "$(reboot)" \`id\` %h %% \\n \${HOME} é😀 #: &`;

export interface ConfigOverrides {
  cluster?: object;
  image?: object;
  network?: object;
  pool?: object;
  host?: object;
  site?: object;
  /** Whole sections. */
  top?: object;
  /** Beside the config, by relative path. */
  files?: Record<string, string | Buffer>;
}

/** A config with one pool, `w`. Throws as `drover check` would. */
export function configWith({
  cluster,
  image,
  network,
  pool,
  host,
  site,
  top,
  files = {},
}: ConfigOverrides = {}) {
  const folder = mkdtempSync(join(folders, 'config-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  const file = {
    name: 'home',
    cluster: { kubeconfig: 'kubeconfig', join: 'kubelet', ...cluster },
    hosts: { local: { ...host } },
    networks: {
      lan: {
        bridge: 'br0',
        ipv4: { subnet: '192.0.2.0/24', ranges: ['192.0.2.100-192.0.2.199'], gateway: '192.0.2.1' },
        ipv6: { subnet: '2001:db8::/64', ranges: ['2001:db8::100-2001:db8::1ff'] },
        nameservers: ['192.0.2.1'],
        ...network,
      },
    },
    images: { os: { source: 'os.qcow2', ...image } },
    site,
    pools: { w: { ...pool } },
    ...top,
  };
  return parseConfig(toJson(file, undefined, 1), join(folder, 'drover.yaml'));
}

/** What one of its workers would boot with, the site's real secrets included. */
export function firstBoot(overrides: ConfigOverrides = {}, name = 'w-1') {
  const config = configWith(overrides);
  const pool = config.pools.get('w');
  const guest = { ...sampleGuest(config, pool, { name }), pool, site: config.site };
  return { config, guest, setup: setupOf(guest), seed: renderSeed(guest) };
}

export function userData(seed) {
  return parse(seed['user-data'], { version: '1.1' });
}

/** The content of a file that first boot writes. */
export function fileIn({ setup }, path: string): string | undefined {
  return setup.files.find((file) => file.path === path)?.content;
}

export function stepIn({ setup }, name: string): string | undefined {
  return setup.steps.find((step) => step.name === name)?.script;
}
