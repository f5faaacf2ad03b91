import type { Action, Context, Decision, Finding } from '../shared/chores/chore.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { isBeingRecreated, isOurGuard } from '../shared/storage/claim/guard.ts';
import {
  isInRange,
  isScaledAway,
  podNameOf,
  retentionOf,
} from '../shared/storage/claim/membership.ts';
import { isFromSet, isTemporary, ownersOf } from '../shared/storage/claim/owners.ts';
import { holdOf, markOf } from '../shared/storage/claim/records.ts';
import { hasInvalidOptIn } from '../shared/storage/claim/settings.ts';
import {
  describe,
  isTerminating,
  refOf,
  type OwnerReference,
  type Volume,
} from '../shared/kubernetes/objects.ts';
import type { Source } from '../shared/settings/effective.ts';
import { gibOf } from '../shared/storage/cost.ts';
import { revertsAllowed } from '../shared/storage/volume/flaws.ts';
import {
  isPair,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from '../shared/storage/volume/record.ts';
import {
  recordFor,
  settleVolume,
  unprotected,
  type Terms,
} from '../shared/storage/volume/transition.ts';
import { volumeKey } from './locate.ts';

// What the volume of a claim that exists is to be: protected, or left to its own policy.

type Protector = VolumeRecord['protectedBy'];

const protectors: Record<Source['level'], Protector> = {
  object: 'claim',
  set: 'set',
  recorded: 'set',
  namespace: 'namespace',
  defaults: 'defaults',
};

/** Until then a restored claim is the next pruner's prey. */
function isOwnedOrUsed({ claim, membership, users }: ClaimFacts): boolean {
  return (
    (membership !== undefined && isInRange(membership)) ||
    ownersOf(claim).some((owner) => !isOurGuard(claim, owner)) ||
    users?.byClaim.has(claim.metadata.name) === true
  );
}

/**
 * Whether its delete has been set off. The claim shows that only once the pods of its namespace, or
 * the pod or set that owns it, have gone, and until then Delete on its volume would end the undo.
 */
export function isDoomed(facts: ClaimFacts): boolean {
  const { claim, namespace, membership, setsMatchingName, users } = facts;
  if (isTerminating(claim) || (namespace && isTerminating(namespace))) return true;
  if (membership && holdOf(claim) && retentionOf(membership.set).whenDeleted === 'Delete')
    return true;
  // The pod becomes its owner only when a scale-down gets to it, which can be hours away.
  if (membership && isScaledAway(membership) && (users?.pods.has(podNameOf(membership)) ?? true))
    return true;
  const owners = ownersOf(claim);
  const isGoing = (owner: OwnerReference): boolean =>
    isFromSet(claim, owner) &&
    (!membership ||
      isTerminating(membership.set) ||
      (owner.kind === 'Pod' ? !isInRange(membership) : owner.uid !== membership.set.metadata.uid));
  return !setsMatchingName && owners.length > 0 && owners.every(isGoing);
}

/** Whether a default that this caller cannot see may still ask for the protection that it has. */
function mayRestOnDefault(
  { settings, areDefaultsUnknown }: ClaimFacts,
  earlier: Protector,
): boolean {
  if (!areDefaultsUnknown) return false;
  if (earlier === 'defaults' && !settings['protect-claims'].source) return true;
  // `keep` protects only beside one of these two.
  const mayBeOn = !settings['reconcile-claims'].source || !settings['collect-claims'].source;
  return settings.keep.value === 'enabled' && mayBeOn;
}

/** Who wants the claim's volume protected. `earlier` is who did when its record was written. */
export function protectorOf(facts: ClaimFacts, earlier?: Protector): Protector {
  const { claim, membership, mode, settings } = facts;
  const { 'protect-claims': protect, keep } = settings;
  const asking = [protect, ...(mode === 'disabled' ? [] : [keep])].find(
    ({ value }) => value === 'enabled',
  );
  if (asking?.source && !isTemporary(claim)) return protectors[asking.source.level];

  // Only a plain opt-out ends it. A set that is gone can no longer ask, but has not opted out.
  const isAway = !membership && isBeingRecreated(claim);
  const mayBeDefault = mayRestOnDefault(facts, earlier);
  const isUnclear =
    protect.invalid || hasInvalidOptIn(settings) || isAway || mayBeDefault || isDoomed(facts);
  const hasLostItsSet = earlier === 'set' && !membership && !protect.source?.object;
  const awaitsUse = earlier === 'restore' && !isOwnedOrUsed(facts);
  return isUnclear || hasLostItsSet || awaitsUse ? earlier : undefined;
}

/** The terms on which the volume is kept if the claim is deleted now. */
export function termsOf(facts: ClaimFacts, earlier?: Partial<Terms>): Terms {
  const { claim, namespace, membership, origin, settings } = facts;
  const { keep, 'undo-window': window } = settings;
  // A window that cannot be read is for ever.
  const keeper = keep.value === 'enabled' ? keep : window.invalid ? window : undefined;
  const keptBy =
    keeper && (keeper === keep && keep.source?.level === 'namespace' ? namespace : claim);
  // What a set that is gone, or another configuration, has said may stand nowhere but on the volume.
  const isSetGone = !membership && !!earlier?.set;
  const floorIf = (mayBeDefault: boolean): Partial<Terms> | undefined =>
    isSetGone || (facts.areDefaultsUnknown && mayBeDefault) ? earlier : undefined;
  const { undoWindow = 0 } = floorIf(!window.source) ?? {};
  const wasKeptBy = floorIf(!keep.source && earlier?.protectedBy === 'defaults')?.keptBy;
  return {
    set: membership?.set.metadata.name ?? origin?.set.name ?? earlier?.set,
    cause: 'deleted',
    undoWindow: Math.max(window.invalid ? 0 : window.value, undoWindow),
    keptBy: keptBy?.metadata.uid ?? (keep.source?.level === 'object' ? undefined : wasKeptBy),
    protectedBy: protectorOf(facts, earlier?.protectedBy),
    reverts: earlier?.reverts,
  };
}

function fight(volume: Volume): Finding {
  const message = `${describe(volume)} is no longer protected: something keeps setting its reclaim policy back to ${policyOf(volume)}. If it is in Git, make it Retain there.`;
  return { reason: 'WriteReverted', object: refOf(volume), message, severity: 'critical' };
}

export function protectionStep(facts: ClaimFacts, { now }: Context): Partial<Decision> {
  const { claim, volume } = facts;
  if (!volume || !isPair(volume, claim) || volumeRecord.read(volume).state === 'unreadable')
    return {};
  const record = recordOf(volume);
  if (record && (record.claim.uid !== claim.metadata.uid || record.restore)) return {};
  // While the claim has the mark that the record answers, another worker may be about to delete it.
  const isGoing =
    facts.unreadable ?? (isTerminating(claim) || markOf(claim)?.since === record?.markedAt);
  if (record?.markedAt && isGoing) return {};

  const terms = termsOf(facts, record);
  const about = { details: { gib: gibOf(volume) }, workload: refOf(claim) };
  const act = (
    action: Omit<Action, 'write'>,
    write: Action['write'] | undefined,
  ): Partial<Decision> => ({
    actions: write && [{ ...about, ...action, write }],
  });
  if (terms.protectedBy) {
    const isReverted = record !== undefined && policyOf(volume) !== 'Retain';
    if (isReverted && (record.reverts ?? 0) >= revertsAllowed) return { findings: [fight(volume)] };
    if (isReverted) terms.reverts = (record.reverts ?? 0) + 1;
    const message = `${describe(volume)} is protected: it outlives any deletion of ${describe(claim)}.`;
    const write = settleVolume(volume, {
      state: 'protected',
      record: recordFor(volume, claim, terms, now),
    });
    return act(
      { reason: 'VolumeProtected', message, protects: true, quiet: !!record && !isReverted },
      write,
    );
  }
  if (!record || isDoomed(facts)) return {};
  const target = unprotected(volume);
  const [reason, why] = record.markedAt
    ? (['QuarantineCancelled', 'stays'] as const)
    : ([
        'VolumeUnprotected',
        record.protectedBy === 'restore' ? 'is in use' : 'has opted out',
      ] as const);
  const message = `${describe(volume)} is ${target.reclaimPolicy} again: ${describe(claim)} ${why}.`;
  const focus = volumeKey(record.claim.namespace, volume.metadata.name);
  return act({ reason, message, focus }, settleVolume(volume, target));
}
