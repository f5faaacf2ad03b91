import type { ObjectRef } from '../../../events/bus.ts';
import { actionsFor, type Chore, type Context, type Decision } from '../../shared/chores/chore.ts';
import { factsOf } from '../../shared/storage/facts.ts';
import { claimKey } from '../../shared/storage/locate.ts';
import { readUsersOf } from '../../shared/storage/read.ts';
import { reasonToKeep, wordsFor } from '../../shared/storage/blockers.ts';
import {
  describe,
  isTerminating,
  refOf,
  type Claim,
  type Volume,
} from '../../shared/kubernetes/objects.ts';
import { effective, isPaused, sourcesOf } from '../../shared/settings/effective.ts';
import { gibOf } from '../../shared/storage/cost.ts';
import { whyRetainWouldNotLast } from '../../shared/storage/volume/flaws.ts';
import {
  heedingRetain,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from '../../shared/storage/volume/record.ts';
import { settleVolume } from '../../shared/storage/volume/transition.ts';
import { collectClaims } from '../chore.ts';
import type { View } from '../read.ts';
import { readVolumesOnSameDisk } from '../elsewhere.ts';
import { volumeStateOf } from '../volume-state.ts';

/** The claim that a volume is restored as. One that never had a claim gets its own name, in `namespace`. */
export function claimFor({ metadata, spec }: Volume, namespace: string): Required<ObjectRef> {
  return {
    kind: 'PersistentVolumeClaim',
    namespace: spec?.claimRef?.namespace ?? namespace,
    name: spec?.claimRef?.name ?? metadata.name,
    uid: spec?.claimRef?.uid ?? metadata.uid,
  };
}

function recordToCollect(volume: Volume, view: View, { config, now }: Context): VolumeRecord {
  const { namespace, name, uid } = claimFor(volume, view.namespace);
  const { accessModes, capacity } = volume.spec ?? {};
  const spec = { accessModes, resources: { requests: capacity } };
  const undoWindow = effective('undo-window', sourcesOf(volume, view.home, config)).value;
  const record = recordOf(volume);
  // The record of a volume that was to stay for good may promise no window at all.
  if (record)
    return {
      ...heedingRetain(volume, record),
      undoWindow: Math.max(record.undoWindow, undoWindow),
    };
  return {
    version: 1,
    uid: volume.metadata.uid,
    claim: { namespace, name, uid, labels: {}, annotations: {}, spec },
    reclaimPolicy: policyOf(volume),
    cause: 'collected',
    at: now.toISOString(),
    undoWindow,
  };
}

/** What makes a claim stay makes a volume stay too, where the volume itself carries it. */
function ownReasonToKeep(volume: Volume, view: View, context: Context): string | undefined {
  const metadata = { ...volume.metadata, finalizers: undefined };
  const claim: Claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata };
  const [facts] = factsOf([claim], [], view.home, context.config);
  const reason = facts && reasonToKeep(facts, context);
  return reason && reason.kind !== 'unproven' ? wordsFor(reason) : undefined;
}

/** Why a volume may not be quarantined now, or, if it is already, be given up. */
export function whyVolumeStays(volume: Volume, view: View, context: Context): string | undefined {
  const { config } = context;
  const record = recordToCollect(volume, view, context);
  const claim = claimFor(volume, view.namespace);
  const isNew = volumeRecord.read(volume).state === 'absent';
  const claimRef = volume.spec?.claimRef;
  if (isTerminating(volume)) return 'it is being deleted';
  if (!isNew && !recordOf(volume)) return "its record cannot be read, or is another volume's";
  if (claimRef && !claimRef.uid) return `it is reserved for ${describe(claim)}`;

  const asIfReleased = { ...volume, spec: { ...volume.spec, claimRef: claim } };
  const state = volumeStateOf(asIfReleased, record, view, config);
  if (state.state === 'protected')
    return `it is bound to ${describe(claim)} (to let it go, collect that claim)`;
  if (claimRef && policyOf(volume) !== 'Retain')
    return `its reclaim policy is ${policyOf(volume)}, so its provisioner is removing it`;
  if (state.state !== 'quarantined' && state.state !== 'releasing')
    return 'it is being restored, or bound by hand';
  if (isPaused(sourcesOf(volume, view.home, config)))
    return 'it is paused (to let it go, remove kubetender.io/paused)';
  const flaw = isNew && whyRetainWouldNotLast(volume);
  if (flaw) return `it ${flaw}`;
  const own = ownReasonToKeep(volume, view, context);
  if (own || state.state === 'releasing') return own;
  if (state.demand)
    return `${state.demand}, so its data may be missed (to let it go with no undo, set its reclaim policy to Delete)`;
  return state.purgeAt
    ? undefined
    : 'its claim was marked keep, or its undo-window cannot be read (to let it go, annotate it with kubetender.io/keep=disabled, or correct that)';
}

export interface VolumeOrder {
  volume: ObjectRef;
  /** That of its claim. */
  namespace: string;
  purgeRetained?: boolean;
}

interface Seen {
  volume: Volume;
  view: View;
  onSameDisk?: Volume;
}

function nextStep(seen: Seen, order: VolumeOrder, context: Context): Partial<Decision> {
  const { volume, view, onSameDisk } = seen;
  const why =
    whyVolumeStays(volume, view, context) ??
    (onSameDisk && `${describe(onSameDisk)} is on the same disk`);
  if (why) {
    const message = `${describe(volume)} stays: ${why}.`;
    return { findings: [{ reason: 'QuarantineBlocked', object: refOf(volume), message }] };
  }
  if (volume.status?.phase === 'Bound')
    return { againAt: context.now, waitsFor: `${describe(volume)} to be released` };

  const kept = recordToCollect(volume, view, context);
  const isGivenUp = order.purgeRetained && kept.reclaimPolicy === 'Retain' && !kept.purgeRetained;
  const earlier = recordOf(volume);
  if (!isGivenUp && earlier && !earlier.purgedAt) return {};
  // The undo window of a volume that was to stay for good starts now.
  const record: VolumeRecord = isGivenUp
    ? { ...kept, purgeRetained: true, at: context.now.toISOString() }
    : kept;
  return {
    actions: actionsFor(settleVolume(volume, { state: 'quarantined', record }), {
      reason: 'VolumeQuarantined',
      message: `${describe(volume)} is quarantined${isGivenUp ? ', to be purged although its own policy is Retain' : ''}.`,
      details: { gib: gibOf(volume) },
    }),
  };
}

/** The quarantine of a volume that has no claim, as a chore on its key. */
export function collectVolume(order: VolumeOrder): Chore<Seen | undefined> {
  return {
    ...collectClaims,
    isAttended: true,
    resolve: undefined,
    // The volume is read before its claim, as in the chore.
    async read(_, reader, context) {
      const volume = await reader.get('PersistentVolume', '', order.volume.name);
      if (!volume || volume.metadata.uid !== order.volume.uid) return undefined;
      const { namespace, name } = claimFor(volume, order.namespace);
      const view = await collectClaims.read(claimKey(namespace, name), reader, context);
      view.users = await readUsersOf(reader, view, [name], context);
      const [onSameDisk] = (await readVolumesOnSameDisk(reader, [volume])).values();
      return { volume, view, onSameDisk };
    },
    decide: (seen, context) => ({
      actions: [],
      findings: [],
      ...(seen && nextStep(seen, order, context)),
    }),
  };
}
