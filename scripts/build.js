// Builds dist/. The Debian package's build gives another folder, its version, and a file for the list of sources.
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';
import { buildLauncher } from './build-launcher.js';
import { bundling } from './bundling.js';

const text = { type: 'string' };
const { values } = parseArgs({ options: { out: text, version: text, sources: text } });
const { out = 'dist', version, sources } = values;

const setVersion = {
  name: 'version',
  setup: ({ onLoad }) =>
    onLoad({ filter: /package\.json$/ }, ({ path }) => {
      if (path !== resolve('package.json')) return undefined;
      return { loader: 'json', contents: JSON.stringify({ ...JSON.parse(readFileSync(path)), version }) };
    }),
};

rmSync(out, { recursive: true, force: true });
const daemon = await build({
  entryPoints: {
    drover: 'daemon/main.ts',
    'libvirt-helper': 'src/libvirt/helper-process/main.ts',
    'config-helper': 'src/config-loader/helper-process/main.ts',
    'root-reader': 'src/config-loader/root-reader/main.ts',
  },
  outdir: out,
  metafile: true,
  plugins: version ? [setVersion] : [],
  ...bundling,
});
chmodSync(join(out, 'drover.js'), 0o755);

await buildLauncher(out, version ? [setVersion] : []);

const forBrowsers = {
  outdir: join(out, 'web'),
  metafile: true,
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome111', 'firefox115', 'safari16.4'],
  logLevel: 'warning',
};
const page = await build({
  entryPoints: ['web/index.html', 'web/icon.svg', 'web/app.tsx', 'web/app.css'],
  loader: { '.html': 'copy', '.svg': 'copy' },
  ...forBrowsers,
});
// xterm.js is several times the size of the page, which fetches it only to open a terminal.
const terminal = await build({
  entryPoints: { terminal: 'web/terminal/screen.ts' },
  loader: { '.css': 'text' },
  ...forBrowsers,
});

if (sources) {
  const inputs = [daemon, page, terminal].flatMap(({ metafile }) => Object.keys(metafile.inputs));
  writeFileSync(sources, [...new Set(inputs)].join('\n'));
}
