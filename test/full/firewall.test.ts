import '../../lab/sandbox/enter-as-root.ts';
import t from 'tap';
import { attempt, kubeApply, kubectl, kubeGet, until, virsh, workloadImage } from '../../lab/lab.ts';
import { ON_BRIDGE, setFirewall } from '../support/lab/firewall.ts';
import { knock, startComputer } from '../support/lab/lan-traffic.ts';
import { prepareSite } from '../support/lab/site.ts';

const BOOT = 25 * 60_000;
const slow = { timeout: BOOT };
t.setTimeout(2 * BOOT);

const site = await prepareSite(t, { guest: true, config: ON_BRIDGE });
const { drover } = site;
const [admin, stranger] = await Promise.all([startComputer('admin', 20), startComputer('stranger', 30)]);

// Each node gets a range of its own and a route to the other's, so pods' packets cross the LAN with their own addresses.
const podNetwork = [
  'own=$(uname -n | cut -c9)',
  'other=$((3 - own))',
  'sed -i s/10.88.0.0/10.88.$own.0/ /etc/cni/net.d/10-lab.conflist',
  'ip route replace 10.88.$other.0/24 via 192.0.2.10$other',
].join(' && ');
const workers = { 'general-1': { addresses: ['192.0.2.101'] }, 'general-2': { addresses: ['192.0.2.102'] } };
drover.configure({
  pools: { general: { replicas: 2, joinTimeout: '25m', workers, beforeJoin: [podNetwork] } },
});
await drover.start();

async function startServer(name: string, nodeName: string, hostNetwork: boolean) {
  const script = `echo ${name} >/tmp/index.html; for port in 8080 8081 8082; do httpd -p $port -h /tmp; done; sleep 9999`;
  const containers = [
    { name, image: workloadImage, imagePullPolicy: 'Never', command: ['sh', '-c', script] },
  ];
  await kubeApply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name },
    spec: { nodeName, hostNetwork, containers },
  });
  const running = async () => {
    const { status } = await kubeGet('pod', name);
    return status.phase === 'Running' && status.podIP;
  };
  return until(`the pod ${name} to run`, running, 600_000);
}

const WORKER = '192.0.2.101';
const ports = (from) => Promise.all([8080, 8081, 8082].map((port) => knock(from, WORKER, port, 8)));
const untilPorts = (from, expected: string[]) =>
  until(`the ports to be ${expected}`, async () => (await ports(from)).join() === expected.join(), 180_000);
const fetchFrom = (pod: string, address: string) =>
  until(
    `${pod} to reach ${address}`,
    () => kubectl('exec', pod, '--', 'wget', '-qO-', `http://${address}:8081/`),
    180_000,
  );
const boots = async () => ({
  domains: await virsh('list', '--all'),
  nodes: (await kubeGet('nodes')).items.map(({ metadata, status }) => [metadata.uid, status.nodeInfo.bootID]),
});

let before;
let pods: string[];

await t.test('with no firewall, every port answers', slow, async (t) => {
  const ready = (all) => all.filter(({ phase }) => phase === 'Ready').length === 2;
  await site.untilWorkers('two Ready workers', ready, BOOT);
  pods = await Promise.all([
    startServer('one', 'general-1', false),
    startServer('two', 'general-2', false),
    startServer('web', 'general-1', true),
  ]);
  t.ok(await untilPorts(stranger, ['open', 'open', 'open']));
  before = await boots();
});

await t.test(
  'an allowed port answers, another does not, and a source outside from is refused',
  slow,
  async (t) => {
    const began = Date.now();
    await setFirewall(drover, { allow: [{ ports: [8080] }, { ports: [8082], from: [admin.address] }] });
    const both = async () =>
      (await site.events()).filter(({ reason }) => reason === 'FirewallOn').length === 2;
    await until('both workers to be filtered', both, 180_000);
    t.comment(`both were filtered ${(Date.now() - began) / 1000} s after the reload began`);
    t.same(await ports(stranger), ['open', 'dropped', 'dropped']);
    t.same(await ports(admin), ['open', 'dropped', 'open']);
  },
);

await t.test('pods on two workers reach each other, on the port that is closed', slow, async (t) => {
  t.match(await fetchFrom('one', pods[1]), 'two');
  t.match(await fetchFrom('two', pods[0]), 'one');
  t.match(await fetchFrom('two', WORKER), 'web');
  await attempt('nsenter', stranger.there('ip', 'route', 'add', pods[0], 'via', WORKER).slice(1));
  t.equal(
    await knock(stranger, pods[0], 8081, 8),
    'dropped',
    'and a stranger with a route to the pod does not',
  );
  t.equal(await knock(stranger, pods[0], 8080, 8), 'open');
});

await t.test('an edit and a removal take effect, and nothing was rolled or restarted', slow, async (t) => {
  await setFirewall(drover, { allow: [{ ports: [8081] }] });
  t.ok(await untilPorts(stranger, ['dropped', 'open', 'dropped']));
  await setFirewall(drover, undefined);
  t.ok(await untilPorts(stranger, ['open', 'open', 'open']));
  t.same(await boots(), before);
});
