import { eventSource, type BusEvent } from '../../events/bus.ts';

export type Envelope = BusEvent & { source: string; time: string };

/** An event as EventBridge hands it to a target. */
export function envelopeOf(event: BusEvent): Envelope {
  return { source: eventSource, time: new Date().toISOString(), ...event };
}
