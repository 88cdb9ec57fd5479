import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';
import { bundling } from './bundling.js';

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: { drover: 'daemon/main.ts', 'libvirt-helper': 'src/hypervisor/helper/main.ts' },
  outdir: 'dist',
  ...bundling,
});
chmodSync('dist/drover.js', 0o755);

await build({
  entryPoints: ['web/index.html', 'web/icon.svg', 'web/app.tsx', 'web/app.css'],
  outdir: 'dist/web',
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome111', 'firefox115', 'safari16.4'],
  logLevel: 'warning',
});
