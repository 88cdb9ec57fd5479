import '../../lab/sandbox/enter.ts';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { join } from 'node:path';
import t from 'tap';
import { attempt, run, scratch, startDnsmasq, startLibvirt, startUnbound } from '../../lab/lab.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { loadConfig } from '../../src/config-loader/load.ts';
import { forwardingInstructions, forwardingOf } from '../../src/dns/serve/forwarding.ts';
import { ZoneServer } from '../../src/dns/serve/server.ts';
import { recordsOf, servedConfig, ZONE } from '../support/served-zone.ts';

t.setTimeout(300_000);

const log = { debug() {}, info() {}, warn() {}, error() {} };
const many = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`general-${n}`, [`10.77.1.${n}`]]));
const records = recordsOf(many);
let port = 5400;

async function serve(t, config) {
  const server = new ZoneServer({ config: () => config, records, log });
  await server.listen();
  t.teardown(() => server.stop());
}

await t.test('the printed lines carry names and reverse names, and each of them is needed', async (t) => {
  const config = servedConfig({ dns: { zone: ZONE, serve: { listen: '127.0.0.2:5300' } } });
  await serve(t, config);
  const printed = forwardingInstructions(forwardingOf(config));
  for (const [start, settings] of [
    [startDnsmasq, ['rebind-domain-ok']],
    [startUnbound, ['local-zone', 'domain-insecure', 'private-domain', 'do-not-query-localhost']],
  ] as const) {
    const resolver = await start({ port: port++, forward: printed });
    t.same(await resolver.dig(`general-7.${ZONE}`), ['10.77.1.7'], resolver.name);
    t.same(await resolver.dig('-x', '10.77.1.7'), [`general-7.${ZONE}.`]);
    t.match(String(await resolver.dig('+noshort', '+comments', '-x', '10.77.0.7')), 'NXDOMAIN');
    t.equal((await resolver.dig(`wiki.apps.${ZONE}`)).length, 100, 'an answer that needs TCP');
    await resolver.stop();
    for (const setting of settings) {
      const lacking = await start({
        port: port++,
        forward: printed.replace(new RegExp(`.*${setting}.*\n`, 'g'), ''),
      });
      t.same(await lacking.dig('+time=1', `general-7.${ZONE}`).catch(() => []), [], `without ${setting}`);
      await lacking.stop();
    }
  }
});

await t.test('init chooses a free port, and prints lines that work', async (t) => {
  const libvirt = await startLibvirt();
  const image = join(scratch('init'), 'blank.qcow2');
  await run('qemu-img', ['create', '-f', 'qcow2', image, '64M']);
  const init = async (name, ...flags) => {
    const file = join(scratch('init'), `${name}.yaml`);
    const result = await attempt(process.execPath, [
      ...[
        droverProgram,
        '--config',
        file,
        'init',
        '--new-cluster',
        '--no-input',
        '--libvirt-uri',
        libvirt.uri,
      ],
      ...[
        '--network',
        'br0',
        '--gateway',
        '192.0.2.1',
        '--range',
        '192.0.2.100-192.0.2.120',
        '--image',
        image,
      ],
      ...['--ssh-key', 'none', ...flags],
    ]);
    return { ...result, config: result.code === 0 ? loadConfig(file).config : undefined };
  };
  t.match(await init('both', '--dns-listen', '192.0.2.1', '--dns-server', 'ns'), {
    code: 2,
    stderr: /takes no --dns-server/,
  });
  t.match(await init('every', '--dns-listen', '0.0.0.0'), { code: 2, stderr: /--dns-listen: .*one address/ });
  t.match(await init('free', '--dns-zone', 'a.test'), {
    config: { dns: { zone: 'a.test', serve: { listen: { host: '192.0.2.1', port: 53 } } } },
  });

  const piHole = createSocket('udp4').unref();
  await once(piHole.bind(53), 'listening');
  const { config, stdout } = await init('taken', '--dns-zone', ZONE);
  t.same(config.dns.serve.listen, { host: '192.0.2.1', port: 5300 });
  t.match(stdout, /while its daemon runs/);
  await serve(t, config);
  for (const start of [startDnsmasq, startUnbound])
    t.same(await (await start({ forward: stdout })).dig(`api.${ZONE}`), [config.controlPlane.address]);
});
