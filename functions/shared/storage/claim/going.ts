import type { Config } from '../../../../events/config/config.ts';
import { isLive } from '../../kubernetes/cluster.ts';
import type { Reader } from '../../kubernetes/reader.ts';
import type { ClaimFacts } from '../facts.ts';
import {
  goingOwnersOf,
  losesOwners,
  readOwners,
  uidsOf,
  unreadOwners,
  type Reach,
} from '../ownership.ts';
import { isFromSet, ownersOf } from './owners.ts';
import { isAskedToWeaken, isScratch } from './terms.ts';

/**
 * Tells each claim which of its owners are going. Only a live cluster is asked: without these facts a
 * decision shows a write, which is then decided again.
 */
export async function readOwnersOf(
  reader: Reader,
  namespace: string,
  claims: ClaimFacts[],
  config: Config,
  { hold, owners: reach }: { hold?: boolean; owners?: Reach },
): Promise<void> {
  if (!(reach ?? hold) || !isLive(reader)) return;
  const owned = claims.filter((facts) => ownersOf(facts.claim).length > 0 && !isScratch(facts));
  const sets = [...new Set(owned.flatMap(({ membership }) => membership?.set ?? []))];
  const objects = [...owned.map(({ claim }) => claim), ...sets];
  const found = await readOwners(
    reader,
    namespace,
    objects,
    reach ?? (owned.some((facts) => isAskedToWeaken(facts, config)) ? 'any' : 'usual'),
    // What a StatefulSet's controller may have written leads to the claim's set, which has been read.
    (owner, of) => of.kind !== 'PersistentVolumeClaim' || !isFromSet(of, owner),
  );
  const withTheirSets = (uids: Set<string>): Set<string> =>
    new Set([...uids, ...uidsOf(sets.filter((set) => losesOwners(set, found, uids)))]);
  const unread = unreadOwners(objects, found);
  const going = withTheirSets(new Set());
  const doubted = withTheirSets(new Set(unread.map(({ uid }) => uid)));
  const kinds = [...new Set(unread.map(({ kind }) => kind))].join(' or ');
  const why = `an owner may be about to take it along, and no ${kinds} could be read`;
  for (const facts of owned) {
    facts.goingOwners = goingOwnersOf(facts.claim, found, going);
    if (kinds) facts.doubtedOwners = { uids: goingOwnersOf(facts.claim, found, doubted), why };
  }
}
