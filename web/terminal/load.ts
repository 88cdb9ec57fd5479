type ScreenModule = typeof import('./screen.ts');

let failures = 0;

export async function loadScreen(): Promise<ScreenModule> {
  // A browser remembers that a module has failed to load, so a new try needs a new address.
  const address = new URL(`terminal.js${failures > 0 ? `?try=${failures}` : ''}`, import.meta.url);
  try {
    return await import(address.href);
  } catch (error) {
    failures++;
    throw error;
  }
}
