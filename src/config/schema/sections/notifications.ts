import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const webhook = z.strictObject({
  // Not one of the usual values, whose messages quote what was written.
  url: key(z.string().optional(), 'inPlace', 'Where to POST, if that is no secret.'),
  urlFile: key(v.text.optional(), 'inPlace', 'Or a file that holds the URL.'),
  tokenFile: key(v.text.optional(), 'inPlace', 'A bearer token to send. Default: none.'),
  format: key(
    v.oneOf('json', 'slack', 'text').prefault('json'),
    'inPlace',
    'json: every field. slack: only `text`, escaped for Slack. text: that line as the body.',
  ),
  after: key(
    v.duration(0).prefault('2m'),
    'inPlace',
    'How long a service must stay down, or a component failed, before that is sent.',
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
    'Told of failures, stuck drains and paused repair. Default: none.',
  ),
});
