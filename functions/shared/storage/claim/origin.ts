import * as z from 'zod';
import { groupOf } from '../../../../events/kinds.ts';
import type { SettingKey } from '../../../../events/settings.ts';
import {
  controllerOf,
  isOwnedBy,
  isTerminating,
  type Claim,
  type KubeObject,
  type StatefulSet,
} from '../../kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../kubernetes/records.ts';
import { matchesSelector } from '../../kubernetes/selectors.ts';
import { copyOf } from '../../kubernetes/writes.ts';
import { annotationsOf } from '../../settings/effective.ts';
import {
  claimNameOf,
  firstOrdinalOf,
  isInRange,
  membershipsAmong,
  retentionOf,
  type Membership,
} from './membership.ts';
import { restoredRecord } from './restored.ts';

/** The settings that a claim takes from its set, and must still know once the set is gone. */
export const claimSettingKeys = [
  'protect-claims',
  'reconcile-claims',
  'collect-claims',
  'grace',
  'undo-window',
  'keep',
  'paused',
] as const satisfies SettingKey[];

const originSchema = z.object({
  version: z.literal(1),
  /** The claim's own, so that a copy or a restored backup does not inherit the record. */
  uid: z.string(),
  set: z.object({ name: z.string(), uid: z.string(), createdAt: z.string() }),
  whenDeleted: z.enum(['Retain', 'Delete']),
  /** The set's own annotations, as written and without their prefix. */
  settings: z.record(z.string(), z.string()),
  /** The UIDs of the set's ControllerRevisions. Only an orphan delete leaves them behind. */
  revisions: z.array(z.string()),
  /** The name of the latest. While the set shows the same, they need not be read again. */
  revision: z.string().optional(),
  /** What owned the set, as `<Kind>.<group>`. */
  operator: z.string().optional(),
  /** Latched, because the revisions that show it may go later. */
  orphanDeleted: z.literal(true).optional(),
  /** Set once the set is seen to use the claim. Before that, it goes by the claim's looks. */
  madeBy: z.enum(['set', 'hand']).optional(),
  /** The claim is from before this set, which has not been seen to use it. */
  inherited: z.literal(true).optional(),
  /**
   * The set's policy is Delete, but it does not own the claim, so Kubernetes would leave it behind.
   * Names the chore that noted this: a teardown's word needs no opt-in.
   */
  leftover: z.enum(['reconcile-claims', 'teardown']).optional(),
  /** With `leftover`: a claim that the set does own. If that outlives the set, the policy had changed. */
  witness: z.string().optional(),
  /** When release 0.1.0 made the set an owner of the claim. That reference is taken off again. */
  ownedAt: z.iso.datetime().optional(),
});

export type Origin = z.infer<typeof originSchema>;

export const originRecord = defineRecord('origin', originSchema);

export function originOf(claim: KubeObject): Origin | undefined {
  const origin = valueOf(originRecord.read(claim));
  return origin?.uid === claim.metadata.uid ? origin : undefined;
}

export function operatorOf(set: StatefulSet): string | undefined {
  const owner = controllerOf(set) ?? set.metadata.ownerReferences?.[0];
  return owner && `${owner.kind}.${groupOf(owner.apiVersion)}`;
}

/** An ordinal this far beyond the first is a date or a year, not a replica. */
const ordinalsBelieved = 1000;

/** A name is not enough, for `data-db-20300131` may be a backup. The controller adds the selector's labels. */
function makerByLooks(claim: Claim, { set, ordinal }: Membership): 'set' | 'hand' {
  // The first verdict stands, for the selector may have changed since.
  const known = originOf(claim)?.madeBy;
  if (known) return known;
  const { matchLabels = {} } = set.spec?.selector ?? {};
  const looksMade =
    Object.keys(matchLabels).length > 0 &&
    matchesSelector({ matchLabels }, claim.metadata.labels) &&
    ordinal < firstOrdinalOf(set) + ordinalsBelieved;
  return looksMade ? 'set' : 'hand';
}

export function makerOf(claim: Claim, membership: Membership): 'set' | 'hand' {
  return isInRange(membership) ? 'set' : makerByLooks(claim, membership);
}

/**
 * Whether it is from before its set, living or gone, which has not used it. Nobody has then given it
 * up, and what kept it may have gone with an earlier set: a size, an autoscaler, an owner, an opt-out.
 * Only the set's pod shows a use: a claim is in range, and gets the set as owner, also if that is refused.
 */
export function isInherited(claim: Claim, membership: Membership | undefined): boolean {
  const origin = originOf(claim);
  if (!membership) return origin?.inherited === true;
  if (isInRange(membership) && makerByLooks(claim, membership) === 'hand') return true;
  const { uid, creationTimestamp = '' } = membership.set.metadata;
  if (origin) return origin.set.uid !== uid || origin.inherited === true;
  // A restored claim is older than it looks.
  if (restoredRecord.read(claim).state !== 'absent') return true;
  return (claim.metadata.creationTimestamp ?? creationTimestamp) < creationTimestamp;
}

/** Whether its set may give it up. */
export function isSetsOwn(claim: Claim, membership: Membership): boolean {
  return makerOf(claim, membership) === 'set' && !isInherited(claim, membership);
}

/** Whether it is a leftover that would pass for its set's own without these records. */
export function restsOn(
  records: { write(claim: Claim, value: undefined): void }[],
  claim: Claim,
  membership: Membership | undefined,
): boolean {
  if (!membership || isInRange(membership) || isSetsOwn(claim, membership)) return false;
  const bare = copyOf(claim);
  for (const record of records) record.write(bare, undefined);
  return isSetsOwn(bare, membership);
}

function revisionsToRecord(set: StatefulSet, revisions: KubeObject[], earlier: string[]): string[] {
  const owned = revisions.filter((one) => isOwnedBy(one, set)).map(({ metadata }) => metadata.uid);
  // A set that is being deleted is losing its revisions, or their references to it.
  const kept = isTerminating(set) || owned.length === 0 ? earlier : [];
  return [...new Set([...kept, ...owned])].sort();
}

/** The finalizer goes before the set does, if another one holds it. Revisions are the witnesses then. */
function isOrphaning(set: StatefulSet, revisions: KubeObject[], earlier: string[]): boolean {
  const { finalizers = [] } = set.metadata;
  const isDisowned = (one: KubeObject): boolean =>
    earlier.includes(one.metadata.uid) && !isOwnedBy(one, set);
  return isTerminating(set) && (finalizers.includes('orphan') || revisions.some(isDisowned));
}

/** What shows later how the set was deleted. */
function witnessesOf(
  set: StatefulSet,
  revisions: KubeObject[] | undefined,
  { revisions: earlier = [], revision, orphanDeleted }: Partial<Origin>,
): Pick<Origin, 'revisions' | 'revision' | 'orphanDeleted'> {
  return {
    revisions: revisionsToRecord(set, revisions ?? [], earlier),
    revision: revisions ? set.status?.updateRevision : revision,
    orphanDeleted: isOrphaning(set, revisions ?? [], earlier) ? true : orphanDeleted,
  };
}

function leftoverOf(
  claim: Claim,
  membership: Membership,
  { leftover = 'reconcile-claims' }: Partial<Origin>,
): Pick<Origin, 'leftover' | 'witness'> {
  const { set } = membership;
  if (retentionOf(set).whenDeleted !== 'Delete' || isInRange(membership) || isOwnedBy(claim, set))
    return {};
  const first = { ...membership, ordinal: firstOrdinalOf(set) };
  return { leftover, witness: isInRange(first) ? claimNameOf(first) : undefined };
}

export function claimSettingsOn(set: StatefulSet): Origin['settings'] {
  const own = annotationsOf(set, 'set');
  return Object.fromEntries(
    claimSettingKeys.flatMap((key) => {
      const text = own.textOf(key);
      return text === undefined ? [] : [[key, text]];
    }),
  );
}

/** What a claim should record while its set exists. Without `seen`, it keeps the revisions that it has. */
export function originFrom(claim: Claim, membership: Membership, seen?: KubeObject[]): Origin {
  const { set } = membership;
  const { name, uid, creationTimestamp = '' } = set.metadata;
  const recorded = originOf(claim);
  const earlier = recorded?.set.uid === uid ? recorded : {};
  const { revisions, revision, orphanDeleted } = witnessesOf(set, seen, earlier);
  return {
    version: 1,
    uid: claim.metadata.uid,
    set: { name, uid, createdAt: creationTimestamp },
    whenDeleted: retentionOf(set).whenDeleted,
    settings: claimSettingsOn(set),
    revisions,
    revision,
    operator: operatorOf(set),
    orphanDeleted,
    madeBy: makerOf(claim, membership),
    ...(isInherited(claim, membership)
      ? { inherited: true }
      : leftoverOf(claim, membership, earlier)),
  };
}

/** Points a draft's origin, if it has one, at a set that was made again under the same name. */
export function followSet(draft: Claim, set: StatefulSet, revisions?: KubeObject[]): void {
  const [membership] = membershipsAmong([set])(draft.metadata.name);
  if (membership && originOf(draft))
    originRecord.write(draft, originFrom(draft, membership, revisions));
}

export type Fate = 'deleted' | 'orphan-deleted' | 'being-deleted' | 'unknown';

/**
 * How a set that is gone was deleted. `revisions` must have been read after the set was found
 * missing: an orphan delete takes the references off before the set goes.
 */
export function fateOf(origin: Origin, revisions: KubeObject[]): Fate {
  const { name, uid, createdAt } = origin.set;
  const isWaitingForCollector = ({ metadata }: KubeObject): boolean =>
    metadata.ownerReferences?.some((owner) => owner.uid === uid) ?? false;
  // One that the set made after its revisions were last recorded.
  const isLaterRevision = ({ metadata }: KubeObject): boolean =>
    metadata.name === `${name}-${metadata.labels?.['controller.kubernetes.io/hash'] ?? ''}` &&
    (metadata.creationTimestamp ?? '') >= createdAt &&
    !metadata.ownerReferences?.length;
  const left = revisions.filter(
    (revision) =>
      origin.revisions.includes(revision.metadata.uid) ||
      isLaterRevision(revision) ||
      isWaitingForCollector(revision),
  );
  if (origin.orphanDeleted || !left.every(isWaitingForCollector)) return 'orphan-deleted';
  if (left.length > 0) return 'being-deleted';
  return origin.revisions.length > 0 ? 'deleted' : 'unknown';
}
