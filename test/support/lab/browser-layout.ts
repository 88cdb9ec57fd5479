import type { Page } from 'playwright-core';

/** Doubles the size of all text, as a browser's or a phone's setting does. */
export async function enlargeText(page: Page): Promise<void> {
  await page.evaluate('document.documentElement.style.fontSize = "200%"');
  // The setting lays the whole page out again. After a script, Chromium keeps its answers to container queries.
  const { width, height } = page.viewportSize();
  for (const each of [width + 1, width]) {
    await page.setViewportSize({ width: each, height });
    await page.evaluate('document.body.offsetHeight');
  }
}

// Source text, because tsx would put calls to a helper of its own into a function.
const UNREADABLE = `(() => {
  const found = [];
  const texts = document.createTreeWalker(document.querySelector('dialog') ?? document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { data, parentElement } = texts.currentNode;
    if (parentElement.closest('.unseen, .skip, thead, pre, [title].muted') || !parentElement.checkVisibility()) continue;
    for (const { 0: word, index } of data.matchAll(/\\b(?:[A-Za-z]{1,13}|\\d{1,4})\\b/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      const lines = new Set([...range.getClientRects()].filter(({ width }) => width > 0).map(({ top }) => top));
      // A name or an address may be longer than a line, and then has to break somewhere.
      const isPart = /[.:/]\\w/.test(data.slice(index + word.length).slice(0, 2)) || /[.:/]/.test(data[index - 1] ?? '');
      if (lines.size > 1 && !isPart) found.push('broken: ' + word + ' in ' + data);
      const { left, right } = range.getBoundingClientRect();
      const boxes = [];
      for (let box = parentElement; box; box = box.parentElement)
        if (box.matches('html, .card, button, td, th') || getComputedStyle(box).overflowX !== 'visible') boxes.push(box);
      const edges = boxes.map((box) => box.getBoundingClientRect());
      if (lines.size > 0 && edges.some((edge) => left < edge.left - 1 || right > edge.right + 1))
        found.push('cut off: ' + word + ' in ' + data);
    }
  }
  return found;
})()`;

/** Checks that no word or number is broken across lines, or reaches out of its box. */
export async function readable(t, page: Page, what: string): Promise<void> {
  t.strictSame(await page.evaluate(UNREADABLE), [], `${what} is readable`);
}
