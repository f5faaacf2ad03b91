import { second } from '../../../events/duration.ts';
import type { Connection } from './connection.ts';

// Time is the API server's. A machine whose clock is wrong must not end an undo window.

/** Milliseconds that the server's clock is ahead of this machine's. */
const offsets = new WeakMap<Connection, number>();

/**
 * Takes note of an answer's `Date` header. It is cut to the second, and was written at some time
 * since `sentAt`, so the offset moves only as far as the header proves it wrong.
 */
export function noteServerTime(connection: Connection, sentAt: number, header = ''): void {
  const time = Date.parse(header);
  if (Number.isNaN(time)) return;
  const [least, most] = [time - Date.now(), time + second - sentAt];
  offsets.set(connection, Math.min(Math.max(offsets.get(connection) ?? 0, least), most));
}

export function hasServerTime(connection: Connection): boolean {
  return offsets.has(connection);
}

export function serverTime(connection: Connection): Date {
  return new Date(Date.now() + (offsets.get(connection) ?? 0));
}
