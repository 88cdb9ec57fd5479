import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const files = z.strictObject({
  certFile: key(v.text, 'inPlace', "drover's certificate, with its chain."),
  keyFile: key(v.text, 'inPlace', "The certificate's private key."),
  clientCaFile: key(
    v.text,
    'inPlace',
    'The root CA of callers. Anybody with a certificate from it may scale the pools.',
  ),
});

export const externalGrpc = z.strictObject({
  listen: key(v.listenAddress, 'restart', 'The address and port that the cluster-autoscaler calls.'),
  names: key(
    z.array(v.hostName).prefault([]),
    'inPlace',
    'More names and addresses for the certificate that drover makes.',
  ),
  tls: key(
    files.optional(),
    'inPlace',
    'Your own certificates. Default: drover makes a CA and a client certificate in stateDir.',
  ),
});
