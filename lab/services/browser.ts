import { type Browser, chromium, firefox } from 'playwright-core';
import { run } from '../run.ts';
import { sandboxMode } from '../sandbox/sandbox.ts';

export type BrowserName = 'chromium' | 'firefox';

const pathOf = async (program: string): Promise<string> => (await run('which', [program])).trim();

/** A headless browser, inside the sandbox. */
export async function startBrowser(name: BrowserName = 'chromium'): Promise<Browser> {
  sandboxMode();
  if (name === 'firefox') {
    const executablePath = process.env.DROVER_LAB_FIREFOX || (await pathOf('firefox-esr'));
    // This channel speaks WebDriver BiDi, so it needs no build of Playwright's own.
    return firefox.launch({ channel: 'moz-firefox', executablePath });
  }
  const executablePath = process.env.DROVER_LAB_CHROMIUM || (await pathOf('chromium'));
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}
