import type { ObjectRef } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import type { Settings } from '../../../events/settings.ts';
import type { Finding } from '../chores/chore.ts';
import { unreadableRecord } from '../chores/findings.ts';
import { ifKnown, isKnown, notRead, type Known } from '../kubernetes/known.ts';
import type { Claim, KubeObject, StatefulSet, Volume } from '../kubernetes/objects.ts';
import { annotationsOf, isPaused, type Source } from '../settings/effective.ts';
import { membershipsAmong, type Membership } from './claim/membership.ts';
import { operatorOf, originOf, type Fate, type Origin } from './claim/origin.ts';
import { claimRecords } from './claim/records.ts';
import { modeOf, settingsIn, type ClaimSettings } from './claim/settings.ts';
import type { Hold } from './hold/read.ts';
import { inheritedOwner, type Owner } from './owner.ts';
import { askedBy } from './terms.ts';
import type { Users } from './users.ts';
import type { Neighbours } from './volume/neighbours.ts';
import { isVolumeOf, type VolumeRecord } from './volume/record.ts';
import type { VolumeState } from './volume/state.ts';

/** What holds for every disk of the cluster. */
export interface ClusterFacts {
  hold: Known<Hold>;
  isPaused: Known<boolean>;
  /** Whether the installation is of a release that sets Retain again on what it protects. */
  hasOldRelease?: Known<boolean>;
}

interface DiskFacts {
  /** Volumes can outlive it. */
  namespace?: KubeObject;
  cluster: ClusterFacts;
  users: Known<Users>;
}

/** All that is known of a volume whose claim is gone, or that never had one. */
export interface VolumeFacts extends DiskFacts {
  claim?: undefined;
  volume: Volume;
  state: VolumeState;
  /** With the terms that hold now, which the volume may not show yet. */
  record: VolumeRecord;
  /** What still speaks for it: a set that fits its claim's name, its namespace, the defaults. */
  sources: Source[];
  /** The claim that has its claim's name now. */
  successor?: Claim;
  /** A claim of its namespace that names it. */
  asking?: Claim;
  memberships: Membership[];
  neighbours: Known<Neighbours>;
}

export type Disk = ClaimFacts | VolumeFacts;

/** All that is known of one claim. Every decision about a claim starts from this. */
export interface ClaimFacts extends DiskFacts {
  claim: Claim;
  /** Undefined if it has none. */
  volume: Known<Volume | undefined>;
  settings: ClaimSettings;
  mode: Settings['reconcile-claims'];
  /** Its place in the one set that it belongs to. */
  membership?: Membership;
  /** The names of the sets that could own it, if there are several. */
  setsMatchingName?: string[];
  origin?: Origin;
  /** What owns or owned its set, unless the claim or the configuration lets its claims go. */
  operator?: string;
  /** Whose it is, by its set and its namespace. */
  owner?: Owner;
  /** Set if one of its records cannot be read. Nothing may then be written to it. */
  unreadable?: Finding;

  // The rest is read only where it matters.

  /** The ControllerRevisions of its namespace. */
  revisions?: KubeObject[];
  /** How its set was deleted, if that is gone. */
  fate?: Fate;
  /** Of a leftover whose set is gone: the claim that its origin names, which the set did own. */
  witness?: Claim;
  /** Its origin, or lack of one, does not say what its set last wanted. */
  isOriginStale?: boolean;
  /** `origin` and `settings` have its set's last settings, from the API server's history. The claim has others. */
  isOriginFromHistory?: boolean;
  /** The UIDs of those of its owners that are gone or going, and of its Namespace if that loses its own. */
  goingOwners?: string[];
  /** Those too that may be, for an owner could not be read, and why. */
  doubtedOwners?: { uids: string[]; why: string };
  /** A pod that is to be restarted owns it, through other objects or beside an owner that is going. */
  goesWithPod?: boolean;
  /** The workload whose teardown, still under way, takes it along. */
  takenWith?: ObjectRef;
}

function unreadableOn(claim: Claim): Finding | undefined {
  for (const record of claimRecords) {
    const reading = record.read(claim);
    if (reading.state === 'unreadable')
      return unreadableRecord(claim, record.annotation, reading.problem);
  }
  return undefined;
}

/** The names of the sets that could own a claim, if there are several. One that is gone counts too: its claim must not fall to a namesake's policy. */
function rivalSetsOf(memberships: Membership[], origin: Origin | undefined): string[] | undefined {
  const names = memberships.map(({ set }) => set.metadata.name);
  if (origin && !names.includes(origin.set.name)) names.push(origin.set.name);
  return names.length > 1 ? names.sort() : undefined;
}

/** Of the settings that each possible set gives a claim, those that look after it most. */
function safestOf(candidates: ClaimSettings[]): ClaimSettings | undefined {
  if (candidates.length < 2) return candidates[0];
  const undoOf = ({ sources }: ClaimSettings): number => {
    const { keptBy, undoWindow } = askedBy(sources).terms;
    return keptBy ? Number.MAX_VALUE : undoWindow;
  };
  const protecting = candidates.filter((one) => askedBy(one.sources).terms.protectedBy);
  return (
    protecting.sort((one, other) => undoOf(other) - undoOf(one))[0] ??
    candidates.find((one) => modeOf(one) !== 'disabled') ??
    candidates[0]
  );
}

function operatorOfClaim(membership?: Membership, origin?: Origin): string | undefined {
  return membership ? operatorOf(membership.set) : origin?.operator;
}

/** Whether the claim itself, or the configuration, lets it be collected although an operator owns its set. */
function overrulesOperator(operator: string, settings: ClaimSettings, config: Config): boolean {
  const { source, value } = settings['collect-claims'];
  return (
    (source?.level === 'object' && value.length > 0) ||
    config.claims.ownerKinds.some((kind) => operator === kind || operator.split('.')[0] === kind)
  );
}

/** What the claims, their sets and their namespace show by themselves. */
export function factsOf(
  claims: Claim[],
  sets: StatefulSet[],
  namespace: KubeObject | undefined,
  config: Config,
  cluster: ClusterFacts = { hold: notRead, isPaused: notRead },
): ClaimFacts[] {
  const membershipsOf = membershipsAmong(sets);
  const settingsOf = settingsIn(namespace, config);
  return claims.map((claim) => {
    const origin = originOf(claim);
    const memberships = membershipsOf(claim.metadata.name);
    const setsMatchingName = rivalSetsOf(memberships, origin);
    const membership = setsMatchingName ? undefined : memberships[0];
    const settings =
      safestOf(memberships.map(({ set }) => settingsOf(claim, set))) ?? settingsOf(claim);
    const operator = operatorOfClaim(membership, origin);
    return {
      claim,
      namespace,
      cluster,
      volume: claim.spec?.volumeName ? notRead : undefined,
      users: notRead,
      settings,
      mode: modeOf(settings),
      membership,
      setsMatchingName,
      origin,
      operator: operator && overrulesOperator(operator, settings, config) ? undefined : operator,
      owner: inheritedOwner(membership?.set.metadata, namespace?.metadata, config),
      unreadable: unreadableOn(claim),
    };
  });
}

/** The name of the set that the claim belongs to, or did. */
export function setNameOf({ membership, origin }: ClaimFacts): string | undefined {
  return membership?.set.metadata.name ?? origin?.set.name;
}

export function isPausedClaim({ settings }: ClaimFacts): boolean {
  return settings.paused.value === 'enabled';
}

/** Whether it, its volume, its set or its namespace is paused. */
export function hasOwnPause(disk: Disk): boolean {
  const volume = ifKnown(disk.volume);
  if (volume && isPaused([annotationsOf(volume, 'volume')])) return true;
  return disk.claim ? isPausedClaim(disk) : isPaused(disk.sources);
}

/** The same, or the cluster is known to be. */
export function isPausedDisk(disk: Disk): boolean {
  return disk.cluster.isPaused === true || hasOwnPause(disk);
}

/** The claim's volume, if that is known to be the claim's own. */
export function ownVolumeOf({ claim, volume }: ClaimFacts): Volume | undefined {
  return isKnown(volume) && volume && isVolumeOf(volume, claim) ? volume : undefined;
}
