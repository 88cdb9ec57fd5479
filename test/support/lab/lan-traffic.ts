// Real connections between the lab's neighbours.
import { attempt, run } from '../../../lab/lab.ts';
import { type Neighbour, startNeighbour } from '../../../lab/services/hosts/neighbour.ts';

/** Another computer on the bridge, with the same last number in both families. */
export async function startComputer(name: string, number: number): Promise<Neighbour> {
  const computer = await startNeighbour(name, `192.0.2.${number}`);
  await ip(computer, `address add 2001:db8::${number}/64 dev br0 nodad`);
  return computer;
}

export const ip = (computer: Neighbour, ...commands: string[]) =>
  run('nsenter', computer.there('ip', '-batch', '-').slice(1), { input: `${commands.join('\n')}\n` });

/** `closed` is a refusal, which shows that the packet got through. */
export async function knock(from: Neighbour, address: string, port: number, seconds = 1) {
  const command = from.there(
    'timeout',
    String(seconds),
    'bash',
    '-c',
    ': </dev/tcp/$0/$1',
    address,
    `${port}`,
  );
  const { code, stderr } = await attempt('nsenter', command.slice(1));
  if (code === 0) return 'open';
  if (code === 124) return 'dropped';
  return /refused/.test(stderr) ? 'closed' : stderr;
}
