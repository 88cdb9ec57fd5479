#!/usr/bin/env node
// The command `drover`. Node loads a small CommonJS program much sooner than it loads the whole one's ES modules.
const { readFileSync } = require('node:fs');
const { Script } = require('node:vm');

/** Loads a file of `queries` with the bytecode that the build made. Another version of V8 ignores that, and compiles it. */
function load(name) {
  if (!name.startsWith('./')) return require(name);
  const filename = `${__dirname}/queries/${name.slice(2)}`;
  const options = { filename, cachedData: readFileSync(`${filename}.cache`) };
  const loaded = { exports: {} };
  new Script(readFileSync(filename, 'utf8'), options).runInThisContext()(load, loaded, loaded.exports);
  return loaded.exports;
}

if (['get', 'describe', 'status'].includes(process.argv[2])) load('./main.cjs');
else void import('./drover.js');
