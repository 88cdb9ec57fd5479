import { chmodSync, copyFileSync } from 'node:fs';
import { join } from 'node:path';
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
    banner: {},
    plugins: [...plugins, loadLess],
  });
  copyFileSync('daemon/launcher.cjs', join(out, 'drover.cjs'));
  chmodSync(join(out, 'drover.cjs'), 0o755);
}
