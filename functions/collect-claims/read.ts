import type { Context, Key } from '../shared/chores/chore.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { isScaledAway } from '../shared/storage/claim/membership.ts';
import { isOriginStale, originKey, parseMemory, type Memory } from '../shared/storage/memory.ts';
import {
  readClaims,
  readEach,
  readUsersOf,
  readVolumes,
  type ClaimsView,
} from '../shared/storage/read.ts';
import { reasonToKeep } from '../shared/storage/blockers.ts';
import { markOf } from '../shared/storage/claim/records.ts';
import { graceEndOf, isAskedToGo, markFor } from '../shared/storage/claim/state.ts';
import type { Users } from '../shared/storage/users.ts';
import {
  isTerminating,
  namespaceOf,
  type Claim,
  type Volume,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { readPricing, type Pricing } from '../shared/storage/cost.ts';
import { volumesOfName } from '../shared/storage/volume/find.ts';
import { homeOf, recordOf } from '../shared/storage/volume/record.ts';
import { readVolumesOnSameDisk, readWaitingClaims } from './elsewhere.ts';
import { firstVolumes } from './first-volumes.ts';
import { protectorOf } from './protection.ts';
import { obstacleTo } from './quarantine.ts';
import { restingDigestOf, wantedDigestOf } from './resting.ts';
import { isPurgeDue, isResuming, volumeStateOf } from './volume-state.ts';

export interface View extends ClaimsView {
  /** By name: the volumes that have been read whole. A protected one at rest need not be. */
  volumes: Map<string, Volume>;
  /** The names of those that were looked for and do not exist. */
  missing: string[];
  /** Complete for the claims whose facts have it, and for the names in `searched`. */
  users?: Users;
  searched: Set<string>;
  /** Of the volumes whose purge is due: a second volume on the same disk, by the name of the first. */
  volumesOnSameDisk: Map<string, Volume>;
  /** Of those, and of the ones whose window is to start afresh: a claim anywhere that asks for it. */
  waitingClaims: Map<string, Claim>;
  pricing: Pricing;
  memory: Memory;
  needsLiveLook?: boolean;
}

/** The rest wait for the next look, by which time these need no more reading. */
const volumesPerLook = 2500;

/** With more to read there is surely something to write, and the live look would read them again. */
const volumesAtFirstLook = 50;

function claimNamesFor({ kind, name }: Key, [volume]: Volume[]): string[] | undefined {
  if (kind === 'Namespace') return undefined;
  const record = volume && recordOf(volume);
  return kind === 'PersistentVolume'
    ? [record?.claim.name ?? [], record?.restore?.name ?? []].flat()
    : [name];
}

/** Whether a claim may turn out to be idle or orphaned, in a way that matters to this look. */
function isCandidate(facts: ClaimFacts, context: Context): boolean {
  if (isTerminating(facts.claim) || !(context.survey || isAskedToGo(facts))) return false;
  const kind = reasonToKeep(facts, context)?.kind ?? 'unproven';
  return kind === 'unproven' || (kind === 'stopped' && context.survey === true);
}

/** Reads the volumes of as many of these as the cap could let through, and one more to show that. */
async function readNextToGo(reader: Reader, next: ClaimFacts[], context: Context): Promise<void> {
  for (
    let wanted = context.config.claims.quarantinesPerHour + 1, at = 0;
    wanted > 0 && at < next.length;
  ) {
    const some = next.slice(at, (at += wanted));
    await readVolumes(reader, some);
    wanted -= some.filter((facts) => !reasonToKeep(facts, context) && !obstacleTo(facts)).length;
  }
}

async function readClaimVolumes(
  reader: Reader,
  view: View,
  digests: Map<string, unknown>,
  context: Context,
): Promise<void> {
  const { claims, names } = view;
  const needed: ClaimFacts[] = [];
  const due: ClaimFacts[] = [];
  // Only its volume can show a `keep` that was put there since the claim was marked.
  const inGrace: ClaimFacts[] = [];
  for (const facts of claims.values()) {
    const { volumeName } = facts.claim.spec ?? {};
    if (!volumeName && !markOf(facts.claim)) continue;
    const digest = digests.get(volumeName ?? '');
    const isUnsettled =
      digest === undefined
        ? protectorOf(facts) !== undefined && !isPausedClaim(facts)
        : digest !== wantedDigestOf(facts);
    const mayGo = isCandidate(facts, context);
    const mayBeMarked =
      mayGo && (context.survey || (!markFor(facts) && !reasonToKeep(facts, context)));
    if (names || isUnsettled || mayBeMarked || isTerminating(facts.claim)) needed.push(facts);
    else if (mayGo && (graceEndOf(facts) ?? Infinity) <= context.now) due.push(facts);
    else if (mayGo && digest === undefined && markFor(facts)) inGrace.push(facts);
  }
  const unread = needed.filter(
    ({ volume, claim }) => volume === undefined && claim.spec?.volumeName,
  );
  view.needsLiveLook = context.isFirstLook && unread.length > volumesAtFirstLook;
  if (view.needsLiveLook) return;
  await readVolumes(reader, context.survey ? unread : unread.slice(0, volumesPerLook));
  await readNextToGo(reader, [...due, ...inGrace], context);
}

/** Whether its volume is protected only until the claim is used, or until a scale-down is over. */
function awaitsPods(facts: ClaimFacts): boolean {
  const record = facts.volume && recordOf(facts.volume);
  if (!record) return false;
  const hasOptedOut = isScaledAway(facts.membership) && !protectorOf(facts);
  return hasOptedOut || protectorOf(facts, record.protectedBy) === 'restore';
}

/** The names whose users must be known. For the volumes of one claim, the sweep sees to most of that. */
function namesToSearch(view: View, context: Context): string[] {
  const ofClaims = [...view.claims.values()].filter(
    (facts) => isCandidate(facts, context) || isTerminating(facts.claim) || awaitsPods(facts),
  );
  const ofVolumes = [...view.volumes.values()].flatMap((volume) => {
    const record = recordOf(volume);
    if (!record || volumeStateOf(volume, record, view, context.config).state !== 'quarantined')
      return [];
    const matters = !view.names || record.suspended || isPurgeDue(volume, view, context);
    return matters ? [record.claim.name] : [];
  });
  return [...ofClaims.map(({ claim }) => claim.metadata.name), ...ofVolumes];
}

/**
 * Adds the volumes to the one read of claims. A volume gets Delete back only if its claim, read after
 * it, is not on its way out; so the gate confirms such a write from the volume's own key.
 */
export async function read(key: Key, reader: Reader, context: Context): Promise<View> {
  const { config, survey, confirming } = context;
  const namespace = namespaceOf(key);
  const memory = parseMemory(context.memory, namespace);
  const first = await firstVolumes(reader, key, context);
  const names = claimNamesFor(key, first);
  const view: View = {
    ...(await readClaims(reader, { namespace, names }, context)),
    volumes: new Map(),
    missing: [],
    searched: new Set(),
    volumesOnSameDisk: new Map(),
    waitingClaims: new Map(),
    pricing: { config, storageClasses: [] },
    memory,
  };
  const note = (volumes: (Volume | null | undefined)[]): void => {
    for (const volume of volumes.filter((one) => one !== null && one !== undefined)) {
      const record = recordOf(volume);
      // A claim may ask for the volume of another, which this look has not read.
      const isKnown =
        !record || !names || names.includes(record.restore?.name ?? record.claim.name);
      if (isKnown) view.volumes.set(volume.metadata.name, volume);
    }
  };
  const digests = new Map(first.map((volume) => [volume.metadata.name, restingDigestOf(volume)]));
  note(first.filter((volume) => restingDigestOf(volume) === undefined));

  const staleOrigins = new Set(memory.origins);
  for (const facts of view.claims.values()) {
    facts.isOriginStale = isOriginStale(facts, staleOrigins.has(originKey(facts)), config);
    facts.volume = view.volumes.get(facts.claim.spec?.volumeName ?? '');
  }
  await readClaimVolumes(reader, view, digests, context);
  if (view.needsLiveLook) return view;
  note([...view.claims.values()].map(({ volume }) => volume));
  if (key.kind === 'PersistentVolumeClaim' && view.claims.size === 0)
    note(await volumesOfName(reader, namespace, key.name));

  // Those that no claim leads to any more.
  const bound = new Set([...view.claims.values()].map(({ claim }) => claim.spec?.volumeName));
  const watched = Object.entries(memory.volumes ?? {}).filter(
    ([name, { claim }]) => !names || (key.kind === 'PersistentVolume' ? name : claim) === key.name,
  );
  const others = [
    ...[...digests.keys()].filter((name) => !bound.has(name)),
    ...watched.map(([name]) => name),
  ];
  const unread = others.filter((name) => !view.volumes.has(name));
  const found = await readEach(reader, 'PersistentVolume', '', unread);
  note(found);
  const existing = new Set([...view.volumes.keys(), ...found.map(({ metadata }) => metadata.name)]);
  view.missing = watched.map(([name]) => name).filter((name) => !existing.has(name));

  const searched = namesToSearch(view, context);
  const hasCosts = searched.length > 0 || (survey && view.claims.size + view.volumes.size > 0);
  if (hasCosts && !confirming)
    view.pricing = await readPricing(reader, config, survey ? [...view.volumes.values()] : []);
  view.users = await readUsersOf(reader, view, searched, context);
  view.searched = new Set(searched);
  if (confirming || survey) return view;

  const own = [...view.volumes.values()].filter((volume) => homeOf(volume) === namespace);
  const isDue = (volume: Volume): boolean => isPurgeDue(volume, view, context);
  const unasked = own.filter((volume) => isDue(volume) || isResuming(volume, view, context));
  view.waitingClaims = await readWaitingClaims(
    reader,
    unasked.map(({ metadata }) => metadata.name),
  );
  return { ...view, volumesOnSameDisk: await readVolumesOnSameDisk(reader, own.filter(isDue)) };
}
