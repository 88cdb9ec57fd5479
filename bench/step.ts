// What the features that every pass works out for every worker add to a step. It needs no lab.
import { GiB, MINUTE } from '../src/common/units.ts';
import { parseConfig } from '../src/config-loader/parse.ts';
import { Simulation } from '../test/sim/harness/simulation.ts';
import { INSTALLATION, imageDigest, imagePath, ZONE } from '../test/sim/harness/site.ts';
import { formatRatio, formatTime, medians, report } from './measure.ts';

const FEATURES = { firewall: { allow: [{ ports: [80, 443] }] }, rollout: { strategy: 'inPlace' } };

class Fleet extends Simulation {
  readonly #config;

  constructor(pool: object) {
    super();
    const file = {
      name: INSTALLATION,
      cluster: { kubeconfig: 'kubeconfig', join: 'kubelet' },
      dns: { zone: ZONE, rfc2136: { server: '192.0.2.1', keyFile: 'tsig.key' } },
      hosts: { local: { maxParallelBoots: 500 } },
      networks: {
        lan: {
          bridge: 'br0',
          probe: false,
          ipv6: { subnet: '2001:db8::/64', ranges: ['2001:db8::100-2001:db8::fff'] },
        },
      },
      images: { os: { source: imagePath('old'), checksum: imageDigest('old'), install: 'preinstalled' } },
      pools: { w: { cpus: 1, memory: '256MiB', disk: '64MiB', ...pool } },
    };
    this.#config = parseConfig(JSON.stringify(file), '/etc/drover/drover.yaml');
  }

  protected override config() {
    return this.#config;
  }

  protected override hosts() {
    const host = this.site.host.connect(INSTALLATION);
    const view = () => {
      const seen = host.view();
      return seen.known ? { ...seen, value: { ...seen.value, memory: 1024 * GiB } } : seen;
    };
    return new Map([['local', this.unreliable('host', { ...host, view })]]);
  }

  // The tests check drover's rules, at a cost that grows with the square of the fleet.
  protected override checkCall() {}
  protected override checkPromises() {}
}

/** Gives the trial that measures one step's CPU time, once all are Ready. */
async function settled(replicas: number, features = {}) {
  const fleet = new Fleet({ replicas, ...features });
  const unready = () => {
    const { workers = [] } = fleet.daemon?.status ?? {};
    const waiting = workers.find(({ phase }) => phase !== 'Ready');
    return workers.length < replicas ? 'too few workers' : waiting?.message;
  };
  await fleet.until(unready, 2 * MINUTE);
  const { engine, status } = fleet.daemon;
  return async () => {
    const before = process.cpuUsage();
    status.update(engine.step());
    fleet.verdict();
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000;
  };
}

const { small, large, plain } = await medians(301, {
  small: await settled(50, FEATURES),
  large: await settled(500, FEATURES),
  plain: await settled(500),
});
report({
  measure: 'CPU time of a step with 500 workers, a firewall and `inPlace`',
  result: `${formatTime(large)}: ${formatRatio(large, small)} the first, ${formatRatio(large, plain)} the second`,
  beside: `50 such workers: ${formatTime(small)}; 500 with neither: ${formatTime(plain)}`,
  target: 'at most 9.2× the first',
  met: large <= 9.2 * small,
});
