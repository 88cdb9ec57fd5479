import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

export type Family = 'ipv4' | 'ipv6';

/** The one spelling that drover stores and compares, or undefined if `text` is no address. */
export function canonicalIp(text: string): string | undefined {
  // ipaddr.js alone would also take "10.1", octal and zone ids.
  return isIP(text) && !text.includes('%') ? ipaddr.parse(text).toString() : undefined;
}

export function familyOf(address: string): Family {
  return address.includes(':') ? 'ipv6' : 'ipv4';
}

export function ipToNumber(address: string): bigint {
  return BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex')}`);
}

export function numberToIp(value: bigint, family: Family): string {
  const hex = value.toString(16).padStart(family === 'ipv4' ? 8 : 32, '0');
  return ipaddr.fromByteArray([...Buffer.from(hex, 'hex')]).toString();
}

/** For a canonical address. */
export function isLoopbackAddress(address: string): boolean {
  return /^(127\.|::1$)/.test(address);
}

/** The lowest and highest address of a subnet. */
export function boundsOf({ address, prefix }: { address: string; prefix: number }): [bigint, bigint] {
  const hostBits = (1n << BigInt((familyOf(address) === 'ipv4' ? 32 : 128) - prefix)) - 1n;
  return [ipToNumber(address) & ~hostBits, ipToNumber(address) | hostBits];
}

/** A URL's host name, without the brackets around an IPv6 address. Undefined if `url` is missing or no URL. */
export function hostOfUrl(url: string | undefined): string | undefined {
  return URL.parse(url ?? '')?.hostname.replace(/^\[|\]$/g, '');
}
