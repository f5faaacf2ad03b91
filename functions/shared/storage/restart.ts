import type { Context } from '../chores/chore.ts';
import { isOwnedBy, isTerminating, type Claim, type KubeObject } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { allow } from '../kubernetes/rules.ts';
import { restartsOnChange } from '../rollouts/progress.ts';
import { replicasOf, selectorOf, templateOf, type Workload } from '../workloads/workload.ts';
import { blockerOf } from './blockers.ts';
import { claimNameOf, firstOrdinalOf, templatesOf } from './claim/membership.ts';
import { claimNamesIn } from './claim/mounts.ts';
import { isTemporary, mayGoWithPod } from './claim/owners.ts';
import { factsOf } from './facts.ts';
import { endsWith, listedAmong, readOwnersAndHolders, uidsOf } from './ownership.ts';
import { readEach } from './scope.ts';

// A claim that is deleted, or that a pod owns, lasts only as long as that pod. So kubetender restarts no such pod.

/** What `readClaimAtRisk` and the gate need. A sweep answers it from a list. */
export const claimAtRiskRules = [
  ...allow(['get', 'list'], ['PersistentVolumeClaim']),
  ...allow(['list'], ['Pod']),
];

function claimNamesFor(workload: Workload): string[] {
  const named = claimNamesIn(templateOf(workload)?.spec);
  if (workload.kind !== 'StatefulSet') return named;
  const first = firstOrdinalOf(workload);
  const ordinals = Array.from({ length: replicasOf(workload) }, (_, index) => first + index);
  return named.concat(
    templatesOf(workload).flatMap((template) =>
      ordinals.map((ordinal) => claimNameOf({ set: workload, template, ordinal })),
    ),
  );
}

/** The claims that would end with the workload's pods or revisions. Its template need not name them. */
async function claimsEndingWith(reader: Reader, workload: Workload): Promise<KubeObject[]> {
  const { namespace = '' } = workload.metadata;
  const query = { namespace, lean: true };
  const all = await reader.listMetadata('PersistentVolumeClaim', { ...query, largePages: true });
  const atRisk = all.filter(
    (one) => mayGoWithPod(one) || (isTerminating(one) && !isTemporary(one)),
  );
  const labels = atRisk.length > 0 && selectorOf(workload);
  if (!labels) return [];
  const pods = await reader.listMetadata('Pod', { ...query, labels });
  const [own, uids] = [uidsOf(pods), uidsOf(atRisk)];
  const everyPod = atRisk.some(isTerminating) ? await reader.list('Pod', query) : [];
  const { claims, owners } = await readOwnersAndHolders(
    reader,
    namespace,
    all,
    everyPod,
    ({ uid }) => !own.has(uid),
  );
  const revisions = listedAmong(owners, 'ReplicaSet.apps').filter((one) =>
    isOwnedBy(one, workload),
  );
  return claims.filter(
    (claim) => uids.has(claim.metadata.uid) && endsWith(claim, [...pods, ...revisions], owners),
  );
}

/**
 * A claim that stands in the way of a change to the workload's pod template. A decision looks at those
 * that the template names. The gate, which `isThorough`, pays for a list of the namespace's claims.
 */
export async function readClaimAtRisk(
  reader: Reader,
  workload: Workload,
  context: Pick<Context, 'config' | 'now'>,
  isThorough = false,
): Promise<Claim | undefined> {
  const { namespace = '', uid } = workload.metadata;
  if (!uid || !restartsOnChange(workload)) return undefined;
  const owned = isThorough ? await claimsEndingWith(reader, workload) : [];
  const uids = uidsOf(owned);
  const names = [...claimNamesFor(workload), ...owned.map(({ metadata }) => metadata.name)];
  const claims = await readEach(reader, 'PersistentVolumeClaim', namespace, names);
  return factsOf(claims, [], undefined, context.config).find((facts) =>
    blockerOf('restart', { ...facts, goesWithPod: uids.has(facts.claim.metadata.uid) }, context),
  )?.claim;
}
