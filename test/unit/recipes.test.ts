import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { ALL_BLOCKS, applyDiff, patternOf, RECIPES } from '../support/recipes.ts';

t.test('each recipe is followed by a test in test/full', async (t) => {
  const folder = join(import.meta.dirname, '../full');
  const followed = readdirSync(folder).flatMap((name) =>
    [...readFileSync(join(folder, name), 'utf8').matchAll(/^await recipe\(\s*(['"])(.+?)\1,/gm)].map(
      ([, , heading]) => heading,
    ),
  );
  t.same(followed.sort(), [...RECIPES.keys()].sort());
});

t.test('each block of the page is in a step, and is of a kind that those tests run', async (t) => {
  t.same([...RECIPES.values()].flat(2), ALL_BLOCKS);
  t.same([...new Set(ALL_BLOCKS.map(({ language }) => language))].sort(), ['diff', 'sh', 'text']);
});

t.test('an edit or an output that does not fit is noticed', async (t) => {
  const config = 'a:\n  x: 1\nb:\n  w: 0\n  x: 1\nc: 3';
  t.equal(applyDiff(config, ' b:\n-  x: 1\n+  x: 2'), 'a:\n  x: 1\nb:\n  w: 0\n  x: 2\nc: 3');
  t.equal(applyDiff(config, '-b:\n-  ...'), 'a:\n  x: 1\nc: 3');
  t.throws(() => applyDiff(config, ' c: 3\n-  x: 1'), /no line " {2}x: 1"/);
  t.match('one   (1)\nand so on\ntwo', patternOf('one (1) ...\ntwo'));
  t.notMatch('two\none (1)', patternOf('one (1) ...\ntwo'));
});
