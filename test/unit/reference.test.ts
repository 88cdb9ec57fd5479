import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import t from 'tap';
import { referencePages } from '../../scripts/pages.ts';

const root = join(import.meta.dirname, '../..');
const INDEX = 'docs/README.md';

t.test('the references are as `npm run docs` would write them', async (t) => {
  for (const [path, text] of await referencePages())
    t.equal(readFileSync(path, 'utf8'), text, path.slice(root.length));
});

t.test('every link in the manual leads somewhere, and the index leads to every page', async (t) => {
  const pages = readdirSync(join(root, 'docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`);
  const read = (page) => readFileSync(join(root, page), 'utf8');
  const anchors = (page) =>
    (read(page).match(/^#+ .*/gm) ?? []).map((line) =>
      line
        .replace(/^#+ /, '')
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = ['README.md', 'CONTRIBUTING.md', 'examples/README.md', ...pages].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      return existsSync(join(root, target)) && (!anchor || anchors(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  t.same(broken, []);
  t.same(
    pages.filter((page) => page !== INDEX && !read(INDEX).includes(`(${relative('docs', page)})`)),
    [],
  );
});
