import { formatSize } from '../../src/common/units.ts';
import type { HostResource } from '../../src/model/formats/api-resources.ts';
import { useLive } from '../data/live.ts';
import { linkTo } from '../data/route.ts';
import { counted } from '../logic/format.ts';
import { Badge } from '../ui/badge.tsx';
import { Card } from '../ui/card.tsx';
import { useShowMore } from '../ui/show-more.tsx';

const SHARES = [
  ['workers', 'Workers'],
  ['foreign', 'Foreign VMs'],
  ['reserved', 'Reserved'],
  ['free', 'Free'],
] as const;

const STATES = { stopped: 'Stopped', evacuated: 'Evacuated', forgotten: 'Forgotten' };

function factsOf({ kind, poweredOn, workers, cpus, memory, accelerator }: HostResource): string {
  const power = poweredOn !== undefined && (poweredOn ? 'on' : 'off');
  const size = [
    cpus && counted(cpus, 'CPU'),
    memory && formatSize(memory.total),
    accelerator === 'tcg' && 'emulated',
  ];
  return [counted(workers, 'worker'), ...(kind === 'machine' ? ['physical', power] : size)]
    .filter(Boolean)
    .join(' · ');
}

export function Hosts() {
  const [shown, more] = useShowMore(
    useLive().hosts.toSorted((a, b) => Number(a.reachable) - Number(b.reachable)),
    6,
  );
  return (
    <Card title="Hosts">
      {shown.length === 0 && <p class="empty">There are no hosts.</p>}
      <ul class="rows hosts">
        {shown.map((host) => (
          <li key={host.name}>
            <div class="line">
              <a href={linkTo(['hosts', host.name])}>{host.name}</a>
              <HostBadge host={host} />
              <span class="muted end">{factsOf(host)}</span>
            </div>
            {host.message && <p class="muted">{host.message}</p>}
            {host.memory && <Memory memory={host.memory} />}
          </li>
        ))}
      </ul>
      {more}
    </Card>
  );
}

/** Nothing for a host that is in service and can be reached. */
export function HostBadge({ host }: { host: HostResource }) {
  const isConnecting = useLive().status.services.some(
    ({ name, connecting }) => connecting && name === host.name,
  );
  if (host.state !== 'active') return <Badge tone="idle">{STATES[host.state]}</Badge>;
  return host.reachable || isConnecting ? null : <Badge tone="bad">Unreachable</Badge>;
}

export function Memory({ memory }: { memory: NonNullable<HostResource['memory']> }) {
  return (
    <>
      {/* The shares of an overcommitted host add up to more than its total, so they are drawn against each other. */}
      <div class="meter" aria-hidden="true">
        {SHARES.map(
          ([key]) =>
            memory[key] > 0 && (
              <span key={key} class={`share-${key}`} style={{ flexGrow: `${memory[key] / 2 ** 20}` }} />
            ),
        )}
      </div>
      <ul class="legend" aria-label="Memory">
        {SHARES.map(([key, label]) => (
          <li key={key}>
            <span class={`swatch share-${key}`} />
            {label} <b class="end">{formatSize(memory[key])}</b>
          </li>
        ))}
      </ul>
    </>
  );
}
