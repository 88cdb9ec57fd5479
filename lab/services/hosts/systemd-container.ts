import { appendFileSync, chmodSync, chownSync, mkdirSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratch, scratchDir } from '../../paths.ts';
import { offlineNpm, packDrover } from '../../prepare/npm.ts';
import { attempt, type CommandResult, run } from '../../run.ts';
import { sandboxMode } from '../../sandbox/sandbox.ts';
import { Service } from '../service.ts';

const LIBVIRT_GID = 64100;
const LIBVIRT_SOCKET = '/run/libvirt/libvirt-sock';
const PATH = '/usr/local/bin:/opt/node/bin:/usr/sbin:/usr/bin';

/** A machine under real systemd. It shares the sandbox's network, scratch folder and libvirtd, and has Node. */
export class SystemdContainer extends Service {
  /** Its `/`, as the test sees it. */
  readonly root: string;
  /** How long a program inside may run, in milliseconds. */
  timeout = 180_000;

  constructor() {
    const root = scratch('machine');
    const node = dirname(dirname(realpathSync(process.execPath)));
    const binds = [
      `--bind=${scratchDir}`,
      `--bind=${dirname(LIBVIRT_SOCKET)}`,
      `--bind-ro=${node}:/opt/node`,
      // A host's systemd can grant it, and network boot needs it.
      '--capability=CAP_NET_ADMIN',
    ];
    const booted = async (): Promise<boolean> =>
      /^(running|degraded)/.test((await this.attempt('systemctl', 'is-system-running')).stdout);
    super('nspawn', ['unshare', '--mount', join(import.meta.dirname, 'nspawn.sh'), root, ...binds], () =>
      booted(),
    );
    this.root = root;
  }

  /** Runs a program inside, as root. A failing status is an outcome, not an error. */
  attempt(...command: string[]): Promise<CommandResult> {
    return attempt('nsenter', this.#nsenterArguments(command), { timeout: this.timeout });
  }

  /** Runs a program inside, as root, and gives its output. */
  run(...command: string[]): Promise<string> {
    return run('nsenter', this.#nsenterArguments(command), { timeout: this.timeout });
  }

  /** Installs a tarball, by default the checkout's, with `npm install --global`. Gives its path. */
  async installPackage(given?: string): Promise<string> {
    const [tarball, settings] = await Promise.all([given ?? packDrover(), offlineNpm()]);
    await this.run(...settings, 'npm', 'install', '--global', '--prefix=/usr/local', tarball);
    return tarball;
  }

  /** Gives dpkg the record of what is in /usr, and apt its folders, with no repository. */
  async addApt(): Promise<void> {
    const made = [
      'etc/apt/apt.conf.d',
      'etc/apt/preferences.d',
      'var/lib/apt/lists',
      'var/cache/apt',
      'var/log/apt',
    ];
    for (const folder of made) mkdirSync(join(this.root, folder), { recursive: true });
    // The sandbox has mounted a folder of its own on /var/lib, and a plain bind shows what is under that.
    const copy = 'mount --bind /var "$1" && cp -a "$1/lib/dpkg" "$2/var/lib/"';
    await run('unshare', ['--mount', 'sh', '-c', copy, 'sh', scratch('var'), this.root]);
    // These name accounts and files that the machine lacks, or would index every manual page.
    await this.run('rm', '-f', '/var/lib/dpkg/statoverride', '/var/lib/dpkg/triggers/File');
    // A container image has one that forbids packages to start or stop a service.
    await this.run('rm', '-f', '/usr/sbin/policy-rc.d');
  }

  #nsenterArguments(command: string[]): string[] {
    const init = readFileSync(`/proc/${this.pid}/task/${this.pid}/children`, 'utf8').trim();
    return ['--target', init, '--all', 'env', '-i', `PATH=${PATH}`, 'HOME=/root', ...command];
  }
}

/** Needs `lab/sandbox/enter-as-root.ts` and a started libvirt, whose socket it closes to all but root and the group `libvirt`. */
export async function startSystemdContainer(): Promise<SystemdContainer> {
  if (sandboxMode() !== 'system')
    throw new Error("systemd needs root: make lab/sandbox/enter-as-root.ts this file's first import.");
  chownSync(LIBVIRT_SOCKET, 0, LIBVIRT_GID);
  chmodSync(LIBVIRT_SOCKET, 0o660);
  // libvirtd refuses a caller whom it cannot name, and it reads the sandbox's accounts, not the machine's.
  for (let id = 950; id < 1000; id++) {
    appendFileSync('/etc/passwd', `machine-${id}:x:${id}:${id}::/:/bin/false\n`);
    appendFileSync('/etc/group', `machine-${id}:x:${id}:\n`);
  }
  const container = new SystemdContainer();
  await container.start();
  await container.run('sh', '-c', `groupdel libvirt; groupadd --gid ${LIBVIRT_GID} libvirt`);
  return container;
}
