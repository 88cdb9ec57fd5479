import type { ComponentChildren, ComponentProps } from 'preact';
import type { ActionPreview } from '../../src/model/formats/action-preview.ts';
import { ApiError } from '../data/client.ts';
import { useLive } from '../data/live.ts';
import { useQuery } from '../data/query.ts';
import { Action } from './action.tsx';
import { Fates } from './fates.tsx';

export interface Planned extends Omit<ComponentProps<typeof Action>, 'question' | 'request'> {
  /** Of the POST, with its query. */
  path: string;
  headers?: object;
  /** Without one, the request is sent at once. */
  question?: { title: string; verb: string; text: ComponentChildren };
}

const previewPathOf = (path: string): string => path.replace(/\?|$/, '/preview$&');

/** An action whose question shows what the planner would do with the very request that it sends. */
export function PlannedAction({ path, headers, question, ...rest }: Planned) {
  return (
    <Action<ActionPreview>
      {...rest}
      request={(client) => client.call('POST', path, undefined, headers)}
      question={
        question && {
          ...question,
          choices: path,
          preview: (client) => client.call('GET', previewPathOf(path)),
          body: (previewed) => (
            <>
              {question.text}
              <Fates of={previewed} />
            </>
          ),
        }
      }
    />
  );
}

/** Why the daemon would refuse this request, for a rule that a snapshot cannot show. Without a path it asks nothing. */
export function useRefusalOf(path: string | false): string {
  const asked = !useLive().readOnly && path;
  const refusal = (error: unknown): string => {
    if (error instanceof ApiError && (error.status === 409 || error.status === 422)) return error.message;
    throw error;
  };
  const { value = '' } = useQuery(
    asked || '',
    asked ? (client) => client.call('GET', previewPathOf(asked)).then(() => '', refusal) : undefined,
  );
  return asked ? value : '';
}
