import { second } from '../../../events/duration.ts';

/** How many milliseconds a `Retry-After` header asks for. It holds seconds, or a date. */
export function waitAskedBy(header: string | null | undefined): number {
  const value = header ?? '';
  const wait = /^\d+$/.test(value) ? Number(value) * second : Date.parse(value) - Date.now();
  return wait > 0 ? wait : 0;
}
