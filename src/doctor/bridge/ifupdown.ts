import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { quote } from '../../guest/shell.ts';
import { type BridgeRequest, type BridgeSteps, outputOf } from './uplink.ts';

const MAIN = '/etc/network/interfaces';
const STANZA = /^(iface|mapping|auto|allow-\S+|source|source-directory|rename|no-auto-down|no-scripts)$/;
/** The options that give an interface its addresses, routes and resolvers. The others are the port's own. */
const ADDRESSING =
  /^(address|netmask|network|broadcast|gateway|metric|pointopoint|scope|dns-.*|hostname|client|vendor|lease.*|accept_ra|autoconf|privext|dhcp|request_prefix|dad-.*|preferred-lifetime)$/;
const ROUTING_HOOK = /^(pre-|post-)?(up|down)\s.*\b(route|rule|addr|address)\b/;

interface Line {
  file: string;
  /** The first and last of the file's lines that it takes. */
  span: string;
  words: string[];
}

/** The file's lines, with those of the files that it sources in their place. */
function linesOf(file: string, seen = new Set<string>()): Line[] {
  if (seen.has(file) || !statSync(file, { throwIfNoEntry: false })?.isFile()) return [];
  seen.add(file);
  let last = 0;
  return readFileSync(file, 'utf8')
    .split(/(?<!\\\r?)\n/)
    .flatMap((text) => {
      const first = last + 1;
      last += text.split('\n').length;
      const words = text
        .replace(/\\\r?\n/g, '')
        .trim()
        .split(/\s+/);
      const line = { file, span: first === last ? `${first}` : `${first},${last}`, words };
      return [line, ...sourcedBy(line).flatMap((each) => linesOf(each, seen))];
    });
}

function sourcedBy({ file, words: [keyword, path] }: Line): string[] {
  if (!path || (keyword !== 'source' && keyword !== 'source-directory')) return [];
  const full = resolve(dirname(file), path);
  const glob = basename(full)
    .replace(/[.+^$(){}|\\]/g, '\\$&')
    .replaceAll('?', '.')
    .replaceAll('*', '.*');
  const [folder, pattern] =
    keyword === 'source' ? [dirname(full), new RegExp(`^(?!\\.)${glob}$`)] : [full, /^[\w-]+$/];
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  return names.filter((name) => pattern.test(name)).map((name) => join(folder, name));
}

/** An interface has a stanza for each family, and may have more for more addresses. */
function stanzasOf(name: string): { head: Line; options: Line[] }[] {
  const stanzas: { head: Line; options: Line[] }[] = [];
  for (const line of linesOf(MAIN)) {
    if (STANZA.test(line.words[0] ?? '')) stanzas.push({ head: line, options: [] });
    else stanzas.at(-1)?.options.push(line);
  }
  return stanzas.filter(
    ({ head: { words } }) => words[0] === 'iface' && words[1] === name && words[3] !== 'manual',
  );
}

/** Undefined unless ifupdown has brought the uplink up. */
export async function ifupdownSteps({
  uplink: { name, mac },
  bridge,
  saved,
}: BridgeRequest): Promise<BridgeSteps | undefined> {
  const stanzas = stanzasOf(name).map(({ head, options }) => ({
    head,
    moved: options.filter(
      ({ words }) => ADDRESSING.test(words[0] ?? '') || ROUTING_HOOK.test(words.join(' ')),
    ),
  }));
  // A file may be left from a time when ifupdown was installed.
  if (stanzas.length === 0 || (await outputOf('/sbin/ifquery', '--list')) === undefined) return undefined;
  const nic = quote(name);
  const files = [...new Set([MAIN, ...stanzas.map(({ head }) => head.file)])];
  const edits = files.flatMap((file) => {
    const commands = stanzas
      .filter(({ head }) => head.file === file)
      .flatMap(({ head, moved }) => [
        `${head.span}c ${head.words.slice(0, 3).join(' ')} manual`,
        ...moved.map(({ span }) => `${span}s/^/#/`),
      ]);
    const script = commands.map((each) => `-e ${quote(each)}`).join(' ');
    return script ? `sed -i --follow-symlinks ${script} ${quote(file)}` : [];
  });
  const ports = [`bridge_ports ${name}`, `bridge_hw ${mac}`, 'bridge_stp off', 'bridge_fd 0'];
  const own = stanzas.flatMap(({ head, moved }, index) => {
    const options = moved.map(({ words }) => words.map((word) => (word === name ? bridge : word)).join(' '));
    const lines = [...(index === 0 ? ports : []), ...options].map((option) => `    ${option}`);
    return [`iface ${bridge} ${head.words.slice(2).join(' ')}`, ...lines];
  });
  return {
    manager: 'ifupdown',
    dhcp: stanzas.some(({ head: { words } }) => words[2] === 'inet' && words[3] === 'dhcp'),
    apply: [
      // ifupdown2 makes bridges by itself.
      ...(existsSync('/etc/network/if-pre-up.d/bridge') || existsSync('/etc/network/ifupdown2')
        ? []
        : ['apt-get install -y bridge-utils']),
      ...files.map((file, index) => `cp ${quote(file)} ${saved}/${index}`),
      `ifdown ${nic}`,
      ...edits,
      `cat >>${MAIN} <<'END'`,
      '',
      `auto ${bridge}`,
      ...own,
      'END',
      `ifup ${nic} ${bridge}`,
    ],
    undo: [
      `ifdown --force ${bridge} ${nic}`,
      ...files
        .map(quote)
        .map((file, index) => `cp ${file} ${saved}/${index}.bridged; cp ${saved}/${index} ${file}`),
      `ifup --force ${nic}`,
    ],
  };
}
