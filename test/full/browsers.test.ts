// Runs every browser test in Chromium and in Firefox, at the widths of a desktop and of a phone.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { VIEWS } from '../support/lab/browser.ts';

const files = ['test/lab', 'test/browser']
  .filter((folder) => existsSync(folder))
  .flatMap((folder) => readdirSync(folder).map((name) => `${folder}/${name}`))
  .filter((path) => readFileSync(path, 'utf8').includes("/support/lab/browser.ts'"));
t.ok(files.includes('test/lab/dashboard.test.ts'), `${files.length} files`);

// Each file moves itself into a sandbox of its own.
t.jobs = 2;
for (const view of VIEWS) {
  const options = { env: { ...process.env, DROVER_LAB_VIEW: view }, timeout: 1_200_000 };
  for (const file of files)
    t.spawn(process.execPath, ['--import', 'tsx', file], options, `${file} in ${view}`);
}
