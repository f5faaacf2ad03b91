import type { Config } from '../../../../events/config/config.ts';
import { isTerminating, type Claim, type OwnerReference } from '../../kubernetes/objects.ts';
import { edit, setOwners, type Write } from '../../kubernetes/writes.ts';
import type { ClaimFacts } from '../facts.ts';
import {
  addGuard,
  guardDefaults,
  isGuarded,
  isHeld,
  removeGuard,
  type GuardHolder,
} from './guard.ts';
import { originFrom, originRecord, type Origin } from './origin.ts';
import { contradictsPolicy, isFromSet, ownersOf } from './owners.ts';
import { holdOf, holdRecord, markRecord, restoredRecord, type Hold, type Mark } from './records.ts';
import { collectsUnused, hasInvalidOptIn } from './settings.ts';

/**
 * What a chore needs of a claim. `null` takes a record off. There is no way to ask for an owner but
 * the guard: making the set one would be a delete without an undo.
 */
export interface ClaimNeeds {
  /** For each holder that is named, whether it needs the guard. */
  guard?: Partial<Record<GuardHolder, boolean>>;
  /** With a guard for reconcile-claims: the defaults that it rests on. */
  guardDefaults?: string[];
  /** References that are to come off. */
  disown?: OwnerReference[];
  /** The set is being deleted, and may take the claim along as it would without the guard. */
  mayGoWithSet?: boolean;
  origin?: Origin | null;
  mark?: Mark | null;
  hold?: Hold | null;
  restoredAt?: string | null;
  /** Labels and annotations that a restored claim lacks. */
  metadata?: Pick<Claim['metadata'], 'labels' | 'annotations'>;
}

/** Whether a reference that the controller wrote can stay on a claim that has no guard. */
function isSound(owner: OwnerReference, { membership }: ClaimFacts, needs: ClaimNeeds): boolean {
  return (
    owner.uid === membership?.set.metadata.uid &&
    !contradictsPolicy(owner, membership) &&
    (needs.mayGoWithSet === true || !isTerminating(membership.set))
  );
}

/** The one write that gives a claim the owners and records that are needed; none if it has them. */
export function settleClaim(facts: ClaimFacts, needs: ClaimNeeds): Write | undefined {
  const { claim, namespace, origin } = facts;
  if (facts.unreadable) return undefined;
  return edit(claim, (draft) => {
    const drop = (isDropped: (owner: OwnerReference) => boolean): void => {
      if (ownersOf(draft).some(isDropped))
        setOwners(
          draft,
          ownersOf(draft).filter((owner) => !isDropped(owner)),
        );
    };
    const isGiven = origin?.ownedAt !== undefined || holdOf(claim)?.given === true;
    if (isGiven && (needs.origin !== undefined || needs.hold !== undefined))
      drop(({ uid }) => uid === (holdOf(claim)?.setUid ?? origin?.set.uid));
    drop(({ uid }) => needs.disown?.some((owner) => owner.uid === uid) ?? false);

    for (const holder of ['reconcile-claims', 'teardown', 'relabel'] as const) {
      if (needs.guard?.[holder] && namespace)
        addGuard(draft, namespace, holder, needs.guardDefaults);
    }
    for (const [holder, isNeeded] of Object.entries(needs.guard ?? {})) {
      if (!isNeeded) removeGuard(draft, holder);
    }
    // Behind the guard a reference may have died, or come to contradict the policy. Alone, it is a delete.
    if (isGuarded(claim) && !isGuarded(draft))
      drop((owner) => isFromSet(claim, owner) && !isSound(owner, facts, needs));

    if (needs.metadata) {
      const { labels, annotations } = draft.metadata;
      draft.metadata.labels = { ...needs.metadata.labels, ...labels };
      draft.metadata.annotations = { ...needs.metadata.annotations, ...annotations };
    }
    if (needs.origin !== undefined) originRecord.write(draft, needs.origin ?? undefined);
    if (needs.mark !== undefined) markRecord.write(draft, needs.mark ?? undefined);
    if (needs.hold !== undefined) holdRecord.write(draft, needs.hold ?? undefined);
    if (needs.restoredAt !== undefined)
      restoredRecord.write(
        draft,
        needs.restoredAt ? { version: 1, at: needs.restoredAt } : undefined,
      );
  });
}

const guardSettings = ['reconcile-claims', 'collect-claims', 'keep'] as const;

/** The defaults that its guard rests on and that this caller cannot see. */
function unseenDefaults({ claim, settings, areDefaultsUnknown }: ClaimFacts): string[] {
  const recorded = areDefaultsUnknown ? guardDefaults(claim) : [];
  return guardSettings.filter((key) => recorded.includes(key) && !settings[key].source);
}

function defaultsBehindGuard(facts: ClaimFacts): string[] {
  const { mode, settings } = facts;
  const keys = mode === 'guarded' ? (['reconcile-claims'] as const) : guardSettings;
  const unseen = unseenDefaults(facts);
  return keys.filter((key) => settings[key].source?.level === 'defaults' || unseen.includes(key));
}

/** Whether the claim may have opted in, whatever its settings seem to say. */
function isOptInUnclear(facts: ClaimFacts): boolean {
  return hasInvalidOptIn(facts.settings) || unseenDefaults(facts).length > 0;
}

/** Whether a claim is to carry an origin while its set exists. */
export function isRecorded(facts: ClaimFacts, config: Config): boolean {
  const { mode, origin, namespace, membership } = facts;
  if (!membership) return false;
  return (
    mode !== 'disabled' ||
    (origin !== undefined && isOptInUnclear(facts)) ||
    (origin?.leftover === 'teardown' && origin.set.uid === membership.set.metadata.uid) ||
    // A set's opt-out must be on record where the namespace would collect what the set leaves.
    collectsUnused(namespace, config)
  );
}

/** What its settings ask for a claim whose set exists. A teardown cannot wait for that, and asks too. */
export function needsOfMember(facts: ClaimFacts, config: Config): ClaimNeeds {
  const { claim, membership, mode, settings, origin, revisions } = facts;
  if (!membership) return {};
  const isOn = mode !== 'disabled';
  const needsGuard = mode === 'guarded' || (isOn && settings.keep.value === 'enabled');
  const isLeftAsItIs = !needsGuard && isOptInUnclear(facts);
  return {
    guard: isLeftAsItIs ? {} : { 'reconcile-claims': needsGuard },
    guardDefaults: needsGuard ? defaultsBehindGuard(facts) : undefined,
    disown:
      isOn && !isHeld(claim)
        ? ownersOf(claim).filter((one) => contradictsPolicy(one, membership))
        : [],
    // After an opt-out the record goes, or the settings in it would return once the set is deleted.
    origin: isRecorded(facts, config) ? originFrom(claim, membership, revisions) : origin && null,
  };
}
