import { createHash } from 'node:crypto';
import type { World } from '../../world.ts';

type Random = World['random'];

export function newUuid(random: Random): string {
  const hex = random(16).toString('hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})/, '$1-$2-4$3-8$4-');
}

/** QEMU's prefix leaves 24 bits, few enough to collide; this one is locally administered and leaves 32. */
export function newMac(random: Random): string {
  return ['52', '54', ...(random(4).toString('hex').match(/../g) ?? [])].join(':');
}

function base36(random: Random, length: number): string {
  // Far more bits than the digits hold, so that the remainder is as good as uniform.
  const value = BigInt(`0x${random(32).toString('hex')}`) % 36n ** BigInt(length);
  return value.toString(36).padStart(length, '0');
}

export function newTokenId(random: Random): string {
  return base36(random, 6);
}

export function newTokenSecret(random: Random): string {
  return base36(random, 16);
}

/** The same for the same `subject`, and like one from `newMac`. */
export function derivedMac(...subject: (string | number)[]): string {
  return newMac((length) => createHash('sha256').update(subject.join('\n')).digest().subarray(0, length));
}
