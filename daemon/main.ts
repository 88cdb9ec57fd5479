#!/usr/bin/env node
import { run } from '../src/cli/run.ts';
import { environmentWith, exitWith } from './process.ts';

// Imported on demand, so that a command which only talks to the daemon starts quickly.
const environment = environmentWith({
  serve: () => import('./v8-settings.ts').then(() => import('./serve.ts')),
  check: () => import('./check.ts'),
  init: () => import('./init.ts'),
  doctor: () => import('./doctor.ts'),
  render: () => import('./render.ts'),
  imageUpdate: () => import('../src/setup/downloads/update-image.ts'),
  fillMirror: () => import('../src/setup/downloads/fill-mirror.ts'),
  grant: () => import('../src/setup/service-account/grant.ts'),
  uninstall: () => import('../src/setup/uninstall/uninstall.ts'),
  install: () => import('../src/setup/install/install.ts'),
  offlineBackup: () => import('../src/setup/offline-backup.ts'),
  socket: () => import('../src/config/socket-path.ts'),
  defaults: () => import('../src/config/defaults.ts'),
});

await exitWith(await run(process.argv.slice(2), environment));
