import type { ControlPlaneResource } from '../../src/model/formats/api-resources.ts';
import type { Tone } from '../logic/phases.ts';
import { Age } from '../ui/age.tsx';
import { Badge } from '../ui/badge.tsx';
import { Facts } from '../ui/facts.tsx';
import { Message } from '../ui/message.tsx';

const PHASES: Record<ControlPlaneResource['phase'], Tone> = {
  Creating: 'busy',
  Ready: 'good',
  Resizing: 'busy',
  Updating: 'busy',
  Upgrading: 'busy',
  Restoring: 'warn',
  Degraded: 'bad',
  Unknown: 'idle',
};

export function PlaneBadge({ plane: { phase } }: { plane: ControlPlaneResource }) {
  return <Badge tone={PHASES[phase]}>{phase}</Badge>;
}

export function Summary({ plane, brief }: { plane: ControlPlaneResource; brief?: boolean }) {
  const { message, version, targetVersion, quorum, lastSnapshot, members } = plane;
  return (
    <Facts
      of={{
        Members: `${plane.ready} of ${plane.replicas} Ready`,
        Quorum: quorum === null ? 'Unknown' : quorum ? 'Yes' : 'No',
        Leader: plane.leader ?? 'None',
        Version: version === targetVersion ? version : `${version ?? 'None yet'}, to be ${targetVersion}`,
        Endpoint: !brief && plane.endpoint,
        'Last snapshot': lastSnapshot ? <Age of={lastSnapshot} suffix=" ago" /> : 'None yet',
        // A member's own message is in its row.
        Now: message && !members.some(({ name }) => message.startsWith(`${name}: `)) && (
          <Message text={message} />
        ),
      }}
    />
  );
}
