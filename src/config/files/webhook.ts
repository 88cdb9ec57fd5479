import { readText } from '../../common/text.ts';
import { isUrl } from '../config.ts';
import { MAX_KEY_FILE_BYTES } from '../defaults.ts';
import type { ConfigDocument } from '../document.ts';
import type { ConfigFile } from '../schema/config-file.ts';

type Settings = NonNullable<ConfigFile['notifications']['webhook']>;

/** Both the URL and the token are secrets, so no message quotes either. */
export interface WebhookTarget extends Pick<Settings, 'format' | 'after' | 'requests'> {
  url: string;
  token: string | undefined;
}

const KEY_PATH = ['notifications', 'webhook'];
const MAX_LENGTH = 4096;
const A_URL = `one http:// or https:// URL, with no space, of up to ${MAX_LENGTH} characters`;

export function readWebhook(
  document: ConfigDocument,
  settings: Settings | undefined,
): WebhookTarget | undefined {
  if (!settings) return undefined;
  if (document.has([...KEY_PATH, 'url']) === document.has([...KEY_PATH, 'urlFile']))
    return void document.addError(KEY_PATH, 'takes one of url and urlFile');
  const read = (key: string, file: string | undefined, parse: typeof toUrl, expected: string) =>
    file &&
    document.tryRead([...KEY_PATH, key], () => {
      if (isUrl(file)) throw new Error('expected the path of a file, not a URL');
      const path = document.resolvePath(file);
      const value = parse(readText(path, MAX_KEY_FILE_BYTES).trim());
      if (value === undefined) throw new Error(`${path} must hold ${expected}`);
      return value;
    });
  const written = settings.url && toUrl(settings.url.trim());
  if (settings.url !== undefined && !written) document.addError([...KEY_PATH, 'url'], `expected ${A_URL}`);
  const url = written || read('urlFile', settings.urlFile, toUrl, A_URL);
  const token = read('tokenFile', settings.tokenFile, toToken, 'one token of ASCII characters with no space');
  if (!url) return undefined;
  const { username, password } = new URL(url);
  if (token && (username || password))
    document.addError([...KEY_PATH, 'tokenFile'], 'cannot go with a user and password in the URL');
  return { url, token, format: settings.format, after: settings.after, requests: settings.requests };
}

function toUrl(text: string): string | undefined {
  // The parser would quietly join two lines into one URL.
  return isUrl(text) && text.length <= MAX_LENGTH && !/\s/.test(text) ? URL.parse(text)?.href : undefined;
}

function toToken(text: string): string | undefined {
  return text.length <= MAX_LENGTH && /^[!-~]+$/.test(text) ? text : undefined;
}
