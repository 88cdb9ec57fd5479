import { chmodSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build } from 'esbuild';
import { bundling } from './bundling.js';

/** Few queries need these, and Node would parse them for every one. Each gets a file of its own. */
const RARELY_NEEDED = ['yaml', 'ws'];

const loadLess = {
  name: 'load less',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: new RegExp(`^(${RARELY_NEEDED.join('|')})$`) }, ({ path, kind }) =>
      kind === 'entry-point' ? undefined : { path: `./${path}.cjs`, external: true },
    );
    // Commander needs this only for a command that is another program.
    onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      importer.includes('/commander/') ? { path, namespace: 'lazy' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => ({
      contents: `exports.spawn = (...args) => require('${path}').spawn(...args);`,
    }));
  },
};

/** Saves the bytecode of all the file's functions, for launcher.cjs. */
function cacheBytecode(file) {
  setFlagsFromString('--no-lazy');
  const script = new Script(readFileSync(file, 'utf8'));
  // V8 takes a cache only if it was written under the usual flags.
  setFlagsFromString('--lazy');
  writeFileSync(`${file}.cache`, script.createCachedData());
}

/** Adds the command `drover`, and the small program to which it hands queries. */
export async function buildLauncher(out, plugins) {
  await build({
    ...bundling,
    entryPoints: {
      main: 'daemon/queries.ts',
      ...Object.fromEntries(RARELY_NEEDED.map((name) => [name, name])),
    },
    outdir: join(out, 'queries'),
    outExtension: { '.js': '.cjs' },
    format: 'cjs',
    splitting: false,
    minify: true,
    supported: { 'dynamic-import': false },
    banner: { js: '(function (require, module, exports) {' },
    footer: { js: '})' },
    plugins: [...plugins, loadLess],
  });
  for (const name of readdirSync(join(out, 'queries'))) cacheBytecode(join(out, 'queries', name));
  copyFileSync('daemon/launcher.cjs', join(out, 'drover.cjs'));
  chmodSync(join(out, 'drover.cjs'), 0o755);
}
