import { pluralize } from '../../common/text.ts';
import { addressCount } from '../address-ranges.ts';
import { type Config, type NetworkConfig, type PoolConfig, templatesOf } from '../config.ts';
import type { ConfigDocument } from '../document.ts';

/** Each entry's size must fit as `replicas` must. */
export function checkSchedules(document: ConfigDocument, config: Config): void {
  for (const pool of config.pools.values()) {
    for (const [index, { cron, timeZone, replicas }] of pool.schedule.entries()) {
      const at = ['pools', pool.name, 'schedule', index];
      const problem = sizeProblem(config, pool, replicas);
      if (problem) document.addError([...at, 'replicas'], problem);
      if (pool.devices.length > 0 && replicas > pool.hosts.length)
        document.addWarning(
          [...at, 'replicas'],
          `there are devices for ${pool.hosts.length} of its ${replicas} replicas; the rest will wait`,
        );
      if (pool.schedule.slice(index + 1).some((later) => later.cron === cron && later.timeZone === timeZone))
        document.addWarning(at, 'never applies, since a later entry has the same times');
    }
  }
}

function sizeProblem(config: Config, pool: PoolConfig, size: number): string | undefined {
  const { autoscale, metal, hosts, networks, standby } = pool;
  if (autoscale && size > autoscale.max) return `is more than its autoscale.max of ${autoscale.max}`;
  if (autoscale && size < autoscale.min) return `is less than its autoscale.min of ${autoscale.min}`;
  if (metal && size > hosts.length) return `is more than its ${pluralize(hosts.length, 'machine')}`;
  for (const network of networks) {
    const count = addressCount(network);
    const taken = standby + leastUsedByOthers(config, pool, network);
    if (size + taken <= count) continue;
    const others = taken > 0 ? `, and standbys, members and other pools always take ${taken}` : '';
    return `is too many: network ${network.name} has addresses for ${count}${others}`;
  }
  return undefined;
}

/** Other pools count at their smallest, so that one for the day and one for the night can share a range. */
function leastUsedByOthers(config: Config, own: PoolConfig, { name }: NetworkConfig): number {
  return templatesOf(config)
    .filter((pool) => pool !== own && pool.networks.some((network) => network.name === name))
    .map(({ replicas, schedule, standby, fixedSlots }) => {
      const least = Math.min(replicas, ...schedule.map((entry) => entry.replicas));
      // Their fixed addresses are left out of the network's count already.
      return Math.max(0, least - fixedSlots.size) + standby;
    })
    .reduce((sum, count) => sum + count, 0);
}
