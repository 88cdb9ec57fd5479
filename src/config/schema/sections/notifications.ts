import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const webhook = z.strictObject({
  // Not one of the usual values, whose messages quote what was written.
  url: key(z.string().optional(), 'inPlace', 'The URL to POST to. If it holds a secret, use urlFile.'),
  urlFile: key(v.text.optional(), 'inPlace', 'A file with the URL. Use this instead of url.'),
  tokenFile: key(v.text.optional(), 'inPlace', 'A file with a bearer token to send. Default: none.'),
  format: key(
    v.oneOf('json', 'slack', 'text').prefault('json'),
    'inPlace',
    'json sends every field, slack sends only `text`, escaped for Slack, and text sends that line as the body.',
  ),
  after: key(
    v.duration(0).prefault('2m'),
    'inPlace',
    'How long a service must stay down, or a component stay failed, before drover reports it.',
  ),
  requests: key(
    z.boolean().prefault(false),
    'inPlace',
    'Also send each change that is asked of drover, with who asked for it.',
  ),
});

export const notifications = z.strictObject({
  webhook: key(
    webhook.optional(),
    'inPlace',
    'A webhook that drover tells of failures, stuck drains and paused repair. Default: none.',
  ),
});
