// The entry point of terminal.js, which the page fetches only when a terminal is opened. Import only its types.
import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';
import css from '@xterm/xterm/css/xterm.css';
import { withStrictStyles } from './strict-styles.ts';

export interface Screen {
  terminal: Terminal;
  /** Gives it as many rows and columns as there is room for. */
  fit(): void;
  dispose(): void;
}

/** Ctrl-] calls `leave`, and Shift+Tab goes back as it does anywhere. The guest gets every other key. */
export function openScreen(parent: HTMLElement, leave: () => void): Screen {
  const { fontFamily, fontSize } = getComputedStyle(parent);
  const terminal = new Terminal({
    fontFamily,
    fontSize: Number.parseFloat(fontSize),
    theme: { background: '#0a0f14', foreground: '#cfdae4' },
    minimumContrastRatio: 4.5,
    scrollback: 5000,
    // The guest chooses where its links lead.
    linkHandler: { activate() {} },
  });
  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  terminal.attachCustomKeyEventHandler((event) => {
    if (event.key === 'Tab') return !event.shiftKey && !terminal.options.disableStdin;
    // AltGr, which some layouts need for a bracket, can arrive as Ctrl and Alt.
    const leaves = event.ctrlKey && !event.altKey && (event.key === ']' || event.code === 'BracketRight');
    if (leaves) {
      event.preventDefault();
      leave();
    }
    return !leaves;
  });
  const removeStyles = withStrictStyles(css, () => terminal.open(parent));
  return {
    terminal,
    fit: () => fitter.fit(),
    dispose() {
      terminal.dispose();
      removeStyles();
    },
  };
}
