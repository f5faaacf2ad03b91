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
  endsWith,
  readOwnersAndHolders,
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

/** A temporary claim is made to go with its pod. It is in the way only while it asks for an undo that it lacks. */
export function mayGo(facts: ClaimFacts): boolean {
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
  const names = new Set(inTheWay.map(({ name }) => name));
  const replaced = claims.filter(({ metadata }) => names.has(metadata.name));
  return new Map(
    inTheWay.map(({ name }) => {
      // Only a pod that has a node keeps its claim from going.
      const pods = all.filter((pod) => pod.spec?.nodeName && claimNamesOf(pod).includes(name));
      const own = replaced.filter(({ metadata }) => metadata.name === name);
      const running = pods.filter((pod) => !isTerminating(pod));
      // What a pod owns goes anyway once that is stopping, but what it holds can still be saved.
      const rootsFor = (claim: Claim): KubeObject[] => [
        ...own,
        ...(isTerminating(claim) ? pods : running),
      ];
      const alongside = claims
        .filter(
          (claim) => !own.includes(claim) && endsWith(claim, rootsFor(claim), owners, replaced),
        )
        .flatMap(({ metadata }) => view.claims.get(metadata.name) ?? [])
        .filter((facts) => !mayGo(facts));
      return [name, { pods, alongside }];
    }),
  );
}
