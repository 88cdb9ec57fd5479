import { stringify, type Tags } from 'yaml';

/** A Map would be written as an `!!omap`, which cloud-init reads as a list. */
function withoutOmap(tags: Tags): Tags {
  return tags.filter((each) => typeof each === 'string' || !each.tag.endsWith(':omap'));
}

/** Guests read YAML 1.1, where a bare `no` or an all-digit MAC is not text. */
export function toYaml(value: object): string {
  return stringify(value, {
    version: '1.1',
    lineWidth: 0,
    aliasDuplicateObjects: false,
    customTags: withoutOmap,
  });
}
