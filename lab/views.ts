/** The browsers and widths that a browser test can run in. The first is the default. */
export const VIEWS = ['chromium-desktop', 'chromium-phone', 'firefox-desktop', 'firefox-phone'];
