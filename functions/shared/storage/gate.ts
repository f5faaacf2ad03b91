import pMap from 'p-map';
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../../events/config/config.ts';
import { settingPrefix } from '../../../events/names.ts';
import type { Operation } from '../chores/chore.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { isKnown } from '../kubernetes/known.ts';
import { describe, type KubeObject, type Volume } from '../kubernetes/objects.ts';
import type { Write } from '../kubernetes/writes.ts';
import { whyClaimHinders } from '../rollouts/harm.ts';
import { annotationsOf, isPaused, sourcesOf } from '../settings/effective.ts';
import { blockerOf, type Situation, wordsFor } from './blockers.ts';
import { isScaledAway } from './claim/membership.ts';
import { isScratch } from './claim/terms.ts';
import type { Danger, HoldChange, Stake } from './danger.ts';
import { type ClaimFacts, type Disk, ownVolumeOf } from './facts.ts';
import { emptyList, isCovered, isHoldable, losesCover, weakensGlobs } from './hold/list.ts';
import { proveVolume } from './hold/proof.ts';
import { listHoldable, readHold, withoutClaims } from './hold/read.ts';
import { readOwnedOutside, whyOwnedHinders } from './owned-outside.ts';
import { isClusterPaused } from './pause.ts';
import { type Disks, type Needs, readDisks } from './read.ts';
import { readClaimAtRisk } from './restart.ts';
import type { Scope } from './scope.ts';
import { askedBy } from './terms.ts';
import { isBeingQuarantined } from './volume/protect.ts';
import { recordOf } from './volume/record.ts';

// Every write that can cost a disk passes this gate, whichever chore or command makes it. It reads the
// facts afresh and asks the table of blockers, without a look at how the write was decided.

/** Why a write is turned back. With `passes`, that ends by itself within moments. */
export interface Refusal {
  why: string;
  passes?: boolean;
}

export interface Passage {
  write: Write;
  danger: Danger;
  onRequest?: boolean;
}

const unproved: Refusal = { why: 'the API server does not yet hold its volume', passes: true };

const restsOnHold = (operation: Operation): boolean =>
  operation === 'teardown' || operation === 'replace';

function needsOf(operations: Set<Operation>): Needs {
  const [collects, purges] = [operations.has('collect'), operations.has('purge')];
  return {
    hold: [...operations].some(restsOnHold),
    owners: operations.has('release') ? 'any' : undefined,
    revisions: collects ? () => false : undefined,
    volume: () => true,
    users: (disk) =>
      disk.claim
        ? collects || (operations.has('release') && isScaledAway(disk.membership))
        : purges,
    neighbours: (volumes) => (purges ? volumes : []),
  };
}

function readAtStake(
  cluster: Cluster,
  namespace: string,
  dangers: Danger[],
  config: Config,
): Promise<Disks> | undefined {
  const stakes = dangers.filter((danger) => 'operation' in danger);
  if (stakes.length === 0) return undefined;
  const claims = stakes.some((one) => one.claims === 'all')
    ? 'all'
    : stakes.flatMap((one) => one.claims);
  const scope = {
    namespace,
    claims,
    volumes: stakes.flatMap(({ volume }) => volume ?? []),
  } satisfies Scope;
  return readDisks(
    cluster,
    scope,
    { config, now: cluster.now() },
    needsOf(new Set(stakes.map(({ operation }) => operation))),
  );
}

function disksAtStake({ claims, volume }: Stake, view: Disks): Disk[] {
  const all = [...view.claims.values()];
  if (volume === undefined)
    return claims === 'all' ? all : claims.flatMap((name) => view.claims.get(name) ?? []);
  const withoutClaim = view.volumes.get(volume);
  return withoutClaim
    ? [withoutClaim]
    : all.filter((facts) => ownVolumeOf(facts)?.metadata.name === volume);
}

/** A teardown and a replacement leave volumes to the hold, so the API server is asked whether it would hold each. */
async function areHeld(cluster: Cluster, disks: Disk[]): Promise<boolean> {
  const volumes = disks
    .flatMap((disk) => (disk.claim && !isScratch(disk) ? (ownVolumeOf(disk) ?? []) : []))
    .filter(isHoldable);
  const proofs = await pMap(volumes, (volume) => proveVolume(cluster, volume), { concurrency: 8 });
  return proofs.every(Boolean);
}

/** A look at a claim reads its volume later, and may have missed the mark that this has been kept for since. */
function isAboutToBeCollected(facts: ClaimFacts): boolean {
  const volume = ownVolumeOf(facts);
  const record = volume && recordOf(volume);
  return record !== undefined && isBeingQuarantined(facts, record);
}

/** The volume at stake is gone, is to be purged and has a claim again, or is to be released and its claim is marked. */
function hasVolumeChanged({ volume, operation }: Stake, [disk]: Disk[]): boolean {
  if (volume === undefined) return false;
  if (!disk?.claim) return !disk;
  return operation === 'purge' || (operation === 'release' && isAboutToBeCollected(disk));
}

async function judgeStake(
  cluster: Cluster,
  { write, onRequest }: Passage,
  stake: Stake,
  view: Disks,
  context: Situation,
): Promise<Refusal | undefined> {
  const disks = disksAtStake(stake, view);
  if (hasVolumeChanged(stake, disks)) return { why: 'its volume is no longer as it was' };
  for (const disk of disks) {
    const found = blockerOf(stake.operation, disk, context, onRequest ? ['unproven'] : []);
    if (found) return { why: `${describe(disk.claim ?? disk.volume)} stays: ${wordsFor(found)}` };
  }
  if (restsOnHold(stake.operation) && !(await areHeld(cluster, disks))) return unproved;
  return judgeOwned(cluster, write);
}

async function judgeOwned(cluster: Cluster, { verb, object }: Write): Promise<Refusal | undefined> {
  if (verb !== 'delete' || object.kind !== 'Namespace') return undefined;
  const [owned] = await readOwnedOutside(cluster, object);
  return owned && { why: whyOwnedHinders(owned) };
}

/** A glob ends with no look at its namespaces, and only that tells whether an unseen claim is paused or about to go. */
async function judgeDropped(
  cluster: Cluster,
  dropped: Volume[],
  isOfGlob: boolean,
): Promise<Refusal | undefined> {
  const [first] = isOfGlob ? dropped : await withoutClaims(cluster, dropped, true);
  const state = isOfGlob ? 'has not been looked at yet' : 'is held, and must be quarantined first';
  return first && { why: `${describe(first)} ${state}`, passes: true };
}

/** No change to the hold may let go of a disk whose claim is gone or going, or shorten its undo. */
async function judgeHold(
  cluster: Cluster,
  { before, after }: HoldChange,
): Promise<Refusal | undefined> {
  const hold = before ? undefined : await readHold(cluster);
  if (hold && !isKnown(hold)) return { why: hold.why };
  const list = before ?? hold?.list ?? emptyList;
  const dropped = await listHoldable(cluster, (volume) =>
    after ? losesCover(volume, list, after) : isCovered(volume, list),
  );
  return judgeDropped(cluster, dropped, after !== undefined && weakensGlobs(list, after));
}

const termsAskedBy = (namespace: KubeObject | undefined): unknown =>
  namespace && askedBy([annotationsOf(namespace, 'namespace')]).terms;

/** The other reads can take long. So what a person can say to stop a write is read last, and stops every one that has not been made. */
async function readLastWords(
  cluster: Cluster,
  name: string,
  view: Disks | undefined,
  config: Config,
): Promise<(write: Write) => Refusal | undefined> {
  const [isAllPaused, namespace] = await Promise.all([
    isClusterPaused(cluster),
    cluster.get('Namespace', '', name),
  ]);
  return (write) => {
    if (isAllPaused) return { why: 'the whole cluster is paused' };
    // The object's own settings cannot have changed: its write is guarded.
    if (write.verb !== 'create' && isPaused(sourcesOf(write.object, namespace, config)))
      return { why: `it or its namespace is paused. Remove ${settingPrefix}paused first` };
    const hasChanged =
      view && !isDeepStrictEqual(termsAskedBy(view.namespace), termsAskedBy(namespace));
    return hasChanged ? { why: 'the settings of its namespace have just changed' } : undefined;
  };
}

/** For each write of one namespace, why it must not be made now. The writes share their reads. */
export async function passGate(
  passages: Passage[],
  namespace: string,
  { cluster, config, now }: { cluster: Cluster; config: Config; now: () => Date },
): Promise<(Refusal | undefined)[]> {
  const view = await readAtStake(
    cluster,
    namespace,
    passages.map(({ danger }) => danger),
    config,
  );
  const context = { config, now: now() };
  async function judge(passage: Passage): Promise<Refusal | undefined> {
    const { danger } = passage;
    if ('operation' in danger) return view && judgeStake(cluster, passage, danger, view, context);
    if ('hold' in danger) return judgeHold(cluster, danger.hold);
    if ('restsOnHold' in danger)
      return (await proveVolume(cluster, danger.restsOnHold)) ? undefined : unproved;
    const claim =
      'restarts' in danger
        ? await readClaimAtRisk(cluster, danger.restarts, context, true)
        : undefined;
    return claim && { why: whyClaimHinders(claim) };
  }
  const refusals = await pMap(passages, judge, { concurrency: 8 });
  const lastWordOn = await readLastWords(cluster, namespace, view, config);
  // Protection goes on in a pause. Removing the hold is none.
  const isProtection = (danger: Danger): boolean =>
    'hold' in danger ? danger.hold.after !== undefined : 'restsOnHold' in danger;
  return passages.map(
    ({ write, danger }, index) =>
      (isProtection(danger) ? undefined : lastWordOn(write)) ?? refusals[index],
  );
}
