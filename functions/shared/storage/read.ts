import type { Config } from '../../../events/config/config.ts';
import type { Context } from '../chores/chore.ts';
import { isLive } from '../kubernetes/cluster.ts';
import { ifKnown, isKnown, notRead, unlessForbidden } from '../kubernetes/known.ts';
import {
  claimNamespaceOf,
  type Claim,
  type KubeObject,
  type StatefulSet,
  type Volume,
} from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { annotationsOf, defaultsFor } from '../settings/effective.ts';
import { membershipsAmong, setNamesFor } from './claim/membership.ts';
import { readOwnersOf } from './claim/going.ts';
import { withTermsFromLedger } from './earlier-releases.ts';
import {
  type ClaimFacts,
  type ClusterFacts,
  type Disk,
  factsOf,
  type VolumeFacts,
} from './facts.ts';
import { readFates, readTeardowns } from './fates.ts';
import { listOf, readHold } from './hold/read.ts';
import { readLastPolicies } from './last-policy.ts';
import { isOriginStale, originKey, parseMemory } from './memory.ts';
import type { Reach } from './ownership.ts';
import { isClusterPaused } from './pause.ts';
import { readEach, type Scope } from './scope.ts';
import { readUsers } from './users.ts';
import { readNeighbours } from './volume/neighbours.ts';
import { claimFor, isVolumeOf, recordOf } from './volume/record.ts';
import { learnFromRelatives } from './volume/relatives.ts';
import { asksForNoChange, isResting, reduceIfResting, type Resting } from './volume/resting.ts';
import { withNewSafeguards } from './volume/safeguards.ts';
import { dueRecordOf, volumeStateOf } from './volume/state.ts';

// The one read behind every decision about a disk. Its order is what makes it safe:
//
// 1. The hold. Every write to it is guarded, so its list never rests on older facts than its last writer's.
// 2. The volumes that may have no claim. A claim counts as gone only if it is missing after that.
// 3. The claims, and their Namespace.
// 4. Their sets. A set counts as gone only if it is missing after its claim was read.
// 5. The revisions. An orphan delete takes their references off before the set goes.
// 6. The claims' other volumes.
// 7. The users, so that as little time as possible lies between seeing none and acting.

/** The facts that cost requests, and the disks for which they matter. The rest stays unknown. */
export interface Needs {
  hold?: boolean;
  /** Whether the cluster is paused. */
  pause?: boolean | ((facts: ClaimFacts) => boolean);
  /** Whose delete takes a claim along. With the hold, they are read as far as a claim's terms need. */
  owners?: Reach;
  revisions?: (facts: ClaimFacts) => boolean;
  /** The last policy and settings of a set that is gone. It takes `revisions`. */
  lastPolicies?: (facts: ClaimFacts) => boolean;
  volume?: (facts: ClaimFacts) => boolean;
  /** Of these, a sweep need only know that the volume is at rest, and so has no settings. */
  unlessResting?: (facts: ClaimFacts) => boolean;
  users?: (disk: Disk) => boolean;
  neighbours?: (volumes: VolumeFacts[]) => VolumeFacts[] | Promise<VolumeFacts[]>;
}

export interface Disks {
  scope: Scope;
  namespace?: KubeObject;
  cluster: ClusterFacts;
  /** By name. */
  claims: Map<string, ClaimFacts>;
  /** By name: those of the scope that have no claim. */
  volumes: Map<string, VolumeFacts>;
  /** At least those whose names fit the claims'. */
  sets: StatefulSet[];
  /** The names of the scope's volumes that exist. */
  found: Set<string>;
}

export type ReadContext = Pick<Context, 'config' | 'now' | 'overview' | 'memory'>;

function listDigested(overview: Reader, namespace: string): Promise<Volume[]> {
  return overview.list('PersistentVolume', {
    claimNamespace: namespace,
    lean: true,
    reduce: reduceIfResting,
  });
}

/** Those of `claims` whose volumes a sweep's one list shows to be at rest. */
async function withRestingVolume(
  overview: Reader,
  namespace: string,
  claims: ClaimFacts[],
): Promise<Set<ClaimFacts>> {
  const listed = claims.length > 0 ? await listDigested(overview, namespace) : [];
  const uids = new Set(listed.filter(isResting).map(({ spec }) => spec?.claimRef?.uid));
  return new Set(claims.filter(({ claim }) => uids.has(claim.metadata.uid)));
}

/** Step 2. In a sweep, its one list says which volumes there are. Those at rest are not read again. */
async function readFirstVolumes(
  reader: Reader,
  { namespace, volumes = [] }: Scope,
  overview: Reader | undefined,
  awake: string[],
): Promise<{ volumes: Volume[]; resting: Resting[] }> {
  if (volumes !== 'all' || !overview)
    return { volumes: await readEach(reader, 'PersistentVolume', namespace, volumes), resting: [] };
  const listed = await listDigested(overview, namespace);
  const resting = listed.flatMap((one): Resting[] =>
    isResting(one) && !awake.includes(one.metadata.name) ? [one] : [],
  );
  const busy = listed.filter((one) => !isResting(one));
  const names = [
    ...awake,
    ...(reader === overview ? [] : busy.map(({ metadata }) => metadata.name)),
  ];
  const fresh = await readEach(reader, 'PersistentVolume', namespace, names);
  return { volumes: reader === overview ? [...busy, ...fresh] : fresh, resting };
}

function claimNamesOfVolume(volume: Volume): string[] {
  return [volume.spec?.claimRef?.name ?? [], recordOf(volume)?.claim.name ?? []].flat();
}

/** Makes the facts of a volume that has no claim. `asking` is a claim that names it all the same. */
function volumeFactsIn(
  { scope, namespace, cluster, claims, sets }: Disks,
  { config, now, memory }: ReadContext,
): (volume: Volume, asking: Claim | undefined) => VolumeFacts {
  const membershipsOf = membershipsAmong(sets);
  const remembered = parseMemory(memory, scope.namespace);
  return (volume, asking) => {
    const { name } = recordOf(volume)?.claim ?? claimFor(volume, scope.namespace);
    const memberships = membershipsOf(name);
    const sources = [
      ...memberships.map(({ set }) => annotationsOf(set, 'set')),
      ...(namespace ? [annotationsOf(namespace, 'namespace')] : []),
      ...defaultsFor(scope.namespace, config),
    ];
    const known = { volume, state: volumeStateOf(volume, listOf(cluster.hold)), sources, cluster };
    const due = withNewSafeguards(namespace, dueRecordOf(known, scope.namespace, now));
    const record = withTermsFromLedger(due, remembered);
    const around = { namespace, successor: claims.get(name)?.claim, asking, memberships };
    return { ...known, ...around, record, users: notRead, neighbours: notRead };
  };
}

function claimOfVolume({ claims }: Disks, volume: Volume): ClaimFacts | undefined {
  const named = claims.get(volume.spec?.claimRef?.name ?? '');
  return named && isVolumeOf(volume, named.claim) ? named : undefined;
}

/** Gives each claim its volume, and makes facts of the volumes that are left. */
function sortVolumes(view: Disks, volumes: Volume[], context: ReadContext): void {
  const { namespace } = view.scope;
  const asking = new Map([...view.claims.values()].map((one) => [one.claim.spec?.volumeName, one]));
  const factsOfVolume = volumeFactsIn(view, context);
  for (const volume of volumes) {
    if ((claimNamespaceOf(volume) ?? namespace) !== namespace) continue;
    const { name } = volume.metadata;
    const owner = claimOfVolume(view, volume);
    const user = owner ?? asking.get(name);
    if (user) user.volume = volume;
    if (!owner) view.volumes.set(name, factsOfVolume(volume, user?.claim));
  }
  learnFromRelatives([...view.volumes.values()], volumes);
}

/** Step 6. */
async function readVolumesOf(
  reader: Reader,
  namespace: string,
  claims: ClaimFacts[],
): Promise<void> {
  const unread = claims.filter(({ volume }) => !isKnown(volume));
  const nameOf = ({ claim }: ClaimFacts): string => claim.spec?.volumeName ?? '';
  const volumes = await unlessForbidden(
    readEach(reader, 'PersistentVolume', namespace, unread.map(nameOf)),
  );
  const byName = new Map(ifKnown(volumes)?.map((volume) => [volume.metadata.name, volume]));
  for (const facts of unread) facts.volume = isKnown(volumes) ? byName.get(nameOf(facts)) : volumes;
}

/** Step 7. */
async function readUsersOf(
  reader: Reader,
  view: Disks,
  disks: Disk[],
  config: Config,
): Promise<void> {
  if (disks.length === 0) return;
  const { namespace, claims: named } = view.scope;
  const names = disks.map((disk) =>
    disk.claim ? disk.claim.metadata.name : disk.record.claim.name,
  );
  const claims = named === 'all' ? [...view.claims.values()].map(({ claim }) => claim) : undefined;
  const hasSet = disks.some((disk) => disk.claim && disk.membership);
  const users = await readUsers(reader, { namespace, names, claims, hasSet, config });
  for (const disk of disks) disk.users = users;
}

/**
 * Only a live cluster is searched: other readers would hold it all in memory. They find none, and so
 * show the write that may be due, which is then decided again on the cluster.
 */
async function readNeighboursOf(reader: Reader, volumes: VolumeFacts[]): Promise<void> {
  if (volumes.length === 0) return;
  const all = volumes.map(({ volume }) => volume);
  const found = isLive(reader) ? await readNeighbours(reader, all) : undefined;
  for (const facts of volumes)
    facts.neighbours = found ? (found.get(facts.volume.metadata.name) ?? notRead) : {};
}

/** Steps 2 to 4. `awake` are volumes that seemed at rest, but whose claims have gone. */
async function readClaims(
  reader: Reader,
  scope: Scope,
  context: ReadContext,
  cluster: ClusterFacts,
  awake: string[] = [],
): Promise<{ view: Disks; volumes: Volume[]; resting: Resting[] }> {
  const { volumes, resting } = await readFirstVolumes(reader, scope, context.overview, awake);
  const names =
    scope.claims === 'all' ? 'all' : [...scope.claims, ...volumes.flatMap(claimNamesOfVolume)];
  const [namespace, claims] = await Promise.all([
    reader.get('Namespace', '', scope.namespace),
    readEach(reader, 'PersistentVolumeClaim', scope.namespace, names),
  ]);
  const bound = new Map(claims.map(({ metadata, spec }) => [metadata.uid, spec?.volumeName]));
  const woken = resting.filter(
    ({ metadata, spec }) => bound.get(spec.claimRef?.uid ?? '') !== metadata.name,
  );
  if (woken.length > 0)
    return readClaims(reader, scope, context, cluster, [
      ...awake,
      ...woken.map(({ metadata }) => metadata.name),
    ]);

  const sets = await readEach(
    reader,
    'StatefulSet',
    scope.namespace,
    names === 'all' ? names : names.flatMap(setNamesFor),
  );
  const facts = factsOf(claims, sets, namespace, context.config, cluster);
  const found = new Set([...volumes, ...resting].map(({ metadata }) => metadata.name));
  const byName = new Map(facts.map((one) => [one.claim.metadata.name, one]));
  return {
    view: { scope, namespace, cluster, claims: byName, volumes: new Map(), sets, found },
    volumes,
    resting,
  };
}

async function readPause(reader: Reader, view: Disks, { pause }: Needs): Promise<void> {
  const matters = typeof pause === 'function' ? [...view.claims.values()].some(pause) : pause;
  if (matters) view.cluster.isPaused = await unlessForbidden(isClusterPaused(reader));
}

export async function readDisks(
  reader: Reader,
  scope: Scope,
  context: ReadContext,
  needs: Needs = {},
): Promise<Disks> {
  const cluster: ClusterFacts = {
    hold: needs.hold ? await readHold(reader) : notRead,
    isPaused: notRead,
  };
  const { view, volumes, resting } = await readClaims(reader, scope, context, cluster);
  if (needs.revisions) await readFates(reader, view, needs.revisions);
  await readPause(reader, view, needs);
  const staleOrigins = new Set(parseMemory(context.memory, scope.namespace).origins);
  for (const facts of view.claims.values())
    facts.isOriginStale = isOriginStale(facts, staleOrigins.has(originKey(facts)), context.config);
  if (needs.lastPolicies)
    await readLastPolicies(reader, [...view.claims.values()].filter(needs.lastPolicies));
  sortVolumes(view, volumes, context);

  const claims = [...view.claims.values()];
  const digests = new Map(resting.map((one) => [one.metadata.name, one]));
  const isAtRest = (facts: ClaimFacts): boolean => {
    const volume = digests.get(facts.claim.spec?.volumeName ?? '');
    return volume !== undefined && asksForNoChange(facts, volume, context.config);
  };
  const mayRest = claims.filter(
    (facts) => reader === context.overview && needs.unlessResting?.(facts),
  );
  const unneeded = await withRestingVolume(reader, scope.namespace, mayRest);
  await readVolumesOf(
    reader,
    scope.namespace,
    claims.filter((facts) => needs.volume?.(facts) && !isAtRest(facts) && !unneeded.has(facts)),
  );
  await readTeardowns(reader, claims);
  await readOwnersOf(reader, scope.namespace, claims, context.config, needs);

  const withoutClaim = [...view.volumes.values()];
  await readUsersOf(
    reader,
    view,
    needs.users ? [...claims, ...withoutClaim].filter(needs.users) : [],
    context.config,
  );
  await readNeighboursOf(reader, (await needs.neighbours?.(withoutClaim)) ?? []);
  return view;
}
