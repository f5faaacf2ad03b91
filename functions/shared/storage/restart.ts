import type { Context } from '../chores/chore.ts';
import type { Claim } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { allow } from '../kubernetes/rules.ts';
import { restartsOnChange } from '../rollouts/progress.ts';
import { replicasOf, templateOf, type Workload } from '../workloads/workload.ts';
import { blockerOf } from './blockers.ts';
import { claimNameOf, firstOrdinalOf, templatesOf } from './claim/membership.ts';
import { claimNamesIn } from './claim/mounts.ts';
import { factsOf } from './facts.ts';
import { readEach } from './scope.ts';

// A claim that is deleted, or that a pod owns, lasts only as long as that pod. So kubetender restarts no such pod.

/** What `readClaimAtRisk` and the gate need. A sweep answers it from a list. */
export const claimAtRiskRules = allow(['get', 'list'], ['PersistentVolumeClaim']);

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

/** A claim that stands in the way of a change to the workload's pod template. */
export async function readClaimAtRisk(
  reader: Reader,
  workload: Workload,
  context: Pick<Context, 'config' | 'now'>,
): Promise<Claim | undefined> {
  const { namespace = '', uid } = workload.metadata;
  if (!uid || !restartsOnChange(workload)) return undefined;
  const claims = await readEach(
    reader,
    'PersistentVolumeClaim',
    namespace,
    claimNamesFor(workload),
  );
  return factsOf(claims, [], undefined, context.config).find((facts) =>
    blockerOf('restart', facts, context),
  )?.claim;
}
