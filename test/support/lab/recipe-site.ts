// A machine under real systemd with drover's .deb, on whose terminal the recipes are typed. Workers' kubelets are played.
import { createHash } from 'node:crypto';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { parseDocument } from 'yaml';
import { bridge, run, scratch, startLibvirt, until, virsh } from '../../../lab/lab.ts';
import { kubernetesDir } from '../../../lab/paths.ts';
import { debFile } from '../../../lab/prepare/drover-deb.ts';
import { startSystemdContainer } from '../../../lab/services/hosts/systemd-container.ts';
import { watchDomains } from '../../../lab/services/members/domains.ts';
import { DEFAULT_CONFIG } from '../../../src/config/defaults.ts';
import { startImagePublishers } from '../fakes/image-publishers.ts';
import { applyDiff, patternOf, RECIPES } from '../recipes.ts';
import { installedService, shareWithContainer } from './installed-service.ts';
import { PlayedKubelets } from './played-kubelets.ts';

/** Small VMs with no OS, which ignore the power button. */
const LAB_POOL = { cpus: 1, disk: '1GiB', shutdownTimeout: '0s', rollout: { minReady: '1s' } };

/** Serves a blank disk as a build of Debian 13, where its maker would. */
async function publishImage(makers, build: string, size: string) {
  const path = `cloud.debian.org/images/cloud/trixie/${build}/debian-13-genericcloud-amd64-${build}.qcow2`;
  const file = join(scratch(), basename(path));
  await run('qemu-img', ['create', '-f', 'qcow2', file, size]);
  const hash = createHash('sha512').update(readFileSync(file)).digest('hex');
  makers.files.set(path, readFileSync(file));
  makers.files.set(`${dirname(path)}/SHA512SUMS`, `${hash}  ${basename(path)}\n`);
  return { source: `${makers.plainUrl}/${path}`, checksum: `sha512:${hash}` };
}

export async function prepareRecipeSite(t) {
  t.setTimeout(3_600_000);
  const libvirt = await startLibvirt();
  const machine = await startSystemdContainer();
  machine.timeout = 900_000;
  const service = installedService(machine);
  const { inside, drover, json } = service;
  await machine.addApt();
  await service.dpkg('--install', shareWithContainer(debFile()));
  // The tests are root already.
  writeFileSync(join(scratch(), 'sudo'), '#!/bin/sh\nexec "$@"\n');
  copyFileSync(join(kubernetesDir, 'kubectl'), join(scratch(), 'kubectl'));
  await machine.run('install', '-Dt', '/usr/local/bin', join(scratch(), 'sudo'), join(scratch(), 'kubectl'));
  for (const folder of ['/srv', '/root/.kube']) mkdirSync(inside(folder), { recursive: true });

  const kubelets = new PlayedKubelets();
  t.teardown(() => kubelets.stop());
  watchDomains(async (domain, stopped) => {
    if (domain.name.startsWith('control-plane-')) return;
    const [version] = /\bv1\.\d+\.\d+/.exec(await virsh('dumpxml', domain.name));
    await kubelets.playWorker(domain, version, stopped);
  });

  const makers = await startImagePublishers(t);
  const image = await publishImage(makers, '20260712-2537', '64M');
  const newestImage = await publishImage(makers, '20261123-2671', '65M');

  /** The page's example values, and what stands for each in the lab. */
  const examples = new Map([
    ['memory: 4GiB', 'memory: 128MiB'],
    ['memory: 8GiB', 'memory: 160MiB'],
  ]);
  const inLab = (text: string) => [...examples].reduce((all, [from, to]) => all.replaceAll(from, to), text);

  function configure(settings = {}, text = readFileSync(inside(DEFAULT_CONFIG), 'utf8')) {
    const document = parseDocument(text);
    const ofPools = Object.keys(document.toJS().pools).flatMap((pool) =>
      Object.entries(LAB_POOL).map(([key, value]) => [`pools.${pool}.${key}`, value] as const),
    );
    for (const [key, value] of [...ofPools, ...Object.entries(settings)])
      document.setIn(key.split('.'), document.createNode(value));
    writeFileSync(inside(DEFAULT_CONFIG), document.toString({ lineWidth: 0 }));
  }

  /** Writes the config that the recipes edit, as a user would have. */
  async function init(flags: string[], settings) {
    const { address, range } = bridge.ipv4;
    await drover(
      ...['init', '--network', bridge.name, '--range', range, '--gateway', address, '--nameservers', address],
      ...['--image', image.source, '--image-checksum', image.checksum, '--image-install', 'preinstalled'],
      ...['--memory', '128MiB', ...flags],
    );
    const local = { uri: libvirt.uri, storagePath: libvirt.storagePath, accelerator: 'tcg' };
    configure({ 'hosts.local': local, ...settings });
  }

  /** Runs commands on a terminal in root's home, and answers yes if one asks. */
  function type(commands: string) {
    const terminal = 'cd && echo y | NO_COLOR=1 SHELL=/bin/sh script -qec "set -e; $1" /dev/null';
    return service.succeeds('sh', '-c', terminal, 'sh', commands);
  }

  async function followStep(t, blocks) {
    let printed = '';
    for (const { language, code } of blocks) {
      if (language === 'diff')
        configure({}, applyDiff(readFileSync(inside(DEFAULT_CONFIG), 'utf8'), inLab(code)));
      else if (language === 'sh') printed = await type(inLab(code));
      else t.match(printed, patternOf(inLab(code)), code.split('\n').at(-1));
    }
  }

  /**
   * Tests the recipe with this heading. `follow` does all its steps, and `byHand[N]` stands for the user's own work
   * in step N. The installation must be healthy afterwards.
   */
  const recipe = (heading: string, test) =>
    t.test(heading, { timeout: 1_800_000 }, async (t) => {
      let followed = false;
      await test(t, async function follow(byHand = {}) {
        for (const [index, blocks] of RECIPES.get(heading).entries()) {
          await byHand[index + 1]?.();
          await followStep(t, blocks);
        }
        followed = true;
      });
      t.ok(followed, 'its steps were followed');
      await until('a healthy verdict', () => drover('status', '--check'), 180_000);
    });

  return {
    ...service,
    libvirt,
    machine,
    kubelets,
    newestImage,
    examples,
    configure,
    init,
    recipe,
    workers: async () => (await json('get', 'workers')).items,
    read: (path: string) => readFileSync(inside(path), 'utf8'),
    writeSecret: (path: string, text) => writeFileSync(inside(path), text, { mode: 0o600 }),
  };
}
