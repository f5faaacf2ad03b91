import { second } from '../../events/duration.ts';
import {
  actionsFor,
  combine,
  type Action,
  type Context,
  type Decision,
} from '../shared/chores/chore.ts';
import { ifKnown } from '../shared/kubernetes/known.ts';
import { controllerOf, describe, isTerminating, refOf } from '../shared/kubernetes/objects.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { blockerOf, type Blocker } from '../shared/storage/blockers.ts';
import { isInRange } from '../shared/storage/claim/membership.ts';
import {
  commandTime,
  marking,
  notingLongerTimes,
  notingTimes,
  quarantining,
} from '../shared/storage/claim/quarantine.ts';
import { markOf, type Mark } from '../shared/storage/claim/records.ts';
import { restoredRecord } from '../shared/storage/claim/restored.ts';
import { settleClaim } from '../shared/storage/claim/settle.ts';
import {
  graceEndOf,
  isAskedToGo,
  markFor,
  stateOf,
  type ClaimState,
  type Evidence,
} from '../shared/storage/claim/state.ts';
import { awaitsPod, isLeftToPolicy, type CollectionView } from '../shared/storage/collection.ts';
import { isPausedDisk, type ClaimFacts } from '../shared/storage/facts.ts';
import { recordingLastSettings } from '../shared/storage/last-policy.ts';
import { markKey, originKey, remembering, type Memory } from '../shared/storage/memory.ts';
import type { User } from '../shared/storage/users.ts';
import { findingsAbout } from './findings.ts';

function whileMarked(facts: ClaimFacts, mark: Mark, context: Context): Partial<Decision> {
  const { claim } = facts;
  const end = graceEndOf(facts);
  if (!end || end > context.now) return { actions: notingTimes(facts, mark), againAt: end };
  const blocker = blockerOf('collect', facts, context, ['unprotected']);
  if (!blocker) return { actions: quarantining(facts, context) };
  const message = `${describe(claim)} is due for quarantine but stays: ${blocker.why}.`;
  // The phases of a claim that has just been bound follow without an event.
  const againAt =
    claim.status?.phase === 'Pending' ? new Date(context.now.getTime() + second) : undefined;
  return { findings: [{ reason: 'QuarantineBlocked', object: refOf(claim), message }], againAt };
}

function isCollected(
  state: ClaimState,
): state is ClaimState & { evidence: Evidence; isCollected: true } {
  return 'evidence' in state && state.isCollected;
}

function unmark(facts: ClaimFacts, reason: Blocker | undefined, now: Date): Partial<Decision> {
  const { claim, fate } = facts;
  const why = reason?.why ?? 'its settings keep it';
  const message = `${describe(claim)} is no longer to be collected: ${why}.`;
  // The garbage collector's work on the revisions is no event.
  const isSoon = fate === 'being-deleted' && isAskedToGo(facts);
  return {
    actions:
      markOf(claim) &&
      actionsFor(settleClaim(facts, { mark: null }), {
        reason: 'ClaimUnmarked',
        message,
        workload: 'none',
      }),
    againAt: isSoon ? new Date(now.getTime() + second) : undefined,
  };
}

/** Ends a restored claim's wait for its first use. */
function noteUse(facts: ClaimFacts): Action[] | undefined {
  const { claim, users, membership } = facts;
  const isUsed =
    (!!membership && isInRange(membership)) || ifKnown(users)?.holders.has(claim.metadata.name);
  const restored = valueOf(restoredRecord.read(claim));
  if (!restored?.awaitsUse || !isUsed || facts.mode === 'disabled') return undefined;
  const write = settleClaim(facts, { restored: { ...restored, awaitsUse: undefined } });
  const message = `${describe(claim)} is in use again.`;
  return actionsFor(write, { reason: 'ClaimUnmarked', message, quiet: true });
}

function noteUseBySet(facts: ClaimFacts): Action[] | undefined {
  if (!awaitsPod(facts)) return undefined;
  const { claim, users, origin } = facts;
  const holders = ifKnown(users)?.holders.get(claim.metadata.name) ?? [];
  if (!holders.some((pod) => controllerOf(pod)?.uid === origin.set.uid)) return undefined;
  const write = settleClaim(facts, { origin: { ...origin, inherited: undefined } });
  const message = `${describe(claim)} is in use by StatefulSet ${origin.set.name}.`;
  return actionsFor(write, { reason: 'OriginRecorded', message, quiet: true });
}

/** The pod of a deleted set outlasts it for a moment. A bare one of that name is somebody's own. */
function isPodOfSet({ claim, users }: ClaimFacts, { name }: User): boolean {
  const holders = ifKnown(users)?.holders.get(claim.metadata.name) ?? [];
  return (
    claim.metadata.name.endsWith(name.replace(/^Pod /, '-')) &&
    holders.every((pod) => controllerOf(pod)?.kind === 'StatefulSet')
  );
}

/** A claim that something else wants has begun a new life, on which its set's policy has no say. */
function noteReuse(facts: ClaimFacts): Action[] | undefined {
  const { claim, users } = facts;
  const user = ifKnown(users)?.byClaim.get(claim.metadata.name);
  if (!user || isPodOfSet(facts, user) || isTerminating(claim) || !isLeftToPolicy(facts))
    return undefined;
  const write = settleClaim(facts, { origin: { ...facts.origin, whenDeleted: 'Retain' } });
  const message = `${describe(claim)} no longer goes by its deleted set's policy: ${user.name} refers to it.`;
  return actionsFor(write, { reason: 'OriginRecorded', message, protects: true, quiet: true });
}

function whileKept(facts: ClaimFacts, reason: Blocker | undefined, now: Date): Partial<Decision> {
  const unmarking = unmark(facts, reason, now);
  return { ...unmarking, actions: unmarking.actions ?? noteUse(facts) ?? noteUseBySet(facts) };
}

/** Until when a claim is left to the command that has marked it. */
function commandEndOf({ claim }: ClaimFacts): Date | undefined {
  const mark = markOf(claim);
  const isCommands = mark?.cause === 'replaced' || mark?.cause === 'collected';
  return isCommands ? new Date(Date.parse(mark.since) + commandTime) : undefined;
}

/** What goes on in a pause too, for it can be seen only now. */
function noteWhatKeeps(facts: ClaimFacts): Action[] | undefined {
  if (facts.isOriginFromHistory) return recordingLastSettings(facts);
  return noteReuse(facts) ?? (isPausedDisk(facts) ? notingLongerTimes(facts) : undefined);
}

function stepFor(
  facts: ClaimFacts,
  state: ClaimState,
  isMarkStale: boolean,
  context: Context,
): Partial<Decision> {
  const { now } = context;
  const noting = noteWhatKeeps(facts);
  if (noting) return { actions: noting };
  if (state.state === 'terminating' || facts.unreadable || isPausedDisk(facts)) return {};
  const commandEnd = commandEndOf(facts);
  if (commandEnd && commandEnd > now) return { againAt: commandEnd };
  if (!isCollected(state)) return whileKept(facts, state.reason, now);
  const mark = isMarkStale ? undefined : markFor(facts);
  if (mark) return whileMarked(facts, mark, context);
  return { actions: marking(facts, state.evidence, `as orphaned: ${state.evidence.why}`, now) };
}

/** The part of the memory that is about the claims that this view has seen. */
function memoryAbout({ memory, scope, claims }: CollectionView): Memory {
  const uids = new Set([...claims.values()].map(({ claim }) => claim.metadata.uid));
  const isSeen = (key: string): boolean =>
    scope.claims === 'all' || uids.has(key.split(' ')[0] ?? '');
  return { version: 1, origins: memory.origins.filter(isSeen), marks: memory.marks.filter(isSeen) };
}

export function decide(view: CollectionView, context: Context): Decision {
  const next: Memory = { version: 1, origins: [], marks: [] };
  const staleMarks = new Set(view.memory.marks);
  // Without a UID it is a manifest, whose users may be declared anywhere.
  const claims = [...view.claims.values()].filter(({ claim }) => claim.metadata.uid);
  const decision = combine(
    claims.map((facts) => {
      const state = stateOf(facts, context);
      const cannotBeUnmarked = isPausedDisk(facts) && markOf(facts.claim) !== undefined;
      const isMarkStale =
        staleMarks.has(markKey(facts)) || (cannotBeUnmarked && !isCollected(state));
      if (isMarkStale) next.marks.push(markKey(facts));
      if (facts.isOriginStale) next.origins.push(originKey(facts));
      const step = stepFor(facts, state, isMarkStale, context);
      return {
        ...step,
        findings: [...findingsAbout(facts, state, view.pricing, context), ...(step.findings ?? [])],
      };
    }),
  );
  // The hour's few removals do not wait behind thousands of marks.
  const rank = ({ slot, focus }: Action): number => Number(!!slot) + Number(!!focus);
  return {
    ...decision,
    actions: decision.actions.toSorted((one, other) => rank(other) - rank(one)),
    remembersInPause: true,
    remember: remembering(memoryAbout(view), next, view.scope.namespace),
  };
}
