import type { Context } from '../chores/chore.ts';
import { uidsWithDependents } from '../kubernetes/dependents.ts';
import type { Claim } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { allow } from '../kubernetes/rules.ts';
import { matchesSelector } from '../kubernetes/selectors.ts';
import { restartsOnChange } from '../rollouts/progress.ts';
import { replicasOf, selectorOf, templateOf, type Workload } from '../workloads/workload.ts';
import { blockerOf } from './blockers.ts';
import { claimNameOf, firstOrdinalOf, templatesOf } from './claim/membership.ts';
import { claimNamesIn } from './claim/mounts.ts';
import { isOwnedOnlyByPods } from './claim/owners.ts';
import { factsOf } from './facts.ts';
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

/** A pod that makes a claim, as a Spark driver does, has no template that names it. */
async function claimsOwnedByPodsOf(reader: Reader, workload: Workload): Promise<string[]> {
  const query = { namespace: workload.metadata.namespace, lean: true };
  const claims = await reader.listMetadata('PersistentVolumeClaim', { ...query, largePages: true });
  const owned = claims.filter(isOwnedOnlyByPods);
  const labels = owned.length > 0 && selectorOf(workload);
  if (!labels) return [];
  const pods = await reader.listMetadata('Pod', query);
  const own = pods.filter(({ metadata }) => matchesSelector(labels, metadata.labels));
  const going = uidsWithDependents(own, [...pods, ...owned]);
  return owned
    .filter(({ metadata }) => going.has(metadata.uid))
    .map(({ metadata }) => metadata.name);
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
  const owned = isThorough ? await claimsOwnedByPodsOf(reader, workload) : [];
  const names = [...claimNamesFor(workload), ...owned];
  const claims = await readEach(reader, 'PersistentVolumeClaim', namespace, names);
  return factsOf(claims, [], undefined, context.config).find((facts) =>
    blockerOf('restart', facts, context),
  )?.claim;
}
