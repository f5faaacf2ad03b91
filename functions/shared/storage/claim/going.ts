import type { Config } from '../../../../events/config/config.ts';
import { isLive } from '../../kubernetes/cluster.ts';
import type { KubeObject } from '../../kubernetes/objects.ts';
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

const hasOwners = (object: KubeObject): boolean => ownersOf(object).length > 0;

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
  // A tenant or a profile may own the Namespace, which takes every claim along.
  const homes = [claims[0]?.namespace ?? []].flat().filter(hasOwners);
  const owned = claims.filter(
    (facts) => (homes.length > 0 || hasOwners(facts.claim)) && !isScratch(facts),
  );
  const holders = [...new Set(owned.flatMap(({ membership }) => membership?.set ?? [])), ...homes];
  const objects = [...owned.map(({ claim }) => claim), ...holders];
  const found = await readOwners(
    reader,
    namespace,
    objects,
    reach ?? (owned.some((facts) => isAskedToWeaken(facts, config)) ? 'any' : 'usual'),
    // What a StatefulSet's controller may have written leads to the claim's set, which has been read.
    (owner, of) => of.kind !== 'PersistentVolumeClaim' || !isFromSet(of, owner),
  );
  function goingWith(uids: string[]): (facts: ClaimFacts) => string[] {
    const lost = holders.filter((one) => losesOwners(one, found, new Set(uids)));
    const going = new Set([...uids, ...uidsOf(lost)]);
    const home = [...uidsOf(homes)].filter((uid) => going.has(uid));
    return ({ claim }) => [...goingOwnersOf(claim, found, going), ...home];
  }
  const unread = unreadOwners(objects, found);
  const [goingOf, doubtedOf] = [goingWith([]), goingWith(unread.map(({ uid }) => uid))];
  const kinds = [...new Set(unread.map(({ kind }) => kind))].join(' or ');
  const why = `an owner may be about to take it along, and no ${kinds} could be read`;
  for (const facts of owned) {
    facts.goingOwners = goingOf(facts);
    if (kinds) facts.doubtedOwners = { uids: doubtedOf(facts), why };
  }
}
