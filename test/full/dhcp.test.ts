// A stock Debian 13 on a home network: a router hands out its address, and resolvers forward the zone to drover.
import '../../lab/sandbox/enter-as-root.ts';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { stringify } from 'yaml';
import { kubeApply, kubectl, kubeGet, until, virsh } from '../../lab/lab.ts';
import { stockImage } from '../../lab/prepare/images/stock-image.ts';
import { allowKubeadmJoin } from '../../lab/services/cluster.ts';
import { startRouter } from '../../lab/services/hosts/neighbour.ts';
import { startDnsmasq, startUnbound } from '../../lab/services/resolvers.ts';
import { POD_NETWORK, serveBundles, untilJoined } from '../support/lab/bundle-site.ts';
import { prepareSite } from '../support/lab/site.ts';

const MINUTE = 60_000;
const forward = { zone: 'k8s.home.arpa', host: '192.0.2.1', port: 5300 };
const fqdn = `general-1.${forward.zone}`;
const [site, router, ...resolvers] = await Promise.all([
  prepareSite(t, { guest: true }),
  // networkd does not hear a refusal to renew, but does when it rebinds, which it is told to do after 30 seconds.
  startRouter(
    '--dhcp-authoritative',
    '--dhcp-option=option:T1,20',
    '--dhcp-option=option:T2,30',
    '--dhcp-option=option:dns-server,192.0.2.1',
  ),
  startDnsmasq({ forward }),
  startUnbound({ forward }),
]);
const { drover } = site;
await allowKubeadmJoin(site.cluster);
const { ssh } = await serveBundles(site);
writeFileSync(
  join(drover.dir, 'network.yaml'),
  `#cloud-config\n${stringify({ write_files: [POD_NETWORK] })}`,
);
drover.configure({
  cluster: { join: 'kubeadm' },
  dns: {
    zone: forward.zone,
    ttl: '2s',
    rfc2136: undefined,
    serve: { listen: `${forward.host}:${forward.port}` },
  },
  networks: {
    lan: {
      ...{ libvirtNetwork: undefined, ipv6: undefined, nameservers: undefined },
      bridge: 'br0',
      ipv4: 'dhcp',
      searchDomains: ['lab.test'],
      routes: [{ to: '203.0.113.0/24', via: '192.0.2.9' }],
    },
  },
  images: { debian: { source: stockImage(), install: 'bundle' } },
  pools: {
    general: {
      standby: 1,
      memory: '1536MiB',
      disk: '8GiB',
      snippets: ['network.yaml'],
      joinTimeout: '30m',
      repair: { after: '25m' },
      // No standby boots in place of the one that is woken.
      rollout: { minReady: '1h' },
    },
  },
});
await drover.start();
await site.untilPhase('general-1', 'Standby', 30 * MINUTE);
const [mac] = /52:54(:\w\w){4}/.exec(await virsh('domiflist', 'general-1'));

async function isFoundAt(t, address) {
  for (const resolver of resolvers) {
    const found = async () => (await resolver.dig(fqdn, 'A')).join() === address;
    t.ok(await until(`${resolver.name} to give ${address}`, found, 5 * MINUTE), `through ${resolver.name}`);
  }
  t.match(router.logs(), `DHCPACK(br0) ${address} ${mac}`, 'the router leased it');
  const logs = async () => (await kubectl('logs', 'on-host')).includes(`at ${address}`);
  t.ok(
    await until(`a log that names ${address}`, logs, 10 * MINUTE),
    'kubectl logs works, and the pod knows the address',
  );
  t.match((await site.worker('general-1')).addresses, [address]);
}

await t.test('a standby wakes with the lease that the router has for it now, and joins', async (t) => {
  t.match(
    router.logs(),
    new RegExp(`DHCPACK.* 192.0.2.2\\d\\d ${mac}`),
    'it had another before it was parked',
  );
  router.reserve({ [mac]: '192.0.2.77' });
  await site.scale(1);
  await untilJoined(t, site);
  const env = [{ name: 'NODE', valueFrom: { fieldRef: { fieldPath: 'status.hostIP' } } }];
  const container = {
    name: 'echo',
    image: 'busybox:1',
    env,
    command: ['sh', '-c', 'echo "at $NODE"; exec sleep 1d'],
  };
  const spec = { hostNetwork: true, terminationGracePeriodSeconds: 1, containers: [container] };
  await kubeApply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'on-host' }, spec });
  await isFoundAt(t, '192.0.2.77');
  const inGuest = await ssh(
    'debian',
    { addresses: ['192.0.2.77'] },
    'ip route; resolvectl domain; resolvectl dns',
  );
  t.match(inGuest, '203.0.113.0/24 via 192.0.2.9 dev eth0');
  t.match(inGuest, /eth0\): lab.test[\s\S]*eth0\): 192.0.2.1/);
});

await t.test('its names and its certificate follow a new lease, with no reboot', async (t) => {
  const bootOf = async () => (await kubeGet('node', 'general-1')).status.nodeInfo.bootID;
  const [boot, began] = [await bootOf(), Date.now()];
  router.reserve({ [mac]: '192.0.2.78' });
  await isFoundAt(t, '192.0.2.78');
  t.comment(
    `${Math.round((Date.now() - began) / 1000)} s from the router's change to a log of the restarted pod`,
  );
  t.equal(await bootOf(), boot);
  t.notMatch(JSON.stringify(await site.events()), 'Denied');
});

await t.test('a router that never answers is named', async (t) => {
  await router.stop('SIGKILL');
  drover.configure({ pools: { general: { standby: 0 } } });
  await drover.cli('reload', '--yes');
  await drover.cli('delete', 'general-1', '--force', '--yes');
  const failed = (workers) => workers.find(({ phase }) => phase === 'Failed');
  const { message } = await site.untilWorkers('its successor to fail', failed, 25 * MINUTE);
  t.match(message, /no DHCP server gave it an address and a default route, so check the router/);
  t.match((await drover.cli('status')).stdout, /no DHCP server/);
});
