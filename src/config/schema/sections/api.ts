import { z } from 'zod';
import { DEFAULT_SOCKET } from '../../defaults.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const certificateFiles = {
  certFile: key(v.text.optional(), 'inPlace', 'The certificate, with its chain.'),
  keyFile: key(v.text.optional(), 'inPlace', 'Its key.'),
};

/** Events and docs have these words for other callers. */
const RESERVED_NAMES = ['full', 'read', 'read-only', 'socket'];

const tokenName = v.shortName.refine(
  (name) => !RESERVED_NAMES.includes(name),
  'this name stands for another caller, so events would be unclear; name the token after its user',
);

const namedToken = z.strictObject({
  file: key(v.text.optional(), 'inPlace', 'Its secret. Default: api-tokens/NAME.token, made in stateDir.'),
  scale: key(z.array(v.text).prefault([]), 'inPlace', 'The pools that it may scale.'),
});

export const api = z.strictObject({
  socket: key(
    v.text.prefault(DEFAULT_SOCKET),
    'restart',
    'The Unix socket of the API, guarded by its file mode.',
  ),
  listen: key(
    v.listenAddress.optional(),
    'restart',
    'Also serve on this address and port, to callers with a token. Default: off.',
  ),
  tokenFile: key(
    v.text.optional(),
    'inPlace',
    'The token for full access. Default: api.token, made in stateDir.',
  ),
  readTokenFile: key(
    v.text.optional(),
    'inPlace',
    'The token for reading. Default: api-read.token, made in stateDir.',
  ),
  tokens: key(
    z.record(tokenName, namedToken).optional(),
    'inPlace',
    'Named tokens, which read, and scale only the pools that they list.',
  ),
  tls: key(
    z.strictObject(certificateFiles).optional(),
    'inPlace',
    'Always on off loopback. Default: a self-signed api.crt, made in stateDir.',
  ),
  allowFrom: key(
    z.array(v.subnetOrAddress).min(1).optional(),
    'inPlace',
    'The subnets that may call on TCP. Default: all.',
  ),
});
