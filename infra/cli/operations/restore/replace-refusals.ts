import { type Context } from '../../../../functions/shared/chores/chore.ts';
import {
  controllerOf,
  describe,
  hasEnded,
  isTerminating,
  type Pod,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { blockerOf, wordsFor } from '../../../../functions/shared/storage/blockers.ts';
import { isTemporary, mayGoWithPod } from '../../../../functions/shared/storage/claim/owners.ts';
import { rescueOf } from '../../../../functions/shared/storage/claim/rescue.ts';
import { isPausedDisk, type ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import { misfitOf } from './claim.ts';
import { mayGo } from './holding.ts';
import type { RestoreView } from './steps.ts';

// Why `--replace` may not delete a claim and its pods.

function goesWithPod(facts: ClaimFacts): boolean {
  const { claim } = facts;
  const isAtStake = isTerminating(claim) || mayGoWithPod(claim) || isTemporary(claim);
  return !!claim.spec?.volumeName && isAtStake && !mayGo(facts);
}

/** What keeps a pod from being deleted and simply coming back. */
function whyNoRestart(pod: Pod): string | undefined {
  const controller = controllerOf(pod);
  if (isTerminating(pod)) return undefined;
  if (!controller) return 'nothing would start it again. Delete it yourself first';
  return controller.kind === 'Job' && !hasEnded(pod)
    ? `its Job would count a restart as a failure. Suspend the Job ${controller.name} first`
    : undefined;
}

function refusalToRestart(
  view: RestoreView,
  facts: ClaimFacts,
  context: Context,
): string | undefined {
  const { pods, alongside } = view;
  const bare = pods.find(whyNoRestart);
  // Whoever deletes that pod by hand does so before the claim itself is set aside.
  const atStake = bare && goesWithPod(facts) ? [facts, ...alongside] : alongside;
  const unsaved = atStake.filter((one) => blockerOf('replace', one, context));
  if (unsaved.length === 0)
    return (
      bare && `${describe(bare)} holds ${describe(facts.claim)}, and ${whyNoRestart(bare) ?? ''}.`
    );
  const owned = unsaved.find(({ claim }) => !isTerminating(claim));
  if (owned) {
    const advice = isTemporary(owned.claim)
      ? `It asks for protection: run "kubetender sweep -n ${owned.claim.metadata.namespace ?? ''}" first.`
      : 'Remove that owner reference first.';
    return `Replacing ${describe(facts.claim)} could delete ${describe(owned.claim)}, which it or one of its pods owns. ${advice}`;
  }
  const lines = unsaved.map(
    (one) => `\n  ${describe(one.claim)}: ${rescueOf(one, context.config).words}`,
  );
  return `Restarting the pods of ${describe(facts.claim)} would end deleted claims that they still hold:${lines.join('')}`;
}

/** The blockers are asked once it is bound, but a pause is reported at once. */
function isStillBinding(facts: ClaimFacts): boolean {
  return facts.claim.status?.phase === 'Pending' && !isPausedDisk(facts);
}

export function refusalToReplace(
  view: RestoreView,
  facts: ClaimFacts,
  context: Context,
): string | undefined {
  const { claim } = facts;
  const { volume, pods } = view;
  const isOwnVolume = claim.spec?.volumeName === volume.metadata.name;
  const blocker = isStillBinding(facts)
    ? undefined
    : blockerOf('replace', facts, context, isOwnVolume ? [] : ['unprotected']);
  if (blocker)
    return `${describe(claim)} is not replaced: ${wordsFor(blocker)}. To get at the old data all the same, restore with --as.`;
  const misfit = !isOwnVolume && pods.length > 0 && misfitOf(claim, volume);
  if (misfit)
    return `${describe(claim)} ${misfit} ${describe(volume)}, so its workload would not take the old volume. Restore with --as and copy the data.`;
  return refusalToRestart(view, facts, context);
}
