import { EventEmitter, once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';

/** The daemon's event stream. Each event is emitted under its reason, with the time that it arrived. */
export async function eventsOf(socketPath: string) {
  const [response] = await once(
    get({ socketPath, path: '/v1/events', headers: { accept: 'text/event-stream' } }),
    'response',
  );
  const events = new EventEmitter();
  response.on('error', () => {}).socket.unref();
  createInterface({ input: response })
    .on('error', () => {})
    .on('line', (line) => {
      if (!line.startsWith('data: ')) return;
      const event = { ...JSON.parse(line.slice(6)), at: performance.now() };
      events.emit(event.reason, event);
    });
  /** The last of the next `count` events with this reason. Ask before doing what causes them. */
  const next = (reason: string, count = 1) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`No ${reason} event came.`)), 120_000);
      let seen = 0;
      events.on(reason, function listener(event) {
        if (++seen < count) return;
        events.off(reason, listener);
        clearTimeout(timer);
        resolve(event);
      });
    });
  return Object.assign(events, { next });
}
