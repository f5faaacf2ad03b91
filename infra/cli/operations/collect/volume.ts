import type { ObjectRef } from '../../../../events/bus.ts';
import {
  actionsFor,
  nothingDue,
  type Context,
  type Decision,
  type Task,
} from '../../../../functions/shared/chores/chore.ts';
import { describe } from '../../../../functions/shared/kubernetes/objects.ts';
import { blockerOf, wordsFor } from '../../../../functions/shared/storage/blockers.ts';
import { gibOf } from '../../../../functions/shared/storage/cost.ts';
import { ownVolumeOf, type VolumeFacts } from '../../../../functions/shared/storage/facts.ts';
import { readDisks, type Disks, type Needs } from '../../../../functions/shared/storage/read.ts';
import { askedBy, strongerOf, termsIn } from '../../../../functions/shared/storage/terms.ts';
import {
  policyWritersOf,
  purgePolicyOf,
  recordOf,
  type VolumeRecord,
} from '../../../../functions/shared/storage/volume/record.ts';
import { transition } from '../../../../functions/shared/storage/volume/transition.ts';

export interface VolumeOrder {
  volume: ObjectRef;
  /** That of its claim. */
  namespace: string;
  purgeRetained?: boolean;
}

function recordToCollect(
  { volume, record, sources, state }: VolumeFacts,
  { purgeRetained }: VolumeOrder,
  now: Date,
): VolumeRecord {
  if (state === 'held' && !recordOf(volume)) return record;
  const isGivenUp = purgeRetained && (purgePolicyOf(record) === 'Retain' || record.wasLeft);
  const collected = recordOf(volume)
    ? record
    : { ...record, cause: 'collected' as const, at: now.toISOString(), unseen: undefined };
  if (!isGivenUp) return collected;
  // The undo window of a volume that was to stay for good starts now, and its record may promise none.
  const terms = strongerOf(termsIn(record), askedBy(sources).terms);
  return {
    ...collected,
    ...terms,
    reclaimPolicy: 'Retain',
    purgeRetained: true,
    overruledWriters: policyWritersOf(volume),
    wasLeft: undefined,
    at: now.toISOString(),
  };
}

function nextStep(view: Disks, order: VolumeOrder, context: Context): Partial<Decision> {
  const { name, uid } = order.volume;
  const facts = view.volumes.get(name);
  const stays = (why: string): Partial<Decision> => {
    const message = `${describe(order.volume)} stays: ${why}.`;
    return { findings: [{ reason: 'QuarantineBlocked', object: order.volume, message }] };
  };
  const user = [...view.claims.values()].find((one) => ownVolumeOf(one)?.metadata.name === name);
  if (user)
    return stays(`it is bound to ${describe(user.claim)} (to let it go, collect that claim)`);
  if (!facts || facts.volume.metadata.uid !== uid) return {};
  const blocker = blockerOf('collect', facts, context);
  if (blocker) return stays(wordsFor(blocker));
  const record = recordToCollect(facts, order, context.now);
  const isGivenUp = record.purgeRetained && !facts.record.purgeRetained;
  return {
    actions: actionsFor(transition(facts.volume, { state: 'quarantined', record }), {
      reason: 'VolumeQuarantined',
      message: `${describe(order.volume)} is quarantined${isGivenUp ? ', to be purged although its own policy is Retain' : ''}.`,
      details: { gib: gibOf(facts.volume) },
    }),
  };
}

/** The quarantine of a volume that has no claim. */
export function collectVolume(order: VolumeOrder): Task<Disks> {
  const scope = { namespace: order.namespace, claims: [], volumes: [order.volume.name] };
  const needs: Needs = {
    hold: true,
    pause: true,
    users: (disk) => !disk.claim,
    neighbours: (volumes) => volumes,
  };
  return {
    name: 'collect-claims',
    read: (_, reader, context) => readDisks(reader, scope, context, needs),
    decide: (view, context) => ({ ...nothingDue, ...nextStep(view, order, context) }),
  };
}
