import { settingPrefix } from '../../../events/names.ts';
import { describe, isObserved, type StatefulSet } from '../../shared/kubernetes/objects.ts';
import { firstOrdinalOf } from '../../shared/storage/claim/membership.ts';
import { replicasOf } from '../../shared/workloads/workload.ts';
import { settingsOn } from '../doubt.ts';
import type { View } from '../view.ts';
import { stopping, turning, waitingIf, type Next } from './step.ts';

// A manifest that is applied while its set is away makes a new one, which lacks what was set by hand.
// An ordinary apply would have kept that, so the guards stay on until it is back.

function stopIfSmaller(theirs: StatefulSet, old: StatefulSet): Next {
  const [first, count] = [firstOrdinalOf(old), replicasOf(old)];
  const start = firstOrdinalOf(theirs);
  if (count === 0 || (start <= first && start + replicasOf(theirs) >= first + count))
    return undefined;
  return stopping(
    `the new ${describe(theirs)} lacks replicas that the old one had, whose PVCs could be deleted. Give it the ordinals ${first} to ${first + count - 1} again. You can scale it down afterwards`,
  );
}

function stopIfUnset(theirs: StatefulSet, old: StatefulSet): Next {
  const present = settingsOn(theirs);
  const lacked = Object.entries(settingsOn(old))
    .filter(([key]) => !(key in present))
    .filter(([key, text]) => key !== `${settingPrefix}teardown` || text === 'disabled')
    .map(([key, text]) => `${key}=${text}`);
  return lacked.length > 0
    ? stopping(
        `the new ${describe(theirs)} lacks settings that the old one had. Annotate it with ${lacked.join(' ')}`,
      )
    : undefined;
}

/** Ends the work, and keeps the workload that someone else has created. */
export function forget({ workload: theirs, plan }: View): Next {
  const { before: old } = plan.workload;
  const end = turning({ steps: ['release'], givenUp: 'someone else created it' });
  if (theirs?.kind !== 'StatefulSet' || old.kind !== 'StatefulSet') return end;
  return (
    stopIfSmaller(theirs, old) ??
    stopIfUnset(theirs, old) ??
    waitingIf(!isObserved(theirs), `the controller to see ${describe(theirs)}`) ??
    end
  );
}
