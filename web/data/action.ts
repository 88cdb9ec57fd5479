import { useRef, useState } from 'preact/hooks';
import { type Client, explain, Refused } from './client.ts';
import { useLive } from './live.ts';

export interface Action {
  /** Why the last request failed, or empty. */
  refusal: string;
  /** Gives whether it was accepted. One that comes while another is on its way is dropped. */
  send(request: (client: Client) => Promise<unknown>): Promise<boolean>;
}

export function useAction(): Action {
  const { client, refresh } = useLive();
  const [refusal, setRefusal] = useState('');
  const busy = useRef(false);

  async function send(request: (client: Client) => Promise<unknown>): Promise<boolean> {
    if (busy.current) return false;
    busy.current = true;
    setRefusal('');
    try {
      await request(client);
      return true;
    } catch (error) {
      const doubt = error instanceof Refused ? '' : ', so this may or may not have been done';
      setRefusal(explain(error) + doubt);
      return false;
    } finally {
      busy.current = false;
      refresh();
    }
  }
  return { refusal, send };
}
