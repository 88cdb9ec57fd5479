import { isIP } from 'node:net';
import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const keySource = {
  keyFile: key(
    v.text.optional(),
    'inPlace',
    'A TSIG key from tsig-keygen or keymgr, or algorithm:name:secret.',
  ),
  key: key(
    z
      .strictObject({ name: v.text, algorithm: v.text.prefault('hmac-sha256'), secretFile: v.text })
      .optional(),
    'inPlace',
    'The key as `name`, `algorithm` and `secretFile`. Use this instead of keyFile.',
  ),
};

const transport = v.oneOf('udp', 'tcp');

/** A socket on every address may reply from another one than was asked, and resolvers drop such a reply. */
export const dnsListenAddress = v.parsed<v.ServerAddress>(
  'one address of this machine, with :port if it is not 53, such as 192.0.2.2:53',
  (input) => {
    const address = v.dnsServer.safeParse(input).data;
    return address && isIP(address.host) && !['0.0.0.0', '::'].includes(address.host) ? address : undefined;
  },
);

export const dns = z.strictObject({
  zone: key(v.dnsName, 'rolls', "The DNS zone. A worker's full name is <name>.<zone>."),
  ttl: key(v.duration(0).prefault('60s'), 'inPlace', "The TTL of the workers' records."),
  serve: key(
    z
      .strictObject({
        listen: key(dnsListenAddress, 'inPlace', 'One address of this machine, with :port if it is not 53.'),
      })
      .optional(),
    'inPlace',
    'drover serves the zone itself, and your resolver forwards to it. Names then resolve only while the daemon runs.',
  ),
  rfc2136: key(
    z
      .strictObject({
        server: key(v.dnsServer, 'inPlace', 'The server that takes updates.'),
        ...keySource,
        transport: key(
          transport.prefault('udp'),
          'inPlace',
          'udp or tcp. With udp, drover switches to TCP when a message needs it.',
        ),
        reverse: key(
          z
            .union([
              z.boolean(),
              z.strictObject({
                server: v.dnsServer.optional(),
                ...keySource,
                transport: transport.optional(),
              }),
            ])
            .prefault(true),
          'inPlace',
          'Another server or key for PTR records, or false for none.',
        ),
      })
      .optional(),
    'inPlace',
    'drover sends signed dynamic updates to your DNS server. Use this instead of serve.',
  ),
  hostsFile: key(
    z
      .strictObject({
        path: key(v.text, 'inPlace', 'The file. Lines that drover did not write are kept.'),
        reloadCommand: key(
          v.command.optional(),
          'inPlace',
          'A command to run after each change, as a list of arguments or a line for sh.',
        ),
      })
      .optional(),
    'inPlace',
    'drover writes a hosts file for dnsmasq or Pi-hole. Use this instead of serve or rfc2136.',
  ),
});
