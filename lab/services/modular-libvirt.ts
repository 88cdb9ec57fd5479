// Debian ships no modular daemons. This stands before libvirtd and answers as virtqemud does when another is off.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { scratch } from '../paths.ts';

/** The calls that lead to each daemon, by their numbers in libvirt's remote_protocol.x: find, list and watch. */
const PROCEDURES = { virtnetworkd: [46, 283, 313], virtstoraged: [84, 281, 368], virtnwfilterd: [175, 286] };
const REMOTE_PROGRAM = 0x20008086;
const HEADER = { program: 4, procedure: 12, type: 16, status: 24, size: 28 };

export type ModularDaemon = keyof typeof PROCEDURES;

/** Needs `lab/sandbox/enter-as-root.ts` and a started libvirt. A daemon is off for as long as it is in `off`. */
export async function startModularLibvirt(): Promise<{ uri: string; off: Set<ModularDaemon> }> {
  const path = join(scratch(), 'virtqemud-sock');
  const off = new Set<ModularDaemon>();
  const server = createServer((client) => {
    const libvirtd = connect('/run/libvirt/libvirt-sock');
    forward(libvirtd, client, (packet) => client.write(packet));
    forward(client, libvirtd, (call) => {
      const procedure = call.readUInt32BE(HEADER.procedure);
      const daemon = [...off].find((each) => PROCEDURES[each].includes(procedure));
      if (daemon && call.readUInt32BE(HEADER.program) === REMOTE_PROGRAM) client.write(refusal(call, daemon));
      else libvirtd.write(call);
    });
  });
  await once(server.listen(path).unref(), 'listening');
  return { uri: `qemu+unix:///system?socket=${path}`, off };
}

/** Hands on whole packets, each of which begins with its length. */
function forward(from: Socket, to: Socket, handle: (packet: Buffer) => void): void {
  let pending = Buffer.alloc(0);
  from.on('data', (data) => {
    pending = Buffer.concat([pending, data]);
    while (pending.length >= 4 && pending.length >= pending.readUInt32BE()) {
      const packet = pending.subarray(0, pending.readUInt32BE());
      pending = pending.subarray(packet.length);
      handle(packet);
    }
  });
  from.on('error', () => {}).on('close', () => to.destroy());
}

/** A virNetMessageError: a system error, from the RPC layer. */
function refusal(call: Buffer, daemon: ModularDaemon): Buffer {
  const message = `Failed to connect socket to '/run/libvirt/${daemon}-sock': No such file or directory`;
  const [code, domain, present, level] = [38, 7, 1, 2];
  const reply = Buffer.concat([
    call.subarray(0, HEADER.size),
    words(code, domain, present, message.length),
    Buffer.concat([Buffer.from(message)], Math.ceil(message.length / 4) * 4),
    words(level, 0, 0, 0, 0, 0, 0, 0),
  ]);
  reply.writeUInt32BE(reply.length);
  reply.writeUInt32BE(1, HEADER.type);
  reply.writeUInt32BE(1, HEADER.status);
  return reply;
}

function words(...values: number[]): Buffer {
  return Buffer.from(Uint32Array.from(values).buffer).swap32();
}
