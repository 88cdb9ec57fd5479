// The kernel's neighbour table keeps only the quickest answer, which a guest on this host's own bridge always gives.
// Telling that another machine has the address too takes every answer, and so a packet socket.
import { constants, endianness, type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import ipaddr from 'ipaddr.js';
import koffi from 'koffi';
import { Fault } from '../common/fault.ts';

const [AF_PACKET, SOCK_DGRAM, SOCK_NONBLOCK, SOCK_CLOEXEC] = [17, 2, 0o4000, 0o2000000];
const ETH_P_ARP = 0x806;
const [REQUESTS, PAUSE] = [3, 300];
/** Bounds the reading on a network that is flooded with ARP. */
const MAX_PACKETS = 2000;

/** Ethernet, IPv4, the lengths of their addresses, and the operation "request". */
const REQUEST_HEADER = Buffer.from('0001080006040001', 'hex');
const [SENDER_MAC, SENDER_IP, PACKET_LENGTH] = [8, 14, 28];

type Libc = Record<
  'socket' | 'bind' | 'sendto' | 'recv' | 'close' | 'indexOf',
  (...args: unknown[]) => number
>;
let loaded: Libc | undefined;

function loadLibc(): Libc {
  const libc = koffi.load('libc.so.6');
  return {
    socket: libc.func('int socket(int, int, int)'),
    bind: libc.func('int bind(int, void *, uint)'),
    sendto: libc.func('long sendto(int, void *, size_t, int, void *, uint)'),
    recv: libc.func('long recv(int, void *, size_t, int)'),
    close: libc.func('int close(int)'),
    indexOf: libc.func('uint if_nametoindex(str)'),
  };
}

/** Every MAC that answers for an IPv4 address, on each of this machine's networks that it belongs to. */
export async function macsAnswering(address: string): Promise<string[]> {
  const target = ipaddr.IPv4.parse(address);
  const ports = Object.entries(networkInterfaces()).flatMap(([name, addresses = []]) =>
    addresses
      .filter(
        ({ family, internal, cidr }) =>
          family === 'IPv4' && !internal && cidr && target.match(ipaddr.IPv4.parseCIDR(cidr)),
      )
      .map((own) => ({ name, own })),
  );
  if (ports.length === 0)
    throw new Fault(
      'NotOnSubnet',
      `drover's machine has no address in the subnet of ${address}, so it cannot tell whose that is; give it one, or give the network ranges instead of dhcp`,
    );
  // A machine does not answer its own question.
  const self = ports.filter(({ own }) => own.address === address).map(({ own }) => own.mac);
  const answers = await Promise.all(ports.map(({ name, own }) => ask(name, own, address)));
  return [...new Set([...self, ...answers.flat()])];
}

function bytesOf(address: string): Buffer {
  return Buffer.from(ipaddr.parse(address).toByteArray());
}

/** A `sockaddr_ll` for ARP to everybody on that port. */
function broadcastOn(index: number): Buffer {
  const link = Buffer.alloc(20);
  link[`writeUInt16${endianness()}`](AF_PACKET, 0);
  link.writeUInt16BE(ETH_P_ARP, 2);
  link[`writeInt32${endianness()}`](index, 4);
  link.writeUInt8(6, 11);
  return link.fill(0xff, 12, 18);
}

function checked(result: number, port: string): number {
  if (result >= 0) return result;
  const errno = koffi.errno();
  if (errno === constants.errno.EPERM || errno === constants.errno.EAFNOSUPPORT)
    throw new Fault(
      'ArpNotAllowed',
      'this needs CAP_NET_RAW; run `sudo drover install`, which grants it to the service',
    );
  throw new Fault('ArpFailed', `cannot send on ${port} (error ${errno})`);
}

async function ask(port: string, own: NetworkInterfaceInfo, address: string): Promise<string[]> {
  loaded ??= loadLibc();
  const libc = loaded;
  const [link, target] = [broadcastOn(libc.indexOf(port)), bytesOf(address)];
  const ownMac = Buffer.from(own.mac.replaceAll(':', ''), 'hex');
  const request = Buffer.concat([REQUEST_HEADER, ownMac, bytesOf(own.address), Buffer.alloc(6), target]);
  const socket = checked(libc.socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), port);
  const [macs, packet] = [new Set<string>(), Buffer.alloc(PACKET_LENGTH)];
  try {
    checked(libc.bind(socket, link, link.length), port);
    for (let round = 0; round < REQUESTS; round++) {
      checked(libc.sendto(socket, request, request.length, 0, link, link.length), port);
      await sleep(PAUSE);
      for (let read = 0; read < MAX_PACKETS; read++) {
        const length = libc.recv(socket, packet, packet.length, 0);
        if (length < 0) break;
        if (length === PACKET_LENGTH && packet.subarray(SENDER_IP, SENDER_IP + 4).equals(target))
          macs.add(packet.toString('hex', SENDER_MAC, SENDER_IP).replace(/..(?!$)/g, '$&:'));
      }
    }
  } finally {
    libc.close(socket);
  }
  return [...macs];
}
