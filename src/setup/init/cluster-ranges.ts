import { familyOf } from '../../common/ip.ts';
import { type FixedSettings, fixedSettingsOf } from '../../config/cluster-settings.ts';
import { cluster } from '../../config/schema/sections/cluster.ts';
import * as v from '../../config/schema/value-types.ts';
import { type Subnet, subnetsOverlap } from '../../libvirt/nat/subnets-in-use.ts';

type Ranges = Pick<FixedSettings, 'podCIDRs' | 'serviceCIDRs'>;

/** For a LAN that lies in the distribution's usual ranges. */
const OTHER_RANGES = {
  ipv4: { podCIDRs: ['172.28.0.0/16'], serviceCIDRs: ['172.29.0.0/16'] },
  ipv6: { podCIDRs: ['fd00:172:28::/56'], serviceCIDRs: ['fd00:172:29::/112'] },
};

/** A range for pods and one for Services in the family of each subnet, clear of that subnet and, if possible, of those `beyond` it. */
export function clusterRangesFor(
  join: FixedSettings['join'],
  subnets: readonly string[],
  beyond: readonly Subnet[] = [],
): Ranges {
  const chosen = subnets.map((subnet): Ranges => {
    const family = familyOf(subnet);
    const parse = (range: string): v.Cidr => v.cidrOf(family).parse(range);
    const usual = fixedSettingsOf(cluster.parse({ join }), parse(subnet).address);
    const isClear = ({ podCIDRs, serviceCIDRs }: Ranges, others: readonly Subnet[]): boolean =>
      [...podCIDRs, ...serviceCIDRs].every(
        (range) => !others.some((other) => subnetsOverlap(parse(range), other)),
      );
    const choices = [usual, OTHER_RANGES[family]];
    const clear = choices.find((each) => isClear(each, [parse(subnet), ...beyond]));
    return clear ?? (isClear(usual, [parse(subnet)]) ? usual : OTHER_RANGES[family]);
  });
  return {
    podCIDRs: chosen.flatMap(({ podCIDRs }) => podCIDRs),
    serviceCIDRs: chosen.flatMap(({ serviceCIDRs }) => serviceCIDRs),
  };
}
