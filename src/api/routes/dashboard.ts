import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { Fault, messageOf } from '../../common/fault.ts';
import type { Routes } from '../schemas.ts';

const FILES = {
  'index.html': 'text/html',
  'app.js': 'text/javascript',
  'terminal.js': 'text/javascript',
  'app.css': 'text/css',
  'icon.svg': 'image/svg+xml',
};

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

interface Asset {
  plain: Buffer;
  gzipped: Buffer;
  etag: string;
}

/** The page's own files, which hold no data and so need no token. This code runs from dist/, where web/ is too. */
export function dashboardRoutes(app: Routes, folder = new URL('web/', import.meta.url)): void {
  for (const [name, type] of Object.entries(FILES)) {
    let asset: Asset | undefined;
    const path = name === 'index.html' ? '/' : `/${name}`;
    app.get(path, { config: { access: 'open' }, schema: { hide: true } }, ({ headers }, reply) => {
      asset ??= load(name, folder);
      reply.headers({
        'content-security-policy': CONTENT_SECURITY_POLICY,
        'x-content-type-options': 'nosniff',
        'referrer-policy': 'no-referrer',
        'cache-control': 'no-cache',
        vary: 'accept-encoding',
        etag: asset.etag,
      });
      if (headers['if-none-match'] === asset.etag) return reply.code(304).send();
      reply.type(`${type}; charset=utf-8`);
      if (!acceptsGzip(headers['accept-encoding'])) return reply.send(asset.plain);
      return reply.header('content-encoding', 'gzip').send(asset.gzipped);
    });
  }
}

function acceptsGzip(accepted = ''): boolean {
  return /\bgzip\b(?! *; *q=0(\.0*)? *(,|$))/i.test(accepted);
}

function load(name: string, folder: URL): Asset {
  try {
    const plain = readFileSync(new URL(name, folder));
    return { plain, gzipped: gzipSync(plain), etag: `W/"${hash('sha256', plain).slice(0, 16)}"` };
  } catch (cause) {
    const why = (cause as NodeJS.ErrnoException).code ?? messageOf(cause);
    throw new Fault('NoDashboard', `cannot read dist/web/${name} (${why}); install drover again`, { cause });
  }
}
