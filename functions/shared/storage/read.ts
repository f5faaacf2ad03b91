import pMap from 'p-map';
import type { Kind } from '../../../events/kinds.ts';
import type { Context } from '../chores/chore.ts';
import {
  isTerminating,
  type KubeObject,
  type Objects,
  type StatefulSet,
  type Volume,
} from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { factsOf, type ClaimFacts } from './facts.ts';
import { setNamesFor } from './claim/membership.ts';
import { fateOf, originOf } from './claim/origin.ts';
import { ownersOf } from './claim/owners.ts';
import { readUsers, type Users } from './users.ts';

// The one read behind every decision about a claim. Its order is what makes it safe:
//
// 1. The claims. Every write to one is guarded, so it never rests on older facts than its last writer's.
// 2. Their sets. A set counts as gone only if it is missing after its claim was read.
// 3. The revisions. An orphan delete takes their references off before the set goes.
// 4. The volumes.
// 5. The users, so that as little time as possible lies between seeing none and acting on it.

export interface Scope {
  namespace: string;
  /** Every claim of the namespace if left out. */
  names?: string[];
}

export interface ClaimsView extends Scope {
  /** The Namespace itself. Volumes can outlive it. */
  home?: KubeObject;
  /** By name. */
  claims: Map<string, ClaimFacts>;
  /** At least those whose names fit the claims'. */
  sets: StatefulSet[];
}

export async function readEach<K extends Kind>(
  reader: Reader,
  kind: K,
  namespace: string,
  names: Iterable<string>,
): Promise<Objects[K][]> {
  const found = await pMap(new Set(names), (name) => reader.get(kind, namespace, name), {
    concurrency: 8,
  });
  return found.filter((object) => object !== undefined);
}

/** Steps 1 to 3. `needsRevisions` picks the claims of living sets for which step 3 matters. */
export async function readClaims(
  reader: Reader,
  scope: Scope,
  { config, areDefaultsUnknown }: Pick<Context, 'config' | 'areDefaultsUnknown'>,
  needsRevisions: (facts: ClaimFacts) => boolean = () => false,
): Promise<ClaimsView> {
  const { namespace, names } = scope;
  const query = { namespace, lean: true };
  const [home, claims] = await Promise.all([
    reader.get('Namespace', '', namespace),
    names
      ? readEach(reader, 'PersistentVolumeClaim', namespace, names)
      : reader.list('PersistentVolumeClaim', { ...query, largePages: true }),
  ]);
  const sets = names
    ? await readEach(reader, 'StatefulSet', namespace, names.flatMap(setNamesFor))
    : await reader.list('StatefulSet', query);
  const all = factsOf(claims, sets, home, config);
  if (areDefaultsUnknown) for (const facts of all) facts.areDefaultsUnknown = true;
  const byName = new Map(all.map((facts) => [facts.claim.metadata.name, facts]));

  const bereft = all.filter(({ origin, membership }) => origin && !membership);
  if (bereft.length > 0 || all.some(needsRevisions)) {
    const revisions = await reader.listMetadata('ControllerRevision', query);
    for (const facts of all) facts.revisions = revisions;
  }
  const witnessNames = bereft.flatMap(({ origin }) => origin?.witness ?? []);
  const witnesses = names
    ? await readEach(reader, 'PersistentVolumeClaim', namespace, witnessNames)
    : [...new Set(witnessNames)].flatMap((name) => byName.get(name)?.claim ?? []);
  for (const facts of bereft) {
    const { origin, revisions = [] } = facts;
    facts.fate = origin && fateOf(origin, revisions);
    facts.hadPolicyChanged = witnesses.some(
      (one) =>
        one.metadata.name === origin?.witness &&
        originOf(one)?.set.uid === origin.set.uid &&
        !originOf(one)?.leftover &&
        !isTerminating(one) &&
        ownersOf(one).length === 0,
    );
  }
  return { ...scope, home, claims: byName, sets };
}

/** Step 4. Returns the volumes that it read. */
export async function readVolumes(reader: Reader, claims: ClaimFacts[]): Promise<Volume[]> {
  const unread = claims.filter(({ volume }) => volume === undefined);
  const names = unread.flatMap(({ claim }) => claim.spec?.volumeName ?? []).filter(Boolean);
  const volumes = await readEach(reader, 'PersistentVolume', '', names);
  const byName = new Map(volumes.map((volume) => [volume.metadata.name, volume]));
  for (const facts of unread) facts.volume = byName.get(facts.claim.spec?.volumeName ?? '') ?? null;
  return volumes;
}

/** Step 5, for the claims of these names, whether or not they exist. */
export async function readUsersOf(
  reader: Reader,
  view: ClaimsView,
  names: string[],
  { config }: Pick<Context, 'config'>,
): Promise<Users | undefined> {
  if (names.length === 0) return undefined;
  const { namespace } = view;
  const claims = view.names ? undefined : [...view.claims.values()].map(({ claim }) => claim);
  const hasSet = names.some((name) => view.claims.get(name)?.membership);
  const users = await readUsers(reader, { namespace, names, claims, hasSet, config });
  for (const name of names) {
    const facts = view.claims.get(name);
    if (facts) facts.users = users;
  }
  return users;
}
