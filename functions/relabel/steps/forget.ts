import { settingPrefix } from '../../../events/names.ts';
import { describe, isObserved, type StatefulSet } from '../../shared/kubernetes/objects.ts';
import {
  firstOrdinalOf,
  membershipsAmong,
  templatesOf,
} from '../../shared/storage/claim/membership.ts';
import { claimNamesIn } from '../../shared/storage/claim/mounts.ts';
import { ownersOf } from '../../shared/storage/claim/owners.ts';
import { declarationOn } from '../../shared/storage/declarations.ts';
import { replicasOf, templateOf } from '../../shared/workloads/workload.ts';
import { settingsOn } from '../doubt.ts';
import type { Plan } from '../journal.ts';
import { podControllers, type Subject } from '../objects.ts';
import type { View } from '../view.ts';
import { stopping, turning, waitingIf, type Next } from './step.ts';

// A manifest that is applied while its workload is away makes a new one, which lacks what was set by hand.
// An ordinary apply would have kept that, so the guards stay on until it is back.

/** A set at 0 replicas keeps all of its claims. */
function sizeOf(old: StatefulSet, { belongings }: Plan): number {
  const membershipsOf = membershipsAmong([old]);
  const ordinals = belongings
    .flatMap(({ object, claimEdits }) => (claimEdits ? membershipsOf(object.name) : []))
    .map(({ ordinal }) => ordinal);
  return replicasOf(old) || Math.max(-1, ...ordinals) + 1 - firstOrdinalOf(old);
}

function stopIfSmaller(theirs: Subject, plan: Plan): Next {
  const { before: old } = plan.workload;
  if (theirs.kind !== 'StatefulSet' || old.kind !== 'StatefulSet') return undefined;
  const [first, count] = [firstOrdinalOf(old), sizeOf(old, plan)];
  const [start, size] = [firstOrdinalOf(theirs), replicasOf(theirs)];
  const isStillStopped = size === 0 && replicasOf(old) === 0;
  if (count <= 0 || isStillStopped || (start <= first && start + size >= first + count))
    return undefined;
  return stopping(
    `the new ${describe(theirs)} lacks replicas that the old one had, whose PVCs could be deleted. Give it the ordinals ${first} to ${first + count - 1} again. You can scale it down afterwards`,
  );
}

const startOver = 'Delete it with --cascade=orphan, and finish or abort first';

/** Its claims would pass for those of a set that its user has deleted. */
function stopIfOtherClaims(theirs: Subject, old: Subject): Next {
  if (theirs.kind !== 'StatefulSet' || old.kind !== 'StatefulSet') return undefined;
  const lacked = templatesOf(old).filter((name) => !templatesOf(theirs).includes(name));
  if (lacked.length === 0) return undefined;
  return stopping(
    `the new ${describe(theirs)} lacks the claim template ${lacked.join(', ')}, whose PVCs could be collected. ${startOver}`,
  );
}

const claimsIn = (workloads: Subject[]): string[] =>
  workloads.flatMap((one) => claimNamesIn(templateOf(one)?.spec));

/** What the relabel has deleted kept the claims that it names from collection. */
function stopIfUnmounted(theirs: Subject, { plan, revisions }: View): Next {
  const named = claimsIn([theirs, ...podControllers(revisions)]);
  const history = podControllers([plan.workload, ...plan.revisions].map(({ before }) => before));
  const lacked = [...new Set(claimsIn(history))].filter((name) => !named.includes(name));
  if (lacked.length === 0) return undefined;
  return stopping(
    `the new ${describe(theirs)} does not name the PVC ${lacked.join(', ')}, which the old one or its revisions kept from collection. ${startOver}`,
  );
}

/** An owner keeps a set's claims from collection. */
function stopIfDisowned(theirs: Subject, old: Subject): Next {
  const [owner] = old.kind === 'StatefulSet' && ownersOf(theirs).length === 0 ? ownersOf(old) : [];
  if (!owner) return undefined;
  return stopping(
    `the new ${describe(theirs)} lacks the owner ${owner.kind} ${owner.name}, which kept its PVCs from collection. ${startOver}`,
  );
}

function lackedDeclaration(theirs: Subject, old: Subject): string[] {
  const key = declarationOn(theirs) ? undefined : declarationOn(old);
  const { labels, annotations } = old.metadata;
  return key ? [`${key}=${annotations?.[key] ?? labels?.[key] ?? ''}`] : [];
}

function stopIfUnset(theirs: Subject, old: Subject): Next {
  const present = settingsOn(theirs);
  const lacked = Object.entries(settingsOn(old))
    .filter(([key]) => !(key in present))
    .filter(([key, text]) => key !== `${settingPrefix}teardown` || text === 'disabled')
    .map(([key, text]) => `${key}=${text}`)
    .concat(lackedDeclaration(theirs, old));
  return lacked.length > 0
    ? stopping(
        `the new ${describe(theirs)} lacks settings that the old one had. Annotate it with ${lacked.join(' ')}`,
      )
    : undefined;
}

/** Ends the work, and keeps the workload that someone else has created. */
export function forget(theirs: Subject, view: View): Next {
  const { plan } = view;
  const isUnseen = theirs.kind === 'StatefulSet' && !isObserved(theirs);
  return (
    stopIfOtherClaims(theirs, plan.workload.before) ??
    stopIfUnmounted(theirs, view) ??
    stopIfDisowned(theirs, plan.workload.before) ??
    stopIfSmaller(theirs, plan) ??
    stopIfUnset(theirs, plan.workload.before) ??
    waitingIf(isUnseen, `the controller to see ${describe(theirs)}`) ??
    turning({ steps: ['release'], givenUp: 'someone else created it' })
  );
}
