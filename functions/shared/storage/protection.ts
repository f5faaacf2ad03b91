import { quarantineLabel } from '../../../events/names.ts';
import {
  combine,
  type Action,
  type Context,
  type Decision,
  type Key,
  type Task,
} from '../chores/chore.ts';
import { distinct, invalidSettings } from '../chores/findings.ts';
import { ifKnown, unlessForbidden } from '../kubernetes/known.ts';
import { isTerminating, namespaceOf, namespaceRef, refOf } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { annotationsOf } from '../settings/effective.ts';
import { slotToPurge } from './cap.ts';
import { protectionFindings } from './claim/findings.ts';
import { isScaledAway } from './claim/membership.ts';
import { markOf } from './claim/records.ts';
import { termsOf } from './claim/terms.ts';
import { hasOldRelease } from './earlier-releases.ts';
import { type Disk, ownVolumeOf, type VolumeFacts } from './facts.ts';
import { termsOfNamespace, withExemptClasses, withNamespaces } from './hold/plan.ts';
import { listOf } from './hold/read.ts';
import { holdStep, type Need, protectionEnding } from './hold/steps.ts';
import { type Memory, parseMemory } from './memory.ts';
import { type Disks, type Needs, readDisks } from './read.ts';
import { type Scope, scopeOf } from './scope.ts';
import { askedBy, hasTermSettings, type Terms } from './terms.ts';
import { protectionStep } from './volume/protect.ts';
import { isPurgeDue, quarantineStep } from './volume/quarantine.ts';
import { hasLabel, isRetainBorrowed, recordOf } from './volume/record.ts';
import { demandFor } from './volume/state.ts';

// Protection, from a claim's birth to the purge of its disk, for one namespace or some of its disks.
// The chore `protect-claims` is this, and commands run it without the purge.

export interface ProtectionView extends Disks {
  memory: Memory;
  /** It has all the namespace's volumes, so that none can be held unseen. */
  isWhole: boolean;
}

/** The ledger leads to the volumes that no claim does any more. */
function withRemembered(scope: Scope, { volumes: watched = {} }: Memory): Scope {
  const { claims, volumes = [] } = scope;
  if (volumes === 'all') return scope;
  const names = new Set(claims === 'all' ? [] : claims);
  const more = Object.entries(watched).flatMap(([name, { claim }]) =>
    claims === 'all' || names.has(claim) ? name : [],
  );
  return { ...scope, volumes: [...volumes, ...more] };
}

/** An edit of a Namespace loses no claim. Only its terms must reach the volumes whose claims went unseen. */
async function scopeFor(key: Key, reader: Reader, { isNamespaceEdit }: Context): Promise<Scope> {
  const scope = scopeOf(key);
  const namespace = isNamespaceEdit
    ? await reader.get('Namespace', '', scope.namespace)
    : undefined;
  return namespace && !hasTermSettings(namespace) ? { ...scope, volumes: [] } : scope;
}

function needsUsers(disk: Disk, isWhole: boolean, context: Context): boolean {
  if (!disk.claim)
    return (
      disk.state === 'quarantined' &&
      (isWhole || !!disk.record.suspended || isPurgeDue(disk, context))
    );
  const volume = ownVolumeOf(disk);
  const record = volume && recordOf(volume);
  return (
    isTerminating(disk.claim) ||
    record?.protectedBy === 'restore' ||
    (!!record && isScaledAway(disk.membership))
  );
}

/** Those that are about to be purged, or to start their window afresh. What the cap holds back costs no list. */
async function needingNeighbours(
  volumes: VolumeFacts[],
  isWhole: boolean,
  context: Context,
): Promise<VolumeFacts[]> {
  // The gate reads them itself.
  if (context.confirming) return [];
  // A sweep of the cluster looks for second volumes once for all. That of one namespace has to do it here.
  if (isWhole && !context.overview && !context.deletes)
    return volumes.filter(({ state }) => state === 'quarantined');
  const due = volumes.filter((facts) => isPurgeDue(facts, context));
  const slots = due.map(({ volume, record }) => slotToPurge(volume, record, context.config));
  const capped = slots.filter((slot) => slot !== undefined);
  const mayGo =
    capped.length < due.length ||
    (due.length > 0 && ((await context.hasRoomFor?.(capped)) ?? true));
  const resuming = volumes.filter(
    (facts) =>
      facts.state === 'quarantined' && facts.record.suspended && !demandFor(facts, context.now),
  );
  return [...(mayGo ? due : []), ...resuming];
}

export async function readProtection(
  key: Key,
  reader: Reader,
  context: Context,
  more: Needs = {},
): Promise<ProtectionView> {
  const memory = parseMemory(context.memory, namespaceOf(key));
  const scope = withRemembered(await scopeFor(key, reader, context), memory);
  const view = await readDisks(reader, scope, context, {
    hold: true,
    pause: true,
    volume: () => true,
    users: (disk) => needsUsers(disk, scope.claims === 'all', context),
    neighbours: (volumes) => needingNeighbours(volumes, scope.claims === 'all', context),
    ...more,
  });
  const borrows = [...view.claims.values()].some((facts) => {
    const volume = ownVolumeOf(facts);
    return volume && isRetainBorrowed(volume);
  });
  if (borrows) view.cluster.hasOldRelease = await unlessForbidden(hasOldRelease(reader));
  return { ...view, memory, isWhole: scope.claims === 'all' };
}

function needOfHold({ claims, volumes }: Disks, listed: Terms | undefined, context: Context): Need {
  const all = [...claims.values()];
  if (listed ?? all.some((facts) => termsOf(facts, context).protectedBy)) return 'required';
  const known = [...all, ...volumes.values()].flatMap(({ volume }) => ifKnown(volume) ?? []);
  // A marked claim is about to be quarantined, and its Retain must be guarded from the first moment.
  const isWanted =
    known.some((volume) => hasLabel(volume, quarantineLabel)) ||
    all.some(({ claim }) => markOf(claim));
  return isWanted ? 'wanted' : 'none';
}

function listStep(
  view: ProtectionView,
  listed: Terms | undefined,
  isSettled: boolean,
  context: Context,
): Partial<Decision> {
  const { scope, namespace, cluster } = view;
  // A manifest has no cluster to hold its volumes.
  if (namespace?.metadata.uid === '') return {};
  const options = { isPaused: cluster.isPaused, mayDrop: view.isWhole && isSettled };
  const list = withNamespaces(
    listOf(cluster.hold),
    [[scope.namespace, namespace]],
    options,
    context,
  );
  const need = needOfHold(view, listed, context);
  const subject = namespace ? refOf(namespace) : namespaceRef(scope.namespace);
  // Only a look at the whole list announces a class's notice.
  const silent = { ...context, givesNotice: false };
  const step = holdStep(
    cluster.hold,
    need === 'none' ? list : withExemptClasses(list, listOf(cluster.hold), silent),
    need,
    subject,
  );
  const ending = listed ? protectionEnding(subject, listed, context.now) : [];
  // Who may not read the hold has been told that a survey could not see it.
  return { ...step, findings: [...(context.survey ? [] : (step.findings ?? [])), ...ending] };
}

/** A hold must be short, so the volumes whose claims are gone come before those that still have one. */
export function decideProtection(view: ProtectionView, context: Context): Decision {
  const listed = termsOfNamespace(view.scope.namespace, view.namespace, view.cluster, context);
  const disks = combine([
    ...[...view.volumes.values()].map((facts) => quarantineStep(facts, context)),
    ...[...view.volumes.values()].map(({ volume }) => ({
      findings: invalidSettings(askedBy([annotationsOf(volume, 'volume')]).unreadable),
    })),
    ...[...view.claims.values()].map((facts) => protectionStep(facts, listed, context)),
    ...[...view.claims.values()].map((facts) => ({ findings: protectionFindings(facts, context) })),
  ]);
  const own = invalidSettings(
    view.namespace ? askedBy([annotationsOf(view.namespace, 'namespace')]).unreadable : [],
  );
  const isSettled = !disks.actions.some(({ protects }) => protects);
  const decision = combine([listStep(view, listed, isSettled, context), disks, { findings: own }]);
  return { ...decision, findings: distinct(decision.findings) };
}

/** A command raises no `ClaimDeleted`, so the action that starts a window or a notice must be seen. */
export function mayStartWait({ reason }: { reason: string }): boolean {
  return reason === 'VolumeQuarantined' || reason === 'PurgeRescheduled';
}

function aloud(action: Action): Action {
  return mayStartWait(action) ? { ...action, quiet: false } : action;
}

/** For a command: puts the hold in force, protects and quarantines. It purges nothing. */
export const protection: Task<ProtectionView> = {
  name: 'protect-claims',
  read: (key, reader, context) => readProtection(key, reader, context, { neighbours: () => [] }),
  decide(view, context) {
    const { actions, findings } = decideProtection(view, context);
    return {
      actions: actions.filter(({ reason }) => reason !== 'VolumePurged').map(aloud),
      findings: findings.filter(({ reason }) =>
        ['ProtectionMissing', 'InvalidSetting', 'UnreadableRecord'].includes(reason),
      ),
    };
  },
};
