import { isDeepStrictEqual } from 'node:util';
import { actionsFor, type Action } from '../chores/chore.ts';
import { isLive, type Cluster } from '../kubernetes/cluster.ts';
import { ignoreCompacted } from '../kubernetes/errors.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import { isKnown, unlessForbidden } from '../kubernetes/known.ts';
import { describe, type Claim, type StatefulSet } from '../kubernetes/objects.ts';
import { lastPassing, objectAt } from '../kubernetes/past.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { retentionOf, setNamesFor } from './claim/membership.ts';
import { claimSettingsOn, originOf, type Origin } from './claim/origin.ts';
import { withOrigin } from './claim/settings.ts';
import { settleClaim } from './claim/settle.ts';
import { markFor, restsOnRecordedPolicy } from './claim/state.ts';
import type { ClaimFacts } from './facts.ts';
import { recordOf } from './volume/record.ts';

// A set can be changed and deleted before its claims have recorded that. So a Delete on record collects
// a claim only if the API server's history shows that it was the last policy. Where it shows other
// settings, those count.

/** The claim's set just before it went. Undefined once the API server has compacted that. */
async function lastStateOf(
  cluster: Cluster,
  claim: Claim,
  set: Origin['set'],
): Promise<StatefulSet | undefined> {
  const { namespace, name } = claim.metadata;
  const setRef = { kind: 'StatefulSet', namespace, name: set.name } as const;
  async function setAt(revision: number): Promise<StatefulSet | undefined> {
    const { object } = await objectAt(cluster, setRef, revision);
    return object?.metadata.uid === set.uid ? object : undefined;
  }
  // A set that is missing has gone only if the claim had recorded it by then.
  async function isBeforeDelete(revision: number): Promise<boolean> {
    if (await setAt(revision)) return true;
    const { object } = await objectAt(cluster, { kind: claim.kind, namespace, name }, revision);
    return !object || originOf(object)?.set.uid !== set.uid;
  }
  const now = await objectAt(cluster, setRef);
  const last = await lastPassing(
    1,
    now.revision,
    async (revision) => (await isBeforeDelete(revision).catch(ignoreCompacted)) ?? true,
  );
  return setAt(last).catch(ignoreCompacted);
}

/** A teardown has seen the last state of its set. */
function needsHistory(facts: ClaimFacts): facts is ClaimFacts & { origin: Origin } {
  const { membership, origin, isOriginStale } = facts;
  return !membership && origin !== undefined && origin.leftover !== 'teardown' && !isOriginStale;
}

function isChecked(facts: ClaimFacts): boolean {
  const mark = markFor(facts);
  return mark !== undefined && (mark.isPolicyProved ?? !restsOnRecordedPolicy(facts));
}

function compare(facts: ClaimFacts & { origin: Origin }, set: StatefulSet | undefined): void {
  const { origin } = facts;
  const settings = set ? claimSettingsOn(set) : origin.settings;
  const isDelete = set !== undefined && retentionOf(set).whenDeleted === 'Delete';
  facts.isOriginStale = restsOnRecordedPolicy(facts) && !isDelete;
  if (isDeepStrictEqual(settings, origin.settings)) return;
  facts.origin = { ...origin, settings };
  facts.settings = withOrigin(facts.settings, facts.origin, facts.namespace);
  facts.isOriginStale = facts.isOriginFromHistory = true;
}

/** Whoever reads a set's last settings writes them down first, also in a pause: the history lasts only minutes. */
export function recordingLastSettings(facts: ClaimFacts): Action[] {
  return actionsFor(settleClaim(facts, { origin: facts.origin }), {
    reason: 'OriginRecorded',
    message: `${describe(facts.claim)} records the last settings of its deleted set.`,
    protects: true,
    quiet: true,
  });
}

/** The sets that the claims of a namespace remember, and those whose `keep` a volume does. */
async function readKnownSets(reader: Reader, namespace: string): Promise<Set<string | undefined>> {
  const claims = await reader.listMetadata('PersistentVolumeClaim', { namespace, lean: true });
  const query = { claimNamespace: namespace, lean: true };
  const volumes = await reader.list('PersistentVolume', query);
  const kept = volumes.map((volume) => recordOf(volume)).filter((one) => one?.keptBy === 'set');
  return new Set([...claims.map((one) => originOf(one)?.set.name), ...kept.map((one) => one?.set)]);
}

/** A replica that was added just before its set went has no origin, so nothing says how that set wanted it treated. */
async function findUnseenReplicas(reader: Reader, claims: ClaimFacts[]): Promise<void> {
  const setsOf = ({ claim }: ClaimFacts): string[] => setNamesFor(claim.metadata.name);
  const unseen = claims.filter(
    (one) =>
      !(one.membership ?? one.origin ?? markFor(one)) &&
      !one.isOriginStale &&
      setsOf(one).length > 0,
  );
  const namespace = unseen[0]?.claim.metadata.namespace;
  if (namespace === undefined) return;
  const known = await unlessForbidden(readKnownSets(reader, namespace));
  for (const facts of unseen)
    facts.isOriginStale = !isKnown(known) || setsOf(facts).some((name) => known.has(name));
}

/** Finds the origins that may not say what their set last did. */
export async function readLastPolicies(reader: Reader, claims: ClaimFacts[]): Promise<void> {
  await findUnseenReplicas(reader, claims);
  if (!isLive(reader)) return;
  for (const some of groupBy(
    claims.filter(needsHistory),
    ({ origin }) => origin.set.uid,
  ).values()) {
    const [first] = some;
    const isProved = some.some((facts) => markFor(facts)?.isPolicyProved);
    if (!first || isProved || some.every(isChecked)) continue;
    const set = await lastStateOf(reader, first.claim, first.origin.set);
    for (const facts of some.filter((one) => !isChecked(one))) compare(facts, set);
  }
}
