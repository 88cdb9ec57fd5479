import { spawnSync } from 'node:child_process';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import t from 'tap';

const root = join(import.meta.dirname, '../..');
const rows = readFileSync(join(root, 'docs/develop/architecture.md'), 'utf8').matchAll(
  /^\| (\d) \| `src\/([\w-]+)`/gm,
);
const layers = new Map([...rows].map(([, layer, folder]) => [folder, Number(layer)]));

t.same(
  [...layers.keys()].sort(),
  readdirSync(join(root, 'src')).sort(),
  'the architecture lists every folder',
);

/** Lints these files with the project's rules, and gives those that break `rule`. */
function breaking(t, rule, files) {
  const dir = mkdtempSync(join(tmpdir(), 'drover-layers-'));
  t.teardown(() => rmSync(dir, { recursive: true }));
  copyFileSync(join(root, 'biome.json'), join(dir, 'biome.json'));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  const flags = ['--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  const { stdout } = spawnSync(join(root, 'node_modules/.bin/biome'), ['lint', ...flags], {
    cwd: dir,
    encoding: 'utf8',
  });
  return stdout.match(new RegExp(`(?<=${rule},file=[^,]*)src/[^,]+`, 'g'))?.sort();
}

t.test('the lint rule refuses just the imports that the architecture does', async (t) => {
  const ports = [
    'cluster',
    'libvirt',
    'local',
    'api-client',
    'dns',
    'state',
    'csr',
    'components',
    'monitoring',
    'members',
    'snapshots',
  ];
  const [files, wrong] = [{}, []];
  for (const [from, own] of layers) {
    for (const [to, other] of [...layers].filter(([name]) => name !== from)) {
      // From the top of a folder, and from inside one of its subfolders.
      for (const [path, up] of [
        [`src/${from}/${to}.ts`, '..'],
        [`src/${from}/sub/${to}.ts`, '../..'],
      ]) {
        files[path] = `import { x } from '${up}/${to}/sub/x.ts';\n\nx();\n`;
        if (other >= own || (from === 'reconcile' && ports.includes(to))) wrong.push(path);
      }
    }
  }
  t.same(breaking(t, 'noRestrictedImports', files), wrong.sort());
});

t.test('the lint rule refuses an import cycle, even one of types', async (t) => {
  const importing = (name) => `import type { T as U } from './${name}.ts';\n\nexport type T = U[];\n`;
  const files = {
    'src/dns/a.ts': importing('b'),
    'src/dns/b.ts': importing('a'),
    'src/dns/c.ts': importing('a'),
  };
  t.same(breaking(t, 'noImportCycles', files), ['src/dns/a.ts', 'src/dns/b.ts']);
});

t.test('every file and folder that the docs name exists', async (t) => {
  const pages = [
    'README.md',
    'CONTRIBUTING.md',
    ...readdirSync(join(root, 'docs'), { recursive: true }).map((name) => `docs/${name}`),
  ];
  const named = pages
    .filter((page) => page.endsWith('.md'))
    .flatMap(
      (page) =>
        readFileSync(join(root, page), 'utf8').match(
          /(?<=[` ])(src|lab|test|scripts|daemon)\/[\w./-]*[\w/](?=[` ])/g,
        ) ?? [],
    );
  t.ok(named.length > 50);
  t.same(
    named.filter((path) => !existsSync(join(root, path))),
    [],
  );
});
