import { createPrivateKey } from 'node:crypto';
import { certificatesIn, type KeyPair } from '../../common/crypto/pem.ts';
import { readText } from '../../common/text.ts';
import { MAX_KEY_FILE_BYTES } from '../defaults.ts';
import type { ConfigDocument } from '../document.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import { type ApiTokens, readApiTokens } from './api-tokens.ts';

/** The secrets whose files the config names. The daemon generates the rest. */
export interface ApiSecrets extends ApiTokens {
  tls?: KeyPair;
}

export function readApiSecrets(document: ConfigDocument, api: ConfigFile['api']): ApiSecrets {
  const secrets = readApiTokens(document, api);
  if (!api.listen) return secrets;
  const { certFile, keyFile } = api.tls ?? {};
  if ((certFile === undefined) !== (keyFile === undefined))
    document.addError(['api', 'tls'], 'certFile and keyFile go together');
  if (certFile === undefined || keyFile === undefined) return secrets;
  return {
    ...secrets,
    tls: document.tryRead(['api', 'tls'], () =>
      readKeyPair(document.resolvePath(certFile), document.resolvePath(keyFile)),
    ),
  };
}

export function readKeyPair(certFile: string, keyFile: string): KeyPair {
  const chain = certificatesIn(readText(certFile, MAX_KEY_FILE_BYTES));
  if (!chain[0]) throw new Error(`${certFile} holds no PEM certificate`);
  const pem = readText(keyFile, MAX_KEY_FILE_BYTES);
  if (!pem.includes('PRIVATE KEY') || pem.includes('ENCRYPTED'))
    throw new Error(`${keyFile} holds no unencrypted PEM key`);
  const key = createPrivateKey(pem);
  if (!chain[0].checkPrivateKey(key)) throw new Error(`${keyFile} is not the key of ${certFile}`);
  return { cert: chain.join(''), key: key.export({ type: 'pkcs8', format: 'pem' }).toString() };
}
