import { z } from 'zod';
import * as v from '../values.ts';
import { key } from './key.ts';

const login = {
  user: key(v.text, 'restart', "The controller's account."),
  passwordFile: key(v.text, 'restart', 'A file that holds its password.'),
};

export const power = z.strictObject({
  ipmi: z
    .strictObject({ host: key(v.hostName, 'restart', "The controller's address."), ...login })
    .optional(),
});
