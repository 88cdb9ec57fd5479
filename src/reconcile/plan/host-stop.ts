import type { Admitted } from '../../model/worker.ts';
import type { Pass } from '../pass.ts';
import { drainNode } from './drain.ts';
import { keepDns, keepDomain } from './machine.ts';
import { isActive, type Member } from './member.ts';
import { planNode } from './node.ts';
import { hasBegunToStop, stopMachine } from './stop.ts';

/** A worker on a stopped host is drained and kept off, with its disks and its cordoned Node. */
export function planStopped(pass: Pass, member: Member, worker: Admitted): void {
  const { subject, domain } = member;
  const { host } = worker.slot;
  const at = pass.world.records.hosts.get(host)?.since ?? pass.now;
  const occasion = `stop/${at}`;
  if (isActive(domain)) {
    if (hasBegunToStop(pass, member, occasion) || drainNode(pass, member, at))
      stopMachine(pass, member, occasion);
    return;
  }
  // Or it would start with its host.
  if (domain?.autostart) pass.act(subject, { kind: 'powerOff', host, id: worker.id }, { variant: occasion });
  keepDomain(pass, member, worker);
  keepDns(pass, member);
  planNode(pass, member, true);
  pass.say(subject, 'HostStopped', `it is off until \`drover host start ${host}\``);
}
