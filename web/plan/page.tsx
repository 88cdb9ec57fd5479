import { useRef, useState } from 'preact/hooks';
import type { PlanResource } from '../../src/model/formats/plan-resource.ts';
import { useLive } from '../data/live.ts';
import { type Reading, useReading } from '../data/reading.ts';
import { counted } from '../logic/format.ts';
import { Action } from '../ui/action.tsx';
import { Card } from '../ui/card.tsx';
import { FullTokenOnly } from '../ui/controls-card.tsx';
import { Cautions, Fates } from '../ui/fates.tsx';
import { Refusal } from '../ui/message.tsx';
import { Names } from '../ui/names.tsx';
import { PageTitle } from '../ui/page-title.tsx';
import { Time } from '../ui/time.tsx';
import { Lines, Settings, Sizes } from './changes.tsx';

type Planned = PlanResource & { readAt: string };

export function PlanPage() {
  const { connected } = useLive();
  const reading = useReading<Planned>(async (client) => ({
    ...(await client.callSlow<PlanResource>('GET', 'v1/plan')),
    readAt: new Date(client.now()).toISOString(),
  }));
  const [applied, setApplied] = useState<PlanResource | null>(null);
  const { value: plan, problem, busy } = reading;
  const isOff = busy || !connected;

  function read(): void {
    if (isOff) return;
    setApplied(null);
    void reading.read();
  }

  const later = applied?.changes.flatMap(({ key, change }) => (change === 'restart' ? key : [])) ?? [];
  return (
    <>
      <PageTitle text="Config changes" />
      <Card title="Config file">
        <div class="buttons control inset">
          <p role="status">
            {busy && 'drover is reading the file and planning…'}
            {!busy && plan && (
              <>
                This is the plan for <code>{plan.configFile ?? 'the config file'}</code> as of{' '}
                <Time of={plan.readAt} />.
              </>
            )}
            {applied && `The config is applied: ${counted(applied.changes.length, 'setting')} changed.`}
            {!busy &&
              !plan &&
              !applied &&
              'Edit the config file, and see here what applying it would do. A plan changes nothing.'}
          </p>
          <button type="button" class={plan ? '' : 'solid'} aria-disabled={isOff} onClick={read}>
            {plan ? 'Plan again' : 'Plan'}
          </button>
          <Refusal text={problem} />
        </div>
        <div class="inset">
          <Cautions
            texts={later.length > 0 ? [`Restart drover for these to take effect: ${later.join(', ')}`] : []}
          />
        </div>
      </Card>
      {plan && (
        <div class="columns">
          <div class="wide">
            <Settings changes={plan.changes} />
            <Sizes sizes={plan.sizes} />
            <Lines title="First steps" lines={plan.steps} />
          </div>
          <div class="narrow">
            <Card title="What it would do">
              <div class="inset">
                <Fates of={plan} />
              </div>
              <FullTokenOnly to="apply the config">
                <Apply plan={plan} reading={reading} onApplied={setApplied} />
              </FullTokenOnly>
            </Card>
          </div>
        </div>
      )}
    </>
  );
}

interface ApplyProps {
  plan: Planned;
  reading: Reading<Planned>;
  onApplied(applied: PlanResource): void;
}

/** The plan on the page may be old, so the question plans once more, and just that file is applied. */
function Apply({ plan, reading, onApplied }: ApplyProps) {
  const { status, workers } = useLive();
  const asked = useRef(Promise.resolve(plan));
  // A reload also ends the warning about an earlier one that was refused.
  const isNeeded =
    plan.changes.length > 0 || status.warnings.some(({ reason }) => reason === 'ReloadRefused');
  return (
    <div class="buttons inset">
      <Action<Planned>
        label="Apply"
        danger
        // The question plans only once, so it must not outlive the workers that it names.
        subject={[...workers, ...(status.controlPlane?.members ?? [])].map(({ id }) => id).join()}
        unavailable={!isNeeded && 'No setting has changed, so there is nothing to apply.'}
        onAsk={() => {
          asked.current = reading.read();
        }}
        question={{
          title: 'Apply the config?',
          verb: 'Apply',
          preview: () => asked.current,
          body: (fresh) => (
            <>
              <p>This changes {counted(fresh.changes.length, 'setting')}.</p>
              <Names label="Settings" names={fresh.changes.map(({ key }) => key)} />
              <Fates of={fresh} />
            </>
          ),
        }}
        request={async (client) => {
          const { digest } = await asked.current;
          onApplied(await client.callSlow('POST', 'v1/reload', { 'if-match': `"${digest}"` }));
          reading.forget();
        }}
      />
    </div>
  );
}
