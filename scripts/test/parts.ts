// Which files make up each part of the two tiers, and the order in which they start.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { VIEWS } from '../../lab/views.ts';

export interface TestFile {
  path: string;
  /** In seconds. */
  timeout: number;
  /** How many of the runner's jobs it takes up. */
  jobs: number;
  /** The browser and width, for a browser test that runs in each. */
  view?: string;
}

/**
 * The jobs of a file that keeps a core busy. An emulated guest needs a whole core: with half of one, its kubelet's
 * routine work takes nearly all of that, and the test crawls.
 */
const WHOLE_CORE = 2.5;

/**
 * These take minutes, so they start first. Otherwise one of them would end the run alone, with a core idle. The
 * simulations run beside the guest, since each uses one core and no more.
 */
const LONGEST = [
  'test/guest/kubelet.test.ts',
  'test/sim/fault-injection.test.ts',
  'test/sim/hardware.test.ts',
  'test/sim/sequences.test.ts',
  'test/sim/hosts.test.ts',
  'test/sim/control-plane-faults.test.ts',
  'test/sim/metal.test.ts',
  'test/sim/bundles.test.ts',
  'test/lab/recovery.test.ts',
  'test/lab/ownership-system.test.ts',
  'test/lab/package.test.ts',
  'test/lab/helm.test.ts',
  'test/lab/libvirt-session.test.ts',
  'test/lab/hosts-system.test.ts',
  'test/lab/components.test.ts',
  'test/lab/libvirt-system.test.ts',
  'test/lab/service.test.ts',
  'test/lab/doctor.test.ts',
  'test/lab/change.test.ts',
  'test/lab/shortage-system.test.ts',
  'test/lab/own-cluster-system.test.ts',
  'test/lab/uninstall.test.ts',
  'test/unit/redfish.test.ts',
  'test/unit/api-tcp.test.ts',
];

const gone = LONGEST.find((path) => !existsSync(path));
if (gone) throw new Error(`${gone} does not exist; take it out of LONGEST in scripts/test/parts.ts.`);

function filesIn(folder: string, timeout: number, jobs = 1): TestFile[] {
  const names = readdirSync(`test/${folder}`).filter((name) => name.endsWith('.test.ts'));
  return names.map((name) => ({ path: `test/${folder}/${name}`, timeout, jobs }));
}

export const QUICK_PARTS: ReadonlyMap<string, TestFile[]> = new Map([
  ['guest', filesIn('guest', 2400, WHOLE_CORE)],
  ['lab', filesIn('lab', 1200)],
  ['sim', filesIn('sim', 1800, WHOLE_CORE)],
  ['unit', filesIn('unit', 240)],
]);

const browserTests = [...filesIn('lab', 1200, WHOLE_CORE), ...filesIn('browser', 1200, WHOLE_CORE)].filter(
  ({ path }) => readFileSync(path, 'utf8').includes("/support/lab/browser.ts'"),
);

/** Each file in `test/full` is a part. */
export const SLOW_PARTS: ReadonlyMap<string, TestFile[]> = new Map([
  ...filesIn('full', 7200).map((file): [string, TestFile[]] => [basename(file.path, '.test.ts'), [file]]),
  ['browsers', VIEWS.flatMap((view) => browserTests.map((file) => ({ ...file, view })))],
]);

export function longestFirst(files: readonly TestFile[]): TestFile[] {
  const rank = ({ path }: TestFile): number =>
    LONGEST.includes(path) ? LONGEST.indexOf(path) : LONGEST.length;
  return files.toSorted((a, b) => rank(a) - rank(b));
}
