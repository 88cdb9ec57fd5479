import { spawnSync } from 'node:child_process';
import {
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import t from 'tap';

const root = join(import.meta.dirname, '../..');
const rows = readFileSync(join(root, 'docs/architecture.md'), 'utf8').matchAll(/^\| (\d) \| `src\/(\w+)`/gm);
const layers = new Map([...rows].map(([, layer, folder]) => [folder, Number(layer)]));

t.same(
  [...layers.keys()].sort(),
  readdirSync(join(root, 'src')).sort(),
  'the architecture lists every folder',
);

t.test('the lint rule refuses just the imports that the architecture does', async (t) => {
  const dir = mkdtempSync(join(tmpdir(), 'drover-layers-'));
  t.teardown(() => rmSync(dir, { recursive: true }));
  copyFileSync(join(root, 'biome.json'), join(dir, 'biome.json'));
  const ports = [
    'cluster',
    'hypervisor',
    'local',
    'client',
    'dns',
    'state',
    'bootstrap',
    'components',
    'monitor',
  ];
  const wrong = [];
  for (const [from, own] of layers) {
    mkdirSync(join(dir, 'src', from), { recursive: true });
    for (const [to, other] of [...layers].filter(([name]) => name !== from)) {
      writeFileSync(join(dir, 'src', from, `${to}.ts`), `import { x } from '../${to}/x.ts';\n\nx();\n`);
      if (other >= own || (from === 'reconcile' && ports.includes(to))) wrong.push(`src/${from}/${to}.ts`);
    }
  }
  const flags = ['--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  const { stdout } = spawnSync(join(root, 'node_modules/.bin/biome'), ['lint', ...flags], {
    cwd: dir,
    encoding: 'utf8',
  });
  t.same(stdout.match(/(?<=noRestrictedImports,file=[^,]*)src\/[^,]+/g)?.sort(), wrong.sort());
});
