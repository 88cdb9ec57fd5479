import type { ActionPreview } from '../../src/model/formats/action-preview.ts';
import { Icon } from './icon.tsx';
import { Message } from './message.tsx';
import { Names } from './names.tsx';

const DISKS_LOST = 'Disks that are not retained are lost for good.';

const FATES = {
  removes: ['Deleted', `drover would drain and delete these. ${DISKS_LOST}`],
  replaces: ['Replaced', `drover would drain these and replace them with new ones. ${DISKS_LOST}`],
  restarts: ['Restarted', 'drover would drain and restart these. They keep their disks.'],
  stops: ['Powered off', 'drover would power these off. They keep their disks.'],
} as const;

/** What the planner says would become of which workers. */
export function Fates({ of }: { of: Partial<ActionPreview> }) {
  const { keeps = [], warnings = [] } = of;
  const groups = Object.entries(FATES).flatMap(([key, [label, text]]) => {
    const names = of[key as keyof typeof FATES] ?? [];
    return names.length > 0 ? { label, text, names } : [];
  });
  const kept = [...new Set(keeps.map(({ why }) => why))].map((why) => ({
    label: `Left as it is, since ${why}`,
    text: `drover would leave each of these as it is, since ${why}.`,
    names: keeps.flatMap((each) => (each.why === why ? each.name : [])),
  }));
  return (
    <div class="fates">
      {groups.length === 0 && <p>No worker would be drained or deleted.</p>}
      {[...groups, ...kept].map(({ label, text, names }) => (
        <div key={label}>
          <p>{text}</p>
          <Names label={label} names={names} />
        </div>
      ))}
      <Cautions texts={warnings} />
    </div>
  );
}

export function Cautions({ texts }: { texts: readonly string[] }) {
  return (
    <>
      {[...new Set(texts)].map((text) => (
        <p key={text} class="caution">
          <Icon name="warn" />
          <span>
            <span class="unseen">Warning: </span>
            <Message text={text} />
          </span>
        </p>
      ))}
    </>
  );
}
