import { z } from 'zod';
import { DEFAULT_SOCKET } from '../../defaults.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const certificateFiles = {
  certFile: key(v.text.optional(), 'inPlace', 'The certificate, with its chain.'),
  keyFile: key(v.text.optional(), 'inPlace', "The certificate's private key."),
};

/** Events and docs have these words for other callers. */
const RESERVED_NAMES = ['full', 'read', 'read-only', 'socket'];

const tokenName = v.shortName.refine(
  (name) => !RESERVED_NAMES.includes(name),
  'this name stands for another caller, so events would be unclear; name the token after its user',
);

const namedToken = z.strictObject({
  file: key(
    v.text.optional(),
    'inPlace',
    "A file with the token's secret. Default: api-tokens/NAME.token, which drover makes in stateDir.",
  ),
  scale: key(z.array(v.text).prefault([]), 'inPlace', 'The pools that this token may scale.'),
});

export const api = z.strictObject({
  socket: key(
    v.text.prefault(DEFAULT_SOCKET),
    'restart',
    "The API's Unix socket. Whoever can open it has full access.",
  ),
  listen: key(
    v.listenAddress.optional(),
    'restart',
    'An address and port on which to serve the API to callers that have a token. Default: off.',
  ),
  tokenFile: key(
    v.text.optional(),
    'inPlace',
    'A file with the token for full access. Default: api.token, which drover makes in stateDir.',
  ),
  readTokenFile: key(
    v.text.optional(),
    'inPlace',
    'A file with the read-only token. Default: api-read.token, which drover makes in stateDir.',
  ),
  tokens: key(
    z.record(tokenName, namedToken).optional(),
    'inPlace',
    'Named tokens. Each can read, and can scale the pools that it lists.',
  ),
  tls: key(
    z.strictObject(certificateFiles).optional(),
    'inPlace',
    "The API's certificate. TLS is always on, except on loopback. Default: a self-signed api.crt in stateDir.",
  ),
  allowFrom: key(
    z.array(v.subnetOrAddress).min(1).optional(),
    'inPlace',
    'The subnets that may call on TCP. Default: all.',
  ),
});
