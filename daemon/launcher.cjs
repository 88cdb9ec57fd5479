#!/usr/bin/env node
// The command `drover`. Node loads one CommonJS file much sooner than it loads the whole program's ES modules.
if (['get', 'describe', 'status'].includes(process.argv[2])) require('./queries/main.cjs');
else void import('./drover.js');
