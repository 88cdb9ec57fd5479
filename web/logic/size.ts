import type { PoolResource } from '../../src/model/formats/api-resources.ts';

/** No pool may be this large. Below it the daemon refuses a size itself, and says what is lacking. */
const TOO_LARGE = 100_000;

/** The number that was typed, if it is plain digits. */
export function sizeIn(text: string): number | undefined {
  return /^\d+$/.test(text.trim()) ? Number(text) : undefined;
}

/** Why the pool cannot have this size, as far as the page can tell. The daemon also checks addresses and memory. */
export function problemWithSize(text: string, { name, replicas, image, autoscale }: PoolResource): string {
  const size = sizeIn(text);
  if (size === undefined) return 'A size is a whole number, such as 3';
  if (size === replicas) return '';
  if (size >= TOO_LARGE) return 'That size is too large';
  if (size > replicas && image === null) return `${name} has left the config, so it can only shrink`;
  if (autoscale?.by === 'drover' && (size < autoscale.min || size > autoscale.max))
    return `${name} autoscales from ${autoscale.min} to ${autoscale.max}; change its limits in the config first`;
  return '';
}
