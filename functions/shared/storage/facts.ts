import type { Config } from '../../../events/config/config.ts';
import type { Settings } from '../../../events/settings.ts';
import type { Finding } from '../chores/chore.ts';
import { unreadableRecord } from '../chores/findings.ts';
import type { Claim, KubeObject, StatefulSet, Volume } from '../kubernetes/objects.ts';
import { membershipsAmong, type Membership } from './claim/membership.ts';
import { operatorOf, originOf, type Fate, type Origin } from './claim/origin.ts';
import { claimRecords } from './claim/records.ts';
import { modeOf, settingsIn, type ClaimSettings } from './claim/settings.ts';
import type { Users } from './users.ts';

/** All that is known of one claim. Every decision about a claim starts from this. */
export interface ClaimFacts {
  claim: Claim;
  namespace?: KubeObject;
  settings: ClaimSettings;
  mode: Settings['reconcile-claims'];
  /** Its place in the one set that it belongs to. */
  membership?: Membership;
  /** The names of the sets that could own it, if there are several. */
  setsMatchingName?: string[];
  origin?: Origin;
  /** What owns or owned its set, unless the claim or the configuration lets its claims go. */
  operator?: string;
  /** Set if one of its records cannot be read. Nothing may then be written to it. */
  unreadable?: Finding;

  /** `settings` may lack defaults under which its volume was protected. */
  areDefaultsUnknown?: boolean;

  // The rest is read only where it matters. What is missing is unknown, not absent.

  /** The ControllerRevisions of its namespace. */
  revisions?: KubeObject[];
  /** How its set was deleted, if that is gone. */
  fate?: Fate;
  /** A claim that the set owned has outlived it, so the set's last policy was not the recorded Delete. */
  hadPolicyChanged?: boolean;
  /** Its origin, or lack of one, does not say what its set last wanted. */
  isOriginStale?: boolean;
  /** `null` if it has none. */
  volume?: Volume | null;
  users?: Users;
}

function unreadableOn(claim: Claim): Finding | undefined {
  for (const record of claimRecords) {
    const reading = record.read(claim);
    if (reading.state === 'unreadable')
      return unreadableRecord(claim, record.annotation, reading.problem);
  }
  return undefined;
}

/** What the claims, their sets and their namespace show by themselves. */
export function factsOf(
  claims: Claim[],
  sets: StatefulSet[],
  namespace: KubeObject | undefined,
  config: Config,
): ClaimFacts[] {
  const membershipsOf = membershipsAmong(sets);
  const settingsOf = settingsIn(namespace, config);
  return claims.map((claim) => {
    const origin = originOf(claim);
    const memberships = membershipsOf(claim.metadata.name);
    const names = memberships.map(({ set }) => set.metadata.name);
    // A set that is gone counts too: its claim must not fall to a namesake's policy.
    if (origin && !names.includes(origin.set.name)) names.push(origin.set.name);
    const setsMatchingName = names.length > 1 ? names.sort() : undefined;
    const membership = setsMatchingName ? undefined : memberships[0];

    const candidates = memberships.map(({ set }) => settingsOf(claim, set));
    const settings =
      candidates.find((one) => one['protect-claims'].value === 'enabled') ??
      candidates.find((one) => modeOf(one) !== 'disabled') ??
      candidates[0] ??
      settingsOf(claim);

    const owner = membership ? operatorOf(membership.set) : origin?.operator;
    const collect = settings['collect-claims'];
    const mayGo =
      (collect.source?.level === 'object' && collect.value.length > 0) ||
      config.claims.ownerKinds.some((kind) => owner === kind || owner?.split('.')[0] === kind);
    return {
      claim,
      namespace,
      settings,
      mode: modeOf(settings),
      membership,
      setsMatchingName,
      origin,
      operator: mayGo ? undefined : owner,
      unreadable: unreadableOn(claim),
    };
  });
}

export function isPausedClaim({ settings }: ClaimFacts): boolean {
  return settings.paused.value === 'enabled';
}
