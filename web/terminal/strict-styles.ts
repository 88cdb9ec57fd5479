// xterm.js makes <style> elements and style attributes, which the page's content security policy forbids. The policy
// does allow what a script sets through the CSS object model, so both are turned into that. xterm.js's own
// `documentOverride` would not do, since parts of it use the page's document regardless.

// It gives a row's spans their colours in this way.
HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === 'style') this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};

/** Adds `css`, and a sheet for each <style> that `open` makes. Returns the function that removes them all. */
export function withStrictStyles(css: string, open: () => void): () => void {
  const sheets = new Set<CSSStyleSheet>();
  function adopt(): (text: string) => void {
    const sheet = new CSSStyleSheet();
    sheets.add(sheet);
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
    return (text) => sheet.replaceSync(text);
  }

  adopt()(css);
  const create = document.createElement.bind(document);
  document.createElement = (tag: string) =>
    tag === 'style'
      ? Object.defineProperty(create('template'), 'textContent', { set: adopt() })
      : create(tag);
  try {
    open();
  } finally {
    Reflect.deleteProperty(document, 'createElement');
  }
  return () => {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => !sheets.has(sheet));
  };
}
