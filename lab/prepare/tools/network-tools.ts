import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDir, scratch } from '../../paths.ts';
import { attempt, type CommandResult, run } from '../../run.ts';
import { Service, startService } from '../../services/service.ts';
import { unpackDebs } from '../unpack-debs.ts';

const dir = join(cacheDir, 'network-tools-bookworm');

/** Unpacked, never installed: they would take over this machine's network. */
export function installNetworkTools(): void {
  unpackDebs(dir, 'bookworm', ['network-manager', 'libnm0', 'libndp0', 'netplan.io', 'libnetplan0']);
}

/** What, laid over the one above, completes a host that runs any of the three. */
const hostDir = join(cacheDir, 'host-network-tools-bookworm');

export function installHostNetworkTools(): void {
  const python = ['python3-yaml', 'python3-netifaces', 'python3-rich', 'python3-dbus', 'libyaml-0-2'];
  unpackDebs(hostDir, 'bookworm', ['ifupdown', 'bridge-utils', 'isc-dhcp-client', ...python]);
}

/** Puts all of these programs where Debian has them, inside the root sandbox only. */
export async function layNetworkToolsOver(): Promise<void> {
  const layer = scratch('network-tools');
  const script = `for root in "$@"; do
  cp -a "$root/usr/." "$0/"; cp -a "$root/etc/." /etc/
  for top in lib sbin; do [ ! -d "$root/$top" ] || cp -a "$root/$top" "$0/"; done
done
mkdir -p /run/network /run/systemd /var/lib/dhcp /var/lib/NetworkManager
mount -t overlay -o "lowerdir=$0:/usr" usr /usr
ldconfig -X`;
  await run('sh', ['-ec', script, layer, dir, hostDir]);
}

/** Arguments for `env` that put `nmcli` on the path. */
export const networkTools = [
  `LD_LIBRARY_PATH=${dir}/usr/lib/x86_64-linux-gnu`,
  `PATH=${dir}/usr/bin:${process.env.PATH}`,
  'LC_ALL=C',
];

export function nmcli(args: string[], input = ''): Promise<string> {
  return run('env', [...networkTools, 'nmcli', ...args], { input });
}

/** Turns `etc/netplan` under `root` into networkd's files, in `run/systemd/network`. */
export function netplanGenerate(root: string): Promise<CommandResult> {
  return attempt('env', [...networkTools, join(dir, 'usr/libexec/netplan/generate'), '--root-dir', root]);
}

/** Starts NetworkManager on the sandbox's `/etc/NetworkManager`, with a system bus of its own. It needs root. */
export async function startNetworkManager(unmanaged = 'br0'): Promise<Service> {
  const busConfig = join(scratch('dbus'), 'bus.conf');
  mkdirSync('/run/dbus', { recursive: true });
  writeFileSync(
    busConfig,
    `<busconfig><listen>unix:path=/run/dbus/system_bus_socket</listen>
      <policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>
    </busconfig>`,
  );
  const ping = [
    '--system',
    '--print-reply',
    '--dest=org.freedesktop.DBus',
    '/',
    'org.freedesktop.DBus.GetId',
  ];
  await new Service('dbus', ['dbus-daemon', '--nofork', `--config-file=${busConfig}`], () =>
    run('dbus-send', ping),
  ).start();

  mkdirSync('/etc/NetworkManager', { recursive: true });
  writeFileSync(
    '/etc/NetworkManager/NetworkManager.conf',
    '[main]\nplugins=keyfile\nauth-polkit=false\ndns=none\nhostname-mode=none\nno-auto-default=*\n' +
      `[device-lab]\nmatch-device=interface-name:${unmanaged},interface-name:peer*\nmanaged=false\n`,
  );
  // Where /sys is read-only, it does not wait for udev to announce a link.
  const script = 'mount -o remount,bind,ro /sys && exec env "$@" --debug';
  const program = join(dir, 'usr/sbin/NetworkManager');
  const service = new Service(
    'NetworkManager',
    ['unshare', '--mount', 'sh', '-c', script, '-', ...networkTools, program],
    () => nmcli(['general', 'status']),
  );
  return startService(service, {});
}
