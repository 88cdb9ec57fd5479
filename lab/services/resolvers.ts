// A home's resolvers, set up as strictly as Pi-hole's guides do, and then told only what drover prints.
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { forwardingInstructions } from '../../src/dns/serve/forwarding.ts';
import { bridge, scratch } from '../paths.ts';
import { run } from '../run.ts';
import { Service, startService } from './service.ts';

export interface ResolverOptions {
  /** By default the bridge's. */
  address?: string;
  port?: number;
  /** What `init` or `doctor` printed, or the zone and listener for which they would print it. */
  forward: string | { zone: string; host: string; port: number };
}

interface ResolverDetails {
  address: string;
  port: number;
  /** The answers of `dig +short`, sorted. */
  dig(...query: string[]): Promise<string[]>;
}

export type Resolver = Service & ResolverDetails;

/** The root's key of 2017. With it Unbound validates, and calls an answer bogus that it cannot trace to the root. */
const ROOT_ANCHOR = '. DS 20326 8 2 E06D44B80B8F1D39A95C0B0D7C65D08458E880409BBC683457104237C7F8EC8D';

/** The lines that drover prints under a resolver's heading. */
export function forwardingLines(
  forward: ResolverOptions['forward'],
  heading: 'dnsmasq' | 'Unbound',
): string[] {
  const printed =
    typeof forward === 'string'
      ? forward
      : forwardingInstructions({ zones: [forward.zone], listen: forward });
  const [, indent = '', block = ''] =
    new RegExp(`^( *)${heading}.*:\\n((?:\\1  .*\\n)+)`, 'm').exec(`${printed}\n`) ?? [];
  return block
    .split('\n')
    .map((line) => line.slice(indent.length + 2))
    .filter(Boolean);
}

/** Starts dnsmasq with rebind protection and no upstream, by default on port 5301. */
export function startDnsmasq({
  address = bridge.ipv4.address,
  port = 5301,
  forward,
}: ResolverOptions): Promise<Resolver> {
  const name = `dnsmasq-${port}`;
  const config = join(scratch(name), 'dnsmasq.conf');
  const own = [`listen-address=${address}`, `port=${port}`, 'bind-interfaces', 'no-resolv', 'no-hosts'];
  const strict = ['stop-dns-rebind', 'bogus-priv', 'domain-needed'];
  writeFileSync(config, [...own, ...strict, ...forwardingLines(forward, 'dnsmasq'), ''].join('\n'));
  return serve(name, ['dnsmasq', '--no-daemon', `--conf-file=${config}`], address, port);
}

/** Starts a validating Unbound with rebind protection and 0x20, by default on port 5302. It cannot reach the root. */
export function startUnbound({
  address = bridge.ipv4.address,
  port = 5302,
  forward,
}: ResolverOptions): Promise<Resolver> {
  const name = `unbound-${port}`;
  const dir = scratch(name);
  const config = join(dir, 'unbound.conf');
  const ranges = ['10.0.0.0/8', '192.168.0.0/16', '192.0.2.0/24', '198.51.100.0/24', '2001:db8::/32'];
  const own = `server:
  interface: ${address}@${port}
  access-control: 0.0.0.0/0 allow
  directory: "${dir}"
  chroot: ""
  username: ""
  pidfile: ""
  use-syslog: no
  use-caps-for-id: yes
  trust-anchor: "${ROOT_ANCHOR}"
${ranges.map((range) => `  private-address: ${range}`).join('\n')}`;
  writeFileSync(config, [own, ...forwardingLines(forward, 'Unbound'), ''].join('\n'));
  // The packaged path has an AppArmor profile that fits the system's server, not the lab's folders.
  const program = join(dir, 'unbound');
  copyFileSync('/usr/sbin/unbound', program);
  return serve(name, [program, '-d', '-c', config], address, port);
}

function serve(
  name: string,
  command: [string, ...string[]],
  address: string,
  port: number,
): Promise<Resolver> {
  const dig = async (...query: string[]): Promise<string[]> => {
    const flags = [`@${address}`, '-p', `${port}`, '+short', '+tries=1', '+time=3'];
    return (await run('dig', [...flags, ...query])).split('\n').filter(Boolean).sort();
  };
  const answers = async (): Promise<boolean> => (await dig('version.bind', 'CH', 'TXT')).length > 0;
  return startService(new Service(name, command, answers), { address, port, dig });
}
