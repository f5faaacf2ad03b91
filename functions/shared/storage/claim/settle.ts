import type { Config } from '../../../../events/config/config.ts';
import { isSettingKey } from '../../../../events/settings.ts';
import type { Context } from '../../chores/chore.ts';
import { isTerminating, type Claim, type OwnerReference } from '../../kubernetes/objects.ts';
import { edit, setOwners, type Write } from '../../kubernetes/writes.ts';
import { ownerFromFirstRelease } from '../earlier-releases.ts';
import type { ClaimFacts } from '../facts.ts';
import { shortestNotice } from '../loosening.ts';
import { askedBy, saysKeep } from '../terms.ts';
import {
  addGuard,
  everyHolder,
  guardBasisOf,
  isInHand,
  removeGuard,
  type GuardBasis,
  type GuardHolder,
} from './guard.ts';
import { originFrom, originRecord, restsOn, type Origin } from './origin.ts';
import { contradictsPolicy, hasNamespaceOwner, isFromSet, ownersOf } from './owners.ts';
import { markRecord, teardownHoldRecord, type Mark, type TeardownHold } from './records.ts';
import { restoredRecord, type Restored } from './restored.ts';
import { collectsUnused, hasInvalidOptIn } from './settings.ts';

/**
 * What a chore needs of a claim. `null` takes a record off. There is no way to ask for a new owner
 * but the guard: making the set one would be a delete.
 */
export interface ClaimNeeds {
  /** For each holder that is named, whether it needs the guard. */
  guard?: Partial<Record<GuardHolder, boolean>>;
  /** With a guard for reconcile-claims. */
  guardBasis?: GuardBasis;
  /** References that are to come off. */
  disown?: OwnerReference[];
  /** The set is being deleted, and may take the claim along as it would without the guard. */
  mayGoWithSet?: boolean;
  /** With that: the set's reference, which a teardown's scale-down under `whenScaled: Delete` took off. */
  formerOwner?: OwnerReference;
  origin?: Origin | null;
  mark?: Mark | null;
  hold?: TeardownHold | null;
  restored?: Restored | null;
  /** Labels and annotations that it gets. */
  metadata?: Pick<Claim['metadata'], 'labels' | 'annotations'>;
}

/** Whether a reference that the controller wrote can stay on a claim that has no guard. */
function isSound(
  owner: OwnerReference,
  { claim, membership }: ClaimFacts,
  needs: ClaimNeeds,
): boolean {
  return (
    owner.uid === membership?.set.metadata.uid &&
    !contradictsPolicy(claim, owner, membership) &&
    (needs.mayGoWithSet === true || !isTerminating(membership.set))
  );
}

function dropOwners(draft: Claim, isDropped: (owner: OwnerReference) => boolean): void {
  if (ownersOf(draft).some(isDropped))
    setOwners(
      draft,
      ownersOf(draft).filter((owner) => !isDropped(owner)),
    );
}

function settleGuard(draft: Claim, { namespace }: ClaimFacts, needs: ClaimNeeds): void {
  const { guard = {}, guardBasis } = needs;
  for (const holder of everyHolder) {
    if (guard[holder] && namespace) addGuard(draft, namespace, holder, guardBasis);
  }
  for (const [holder, isNeeded] of Object.entries(guard)) {
    if (!isNeeded) removeGuard(draft, holder);
  }
}

function settleOwners(draft: Claim, facts: ClaimFacts, needs: ClaimNeeds): void {
  const { claim } = facts;
  const stale =
    needs.origin === undefined && needs.hold === undefined
      ? undefined
      : ownerFromFirstRelease(facts);
  dropOwners(
    draft,
    ({ uid }) => uid === stale || (needs.disown ?? []).some((owner) => owner.uid === uid),
  );
  if (needs.formerOwner) setOwners(draft, [...ownersOf(draft), needs.formerOwner]);
  settleGuard(draft, facts, needs);
  // Behind the guard a reference may have died, or come to contradict the policy. Alone, it is a delete.
  if (hasNamespaceOwner(claim) && !hasNamespaceOwner(draft))
    dropOwners(draft, (owner) => isFromSet(claim, owner) && !isSound(owner, facts, needs));
}

function settleRecords(draft: Claim, { metadata, origin, mark, hold, restored }: ClaimNeeds): void {
  if (metadata) {
    draft.metadata.labels = { ...draft.metadata.labels, ...metadata.labels };
    draft.metadata.annotations = { ...draft.metadata.annotations, ...metadata.annotations };
  }
  if (origin !== undefined) originRecord.write(draft, origin ?? undefined);
  if (mark !== undefined) markRecord.write(draft, mark ?? undefined);
  if (hold !== undefined) teardownHoldRecord.write(draft, hold ?? undefined);
  if (restored !== undefined) restoredRecord.write(draft, restored ?? undefined);
}

/** The one write that gives a claim the owners and records that are needed; none if it has them. */
export function settleClaim(facts: ClaimFacts, needs: ClaimNeeds): Write | undefined {
  if (facts.unreadable) return undefined;
  return edit(facts.claim, (draft) => {
    settleOwners(draft, facts, needs);
    settleRecords(draft, needs);
  });
}

/** What the guard of reconcile-claims rests on, if the settings ask for one. */
function basisOfGuard({ mode, settings }: ClaimFacts): GuardBasis | undefined {
  const { terms } = askedBy(settings.sources);
  if (mode === 'disabled' || (mode !== 'guarded' && !saysKeep(terms))) return undefined;
  const optIns =
    mode === 'guarded'
      ? (['reconcile-claims'] as const)
      : (['reconcile-claims', 'collect-claims'] as const);
  const defaults = [
    ...optIns.filter((key) => settings[key].source?.level === 'defaults'),
    ...(mode !== 'guarded' && terms.keptBy === 'defaults' ? ['keep'] : []),
  ];
  return { defaults: defaults.length > 0 ? defaults : undefined };
}

/** A guard whose default has vanished lasts through a notice, as protection does: the configuration may be the wrong one. */
function noticeOfGuard({ claim, settings }: ClaimFacts, now: Date): GuardBasis | undefined {
  const { defaults = [], endsAt = new Date(now.getTime() + shortestNotice).toISOString() } =
    guardBasisOf(claim);
  const isAnnotated = (key: string): boolean =>
    settings.sources.some(
      (source) => source.object && isSettingKey(key) && source.textOf(key) !== undefined,
    );
  return defaults.some((key) => !isAnnotated(key)) && new Date(endsAt) > now
    ? { defaults, endsAt }
    : undefined;
}

/** Whether a claim is to carry an origin while its set exists. */
export function isRecorded(facts: ClaimFacts, config: Config): boolean {
  const { mode, origin, namespace, membership } = facts;
  if (!membership) return false;
  return (
    mode !== 'disabled' ||
    (origin !== undefined &&
      (hasInvalidOptIn(facts.settings) ||
        !!guardBasisOf(facts.claim).defaults ||
        restsOn([originRecord], facts.claim, membership))) ||
    (origin?.leftover === 'teardown' && origin.set.uid === membership.set.metadata.uid) ||
    // A set's opt-out must be on record where the namespace would collect what the set leaves.
    collectsUnused(namespace, config)
  );
}

/** What its settings ask for a claim whose set exists. A teardown cannot wait for that, and asks too. */
export function needsOfMember(facts: ClaimFacts, { config, now }: Context): ClaimNeeds {
  const { claim, membership, mode, settings, origin, revisions } = facts;
  if (!membership) return {};
  const isOn = mode !== 'disabled';
  const guardBasis = basisOfGuard(facts) ?? noticeOfGuard(facts, now);
  const isLeftAsItIs = !guardBasis && hasInvalidOptIn(settings);
  return {
    guard: isLeftAsItIs ? {} : { 'reconcile-claims': guardBasis !== undefined },
    guardBasis,
    disown:
      isOn && !isInHand(claim)
        ? ownersOf(claim).filter((one) => contradictsPolicy(claim, one, membership))
        : [],
    // After an opt-out the record goes, or the settings in it would return once the set is deleted.
    origin: isRecorded(facts, config) ? originFrom(claim, membership, revisions) : origin && null,
  };
}
