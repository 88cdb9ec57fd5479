import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import ipaddr from 'ipaddr.js';
import { formatList } from '../../common/text.ts';
import { TOKEN_PROTOCOL_PREFIX } from '../../model/formats/guest-access.ts';
import { AccessDenied } from './error-responses.ts';
import { RATE, RateLimit } from './rate-limit.ts';

/** `scale` is `full`, or a named token that lists the pool in the route's path. */
export type AccessLevel = 'open' | 'read' | 'scale' | 'full';

/** What a token allows. Only a named one has a name and pools. */
export interface Grant {
  access: 'read' | 'full';
  name?: string;
  scale?: string[];
}

declare module 'fastify' {
  interface FastifyContextConfig {
    /** By default, reading takes any token and all else the full one. */
    access?: AccessLevel;
  }
  interface FastifyRequest {
    /** Unset on the socket, and on an open route. */
    granted?: Grant;
  }
}

export interface NamedToken {
  name: string;
  secret: string;
  scale: string[];
}

export interface AuthSettings {
  token: string;
  readToken: string;
  named?: readonly NamedToken[];
  allowFrom: readonly string[] | undefined;
}

const REFUSAL_HEADERS: Record<number, object> = {
  401: { 'www-authenticate': 'Bearer realm="drover"' },
  429: { 'retry-after': 1 },
};

export function requiredAccess(method: string, stated: AccessLevel | undefined): AccessLevel {
  return stated ?? (method === 'GET' || method === 'HEAD' ? 'read' : 'full');
}

/**
 * Authenticates and authorises TCP callers before the body is read. `auth` is called per request, since a
 * reload may change it.
 */
export function authHook(
  auth: () => AuthSettings,
): (request: FastifyRequest, reply: FastifyReply) => Promise<void> {
  const limit = new RateLimit();
  return async (request, reply) => {
    const settings = auth();
    try {
      if (!limit.allows(allowedAddress(request, settings))) {
        const cause = `the limit is ${RATE} requests a second from one address`;
        throw new AccessDenied(429, 'TooManyRequests', cause);
      }
      request.granted = authorise(request, settings);
    } catch (error) {
      if (error instanceof AccessDenied)
        reply.headers({ connection: 'close', ...REFUSAL_HEADERS[error.status] });
      throw error;
    }
  };
}

/** Whether a request that was let in earlier would be let in now. */
export function isStillAllowed(request: FastifyRequest, settings: AuthSettings): boolean {
  try {
    allowedAddress(request, settings);
    authorise(request, settings);
    return true;
  } catch {
    return false;
  }
}

/** For events. */
export function describeCaller({ granted, ip }: FastifyRequest): string {
  return `${granted?.name ? `the token ${granted.name}` : 'the full token'} from ${ip}`;
}

function allowedAddress({ ip }: FastifyRequest, { allowFrom }: AuthSettings): string {
  const caller = ipaddr.process(ip.replace(/%.*/, ''));
  const within = ([subnet, bits]: ReturnType<typeof ipaddr.parseCIDR>): boolean =>
    subnet.kind() === caller.kind() && caller.match(subnet, bits);
  if (allowFrom && !allowFrom.some((subnet) => within(ipaddr.parseCIDR(subnet))))
    throw new AccessDenied(403, 'AddressNotAllowed', `${caller} is not in api.allowFrom`);
  return caller.toString();
}

function authorise(request: FastifyRequest, settings: AuthSettings): Grant | undefined {
  const needed = requiredAccess(request.method, request.routeOptions.config.access);
  if (needed === 'open') return undefined;
  const grant = grantOf(tokenOf(request), settings);
  const { access, name, scale = [] } = grant;
  if (needed === 'read' || access === 'full') return grant;
  if (needed === 'scale' && scale.includes((request.params as { name: string }).name)) return grant;
  if (scale.length === 0) {
    const which = name ? `the token ${name}` : 'that one';
    throw new AccessDenied(403, 'ReadOnly', `this takes the full token, and ${which} only reads`);
  }
  const rights = `the token ${name} only reads, and scales ${formatList(scale)}`;
  throw needed === 'scale'
    ? new AccessDenied(403, 'PoolNotAllowed', `${rights}; add this pool to api.tokens.${name}.scale`)
    : new AccessDenied(403, 'ScaleOnly', `this takes the full token, and ${rights}`);
}

/** Compares digests, and all of them, so that timing reveals neither a token's content nor its length. */
function grantOf(given: string, { token, readToken, named = [] }: AuthSettings): Grant {
  const digest = hash('sha256', given, 'buffer');
  const grants: [secret: string, Grant][] = [
    ...named.map(({ secret, ...rights }): [string, Grant] => [secret, { access: 'read', ...rights }]),
    [token, { access: 'full' }],
    [readToken, { access: 'read' }],
  ];
  const [match] = grants.filter(([secret]) => timingSafeEqual(digest, hash('sha256', secret, 'buffer')));
  if (match) return match[1];
  const cause = given ? 'that token is wrong' : 'send a token, as "Authorization: Bearer TOKEN"';
  throw new AccessDenied(401, 'Unauthorized', cause);
}

function tokenOf({ headers }: FastifyRequest): string {
  const [, bearer] = /^bearer +(\S+) *$/i.exec(headers.authorization ?? '') ?? [];
  const protocols = headers['sec-websocket-protocol']?.split(',').map((each) => each.trim());
  const offered = protocols?.find((each) => each.startsWith(TOKEN_PROTOCOL_PREFIX)) ?? '';
  return bearer ?? Buffer.from(offered.slice(TOKEN_PROTOCOL_PREFIX.length), 'base64url').toString();
}
