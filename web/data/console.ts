import { useEffect, useState } from 'preact/hooks';
import { SECOND } from '../../src/common/units.ts';
import { ConsoleTail } from '../logic/console-tail.ts';
import { errorMessageOf, pathOf } from './client.ts';
import { useLive } from './live.ts';
import { sleep } from './sleep.ts';

const DRAW_EVERY = SECOND / 10;
const RETRY = 2 * SECOND;

type Log = ReturnType<ConsoleTail['read']>;

/** Follows a worker's serial log, which is undefined until it has been read. Each connection sends it from its start. */
export function useConsole(name: string): { log: Log | undefined; problem: string } {
  const { client, connected } = useLive();
  const [log, setLog] = useState<Log>();
  const [problem, setProblem] = useState('');

  async function follow(signal: AbortSignal): Promise<void> {
    const tail = new ConsoleTail();
    let [opened, due] = [false, false];
    const receive = (piece: string): void => {
      opened = true;
      setProblem('');
      tail.add(piece);
      if (due) return;
      due = true;
      setTimeout(() => {
        due = false;
        const next = tail.read();
        // A new connection has nothing at first, and the text on the page is still true.
        setLog((last) => (next.text || !last ? next : last));
      }, DRAW_EVERY);
    };
    const path = `${pathOf('workers', name)}/console`;
    // Firefox shows nothing of an answer before its first byte, so only one that ends can tell that the log is empty.
    const probe = setTimeout(async () => {
      if (opened) return;
      let whole = '';
      try {
        await client.stream(path, 'text/plain', signal, (piece) => (whole += piece));
        if (whole === '') receive('');
      } catch {
        // The stream fails too, and reports it.
      }
    }, SECOND);
    try {
      await client.stream(`${path}?follow=true`, 'text/plain', signal, receive);
    } catch (error) {
      // A stream that breaks off cannot say why. The answer to the next request does.
      if (!signal.aborted) setProblem(opened ? 'the stream from drover broke off' : errorMessageOf(error));
    } finally {
      clearTimeout(probe);
    }
  }

  async function keepFollowing(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await follow(signal);
      await sleep(RETRY, signal);
    }
  }

  useEffect(() => {
    if (!connected) return;
    const stop = new AbortController();
    void keepFollowing(stop.signal);
    return () => stop.abort();
  }, [name, connected]);
  return { log, problem: connected || document.hidden ? problem : 'the connection to drover is lost' };
}
