import {
  type Claim,
  isTerminating,
  type KubeObject,
  type Pod,
} from '../../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../../functions/shared/kubernetes/reader.ts';
import { claimNamesOf } from '../../../../functions/shared/storage/claim/mounts.ts';
import { isTemporary } from '../../../../functions/shared/storage/claim/owners.ts';
import type { ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import {
  dependsOn,
  losesOwners,
  type Owners,
  readOwnersAndHolders,
  uidsOf,
  whyUsualIsUnread,
} from '../../../../functions/shared/storage/ownership.ts';
import type { Disks } from '../../../../functions/shared/storage/read.ts';
import { hasUndo } from '../../../../functions/shared/storage/volume/flaws.ts';
import { RestoreError } from './choose.ts';

// What it takes to free the name of a claim.

export interface Holding {
  /** The pods that hold the claim. */
  pods: Pod[];
  /** The other claims that would go with it and them. */
  alongside: ClaimFacts[];
}

/** A claim that is in the way, if it is to be replaced, and the pods that hold it. */
type Roots = KubeObject[];

/**
 * The other claims that end with `own`: they have been deleted and are held by those pods, or are
 * theirs. `all` go in the same command, and may be the rest of a claim's owners.
 */
function claimsEndingWith(own: Roots, all: Roots, claims: Claim[], owners: Owners): Claim[] {
  const [going, allGoing] = [uidsOf(own), uidsOf(all)];
  const restarted = uidsOf(own.filter((one) => one.kind !== 'Pod' || !isTerminating(one)));
  return claims
    .filter(({ metadata }) => !going.has(metadata.uid))
    .filter((claim) =>
      isTerminating(claim)
        ? dependsOn(claim, going, owners) === true
        : dependsOn(claim, restarted, owners) === true && losesOwners(claim, owners, allGoing),
    );
}

/** A temporary claim is made to go with its pod. It is in the way only while it asks for an undo that it lacks. */
function mayGo(facts: ClaimFacts): boolean {
  return isTemporary(facts.claim) && hasUndo(facts, 'teardown');
}

/** By the name of each claim that is in the way. */
export async function readHolding(
  reader: Reader,
  view: Disks,
  inTheWay: { name: string }[],
  replace: boolean,
): Promise<Map<string, Holding>> {
  if (inTheWay.length === 0) return new Map();
  const { namespace } = view.scope;
  const all = await reader.list('Pod', { namespace, lean: true });
  const everyClaim = replace ? [...view.claims.values()].map(({ claim }) => claim) : [];
  const { claims, owners } = await readOwnersAndHolders(reader, namespace, everyClaim, all);
  const why = whyUsualIsUnread(owners);
  if (why) throw new RestoreError(`It is not known which PVCs a restart would delete: ${why}`);
  const restarts = inTheWay.map(({ name }) => {
    // Only a pod that has a node keeps its claim from going.
    const pods = all.filter((pod) => pod.spec?.nodeName && claimNamesOf(pod).includes(name));
    const replaced = claims.filter(({ metadata }) => metadata.name === name);
    return { name, pods, roots: [...replaced, ...pods] };
  });
  const allRoots = restarts.flatMap(({ roots }) => roots);
  return new Map(
    restarts.map(({ name, pods, roots }) => {
      const alongside = claimsEndingWith(roots, allRoots, claims, owners)
        .flatMap(({ metadata }) => view.claims.get(metadata.name) ?? [])
        .filter((facts) => !mayGo(facts));
      return [name, { pods, alongside }];
    }),
  );
}
