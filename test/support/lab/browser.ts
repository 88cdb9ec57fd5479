// A browser test is written once. DROVER_LAB_VIEW says in which browser and at which width it runs, and
// the part `browsers` runs it in each view. Tests in test/lab also run in the quick tier, in the first view; those
// in test/browser do not.

import axe from 'axe-core';
import type { Locator, Page } from 'playwright-core';
import { type BrowserName, startBrowser } from '../../../lab/services/browser.ts';
import { VIEWS } from '../../../lab/views.ts';

export const DESKTOP = { width: 1366, height: 650 };
export const PHONE = { width: 360, height: 740 };

const chosen = process.env.DROVER_LAB_VIEW ?? VIEWS[0];
if (!VIEWS.includes(chosen)) throw new Error(`DROVER_LAB_VIEW must be one of ${VIEWS.join(', ')}.`);
export const view = { browser: chosen.split('-')[0] as BrowserName, phone: chosen.endsWith('phone') };

/**
 * Starts this view's browser, and gives the function that opens a page in it. `pageErrors` collects violations of the
 * content security policy, uncaught errors, native dialogs and requests to other origins. End a file by checking it.
 */
export async function startPages(t) {
  const browser = await startBrowser(view.browser);
  t.teardown(() => browser.close());
  const pageErrors: string[] = [];

  async function open(url: string, options = {}): Promise<Page> {
    const page = await browser.newPage({ viewport: view.phone ? PHONE : DESKTOP, ...options });
    page.setDefaultTimeout(40_000);
    await page.exposeFunction('violated', (directive) => pageErrors.push(directive));
    await page.addInitScript(
      'addEventListener("securitypolicyviolation", (e) => violated(e.violatedDirective))',
    );
    page.on('pageerror', (error) => pageErrors.push(error.message));
    page.on('dialog', (dialog) => pageErrors.push(dialog.message()));
    const { origin } = new URL(url);
    page.on('request', (request) => request.url().startsWith(origin) || pageErrors.push(request.url()));
    await page.goto(url);
    return page;
  }
  return { open, pageErrors };
}

type Within = Page | Locator;

export const region = (within: Within, name: string | RegExp) => within.getByRole('region', { name });
export const button = (within: Within, name: string | RegExp) =>
  within.getByRole('button', { name, exact: true });
export const shows = (within: Within, text: string | RegExp) =>
  within.getByText(text).filter({ visible: true }).first().waitFor();
export const focused = (page: Page) =>
  page.evaluate('document.activeElement.ariaLabel ?? document.activeElement.textContent');

/** Waits until the open question can be answered, presses that button, and gives the text that it showed. */
export async function answer(page: Page, verb: string): Promise<string> {
  const dialog = page.getByRole('dialog');
  await button(dialog, verb).click({ trial: true });
  const text = await dialog.innerText();
  await button(dialog, verb).click();
  await dialog.waitFor({ state: 'detached' });
  return text;
}

/** Presses a control that cannot be used, once it is so, and gives the reason that it shows. */
export async function whyNot(within: Within, name: string | RegExp): Promise<string> {
  const control = button(within, name);
  await control.and(control.page().locator('[aria-describedby][aria-disabled=true]')).press('Enter');
  return control.page().locator('.notice').innerText();
}

/** Checks that axe finds no violation in either colour scheme, and that the page does not scroll sideways. */
export async function accessible(t, page: Page, what: string): Promise<void> {
  if (!(await page.evaluate('"axe" in window'))) await page.evaluate(axe.source);
  // Firefox cannot be told to change its scheme, and the colours are the same in both browsers.
  for (const colorScheme of view.browser === 'firefox' ? [null] : (['dark', 'light'] as const)) {
    if (colorScheme) await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate<axe.AxeResults>('axe.run({ preload: false })');
    const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    t.strictSame(found, [], `${what}, ${colorScheme ?? 'light'}`);
  }
  const beyond = await page.evaluate(
    'document.documentElement.scrollWidth - document.documentElement.clientWidth',
  );
  t.equal(beyond, 0, `${what} fits the window`);
}
