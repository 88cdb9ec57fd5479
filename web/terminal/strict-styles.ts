// xterm.js makes <style> elements and style attributes, which the page's content security policy forbids. The policy
// does allow what a script sets through the CSS object model, so both are turned into that.

// The spans of a row come from the page's own document, whichever one xterm.js is given.
HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === 'style') this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};

export interface StrictStyles {
  document: Document;
  add(css: string): void;
  /** Takes every sheet off the page again. */
  dispose(): void;
}

export function strictStyles(): StrictStyles {
  const sheets = new Set<CSSStyleSheet>();
  function adopt(): CSSStyleSheet {
    const sheet = new CSSStyleSheet();
    sheets.add(sheet);
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
    return sheet;
  }

  function createElement(tag: string): HTMLElement {
    if (tag !== 'style') return document.createElement(tag);
    const sheet = adopt();
    const set = (css: string): void => sheet.replaceSync(css);
    return Object.defineProperty(document.createElement('template'), 'textContent', { set });
  }

  return {
    document: new Proxy(document, {
      get(target, key) {
        if (key === 'createElement') return createElement;
        const value = Reflect.get(target, key);
        return typeof value === 'function' ? value.bind(target) : value;
      },
    }),
    add: (css) => adopt().replaceSync(css),
    dispose() {
      document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => !sheets.has(sheet));
    },
  };
}
