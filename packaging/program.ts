import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { checkout } from '../lab/paths.ts';
import { PACKAGE } from '../src/setup/install/systemd-service.ts';
import { npmComponents, type ThirdPartyComponent } from './copyright.ts';
import { componentsOf, librariesOf, nodePrefix, PACKAGED_NODE } from './node.ts';
import { debianFile, type PackageTree } from './package-tree.ts';
import { SQLITE_ADDON, sqliteAddon } from './sqlite.ts';

/** What the bundle leaves out, since it is native or finds something native by its own path. */
const MODULES = [
  'better-sqlite3',
  'bindings',
  'file-uri-to-path',
  'koffi',
  `@koromix/koffi-linux-${process.arch}`,
];

/** Adds drover, its Node and its modules. Gives the works of others that are among them. */
export function addProgram(tree: PackageTree, version: string): ThirdPartyComponent[] {
  tree.write(PACKAGE.program, debianFile('drover'), 0o755);
  return [...addNode(tree), ...npmComponents([...addBundle(tree, version), ...addModules(tree)])];
}

function addNode(tree: PackageTree): ThirdPartyComponent[] {
  const prefix = nodePrefix(PACKAGED_NODE);
  const libraries = librariesOf(prefix);
  for (const file of ['bin/node', ...libraries.map((name) => `lib/${name}`)])
    addBinary(tree, join(prefix, file), file);
  chmodSync(tree.path(`${PACKAGE.dir}/bin/node`), 0o755);
  // conda-forge's OpenSSL looks for CAs here, and the official Node's in /etc/ssl itself.
  if (libraries.some((name) => name.startsWith('libcrypto.'))) {
    const ssl = tree.path(`${PACKAGE.dir}/ssl`);
    mkdirSync(ssl);
    symlinkSync('/etc/ssl/certs', join(ssl, 'certs'));
    symlinkSync('/etc/ssl/certs/ca-certificates.crt', join(ssl, 'cert.pem'));
  }
  return componentsOf(prefix, PACKAGED_NODE);
}

/** Gives the files that went into it, relative to the checkout. */
function addBundle(tree: PackageTree, version: string): string[] {
  const [out, sources] = [join(tree.work, 'dist'), join(tree.work, 'sources')];
  const flags = [`--out=${out}`, `--version=${version}`, `--sources=${sources}`];
  // The build saves bytecode, which suits only the Node that made it.
  execFileSync(join(nodePrefix(PACKAGED_NODE), 'bin/node'), ['scripts/build.js', ...flags], {
    cwd: checkout,
  });
  tree.copy(out, `${PACKAGE.dir}/dist`);
  // Their first line would name the machine's Node.
  for (const entry of ['drover.js', 'drover.cjs'])
    tree.write(`${PACKAGE.dir}/dist/${entry}`, readFileSync(join(out, entry), 'utf8').replace(/^#!.*\n/, ''));
  tree.write(
    `${PACKAGE.dir}/package.json`,
    `${JSON.stringify({ name: 'drover', version, type: 'module' })}\n`,
  );
  return readFileSync(sources, 'utf8').split('\n');
}

function addModules(tree: PackageTree): string[] {
  const isLoaded = (name: string): boolean =>
    /\.c?js$|^package\.json$|^linux_\w+\/koffi\.node$/.test(name) &&
    !/^(build|cnoke|deps|doc|test|vendor)\b/.test(name);
  for (const name of MODULES)
    tree.copy(join(checkout, 'node_modules', name), `${PACKAGE.dir}/node_modules/${name}`, isLoaded);
  addBinary(tree, sqliteAddon(PACKAGED_NODE), `node_modules/${SQLITE_ADDON}`);
  return MODULES.map((name) => `node_modules/${name}/package.json`);
}

function addBinary(tree: PackageTree, source: string, name: string): void {
  const installed = join(PACKAGE.dir, name);
  tree.copy(source, installed);
  execFileSync('strip', ['--strip-unneeded', '--remove-section=.comment', tree.path(installed)]);
}
