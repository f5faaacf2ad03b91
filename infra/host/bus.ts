import { eventSource, type BusEvent } from '../../events/bus.ts';
import { namespaceOf } from '../../functions/shared/kubernetes/objects.ts';

export type Envelope = BusEvent & { source: string; time: string };

/** An event as EventBridge hands it to a target. */
export function envelopeOf(event: BusEvent): Envelope {
  return { source: eventSource, time: new Date().toISOString(), ...event };
}

/** The namespace in whose turn an event is handled. A volume goes with its claim, if that is known. */
export function namespaceFor(event: BusEvent): string {
  const { detail } = event;
  const object = 'objects' in detail ? detail.objects[0] : detail.object;
  const claims = 'claims' in detail ? detail.claims : undefined;
  return (
    (object && namespaceOf({ ...object, name: object.name ?? '' })) ||
    (claims?.[0]?.namespace ?? '')
  );
}
