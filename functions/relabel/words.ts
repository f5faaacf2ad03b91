import type { Action } from '../shared/chores/chore.ts';
import { counted } from '../shared/chores/words.ts';
import { describe } from '../shared/kubernetes/objects.ts';
import { selectorText } from '../shared/kubernetes/selectors.ts';
import { retentionOf } from '../shared/storage/claim/membership.ts';
import { workOf, type Plan, type StepName } from './journal.ts';
import { editsText, type Side } from './labels.ts';
import { selectorIn, type Subject } from './objects.ts';
import { sizesOf, sizeWords } from './sizes.ts';

function traitsOf(plan: Plan, side: Side): string {
  const workload = plan.workload[side];
  return workOf(plan) === 'resize'
    ? `the claim templates ${sizeWords(sizesOf(workload)).join(' ')}`
    : `the selector ${selectorText(selectorIn(workload))}`;
}

/** What each step of a plan will do, for a person. A step that has nothing to do has no line. */
export function summaryOf(plan: Plan, steps: StepName[], pods: number): string[] {
  const { workload, revisions, edits, belongings, dependents } = plan;
  const name = describe(workload.before);
  const added = Object.fromEntries(
    Object.entries(edits).filter(([, { before }]) => before === undefined),
  );
  const moves = (from: 'before' | 'during', to: 'during' | 'after'): string[] =>
    dependents.flatMap(({ object, moves: all }) =>
      all
        .map((move) => [selectorText(move[from]), selectorText(move[to])] as const)
        .filter(([one, other]) => one !== other)
        .map(([one, other]) => `Move ${describe(object)} from ${one} to ${other}`),
    );
  const history = revisions.length > 0 ? ` and its ${counted(revisions.length, 'revision')}` : '';
  const lines: Record<StepName, string[]> = {
    protect: [
      `Guard ${[counted(pods, 'pod'), ...belongings.map(({ object }) => describe(object))].join(', ')} against deletion`,
    ],
    remove: [`Delete ${name}${history}, leaving the pods running`],
    'add-labels': editsText(added) ? [`Add to the pods: ${editsText(added)}`] : [],
    'bridge-dependents': moves('before', 'during'),
    'set-labels': editsText(edits) ? [`Relabel the pods: ${editsText(edits)}`] : [],
    'move-dependents': moves('during', 'after'),
    create: [`Create ${name}${history} again, with ${traitsOf(plan, 'after')}`],
    'restore-policy': [],
    release: ['Restore owners and field managers, and take the guards off'],
  };
  return steps.flatMap((step) => lines[step]);
}

/** What is happening to the user's objects while a step writes. */
export function activityOf(plan: Plan, step: StepName, side: Side): string {
  const name = describe(plan.workload.before);
  const age = side === 'after' ? 'new' : 'old';
  const dependents = plan.dependents.map(({ object }) => describe(object)).join(', ');
  const lines: Record<StepName, string> = {
    protect: `Making sure that the pods and claims of ${name} outlive it`,
    remove: `Deleting ${name}. Its pods keep running`,
    'add-labels': 'Giving the pods both their old and their new labels',
    'bridge-dependents': `Letting ${dependents} select the pods throughout the change`,
    'set-labels': `Giving the pods their ${age} labels`,
    'move-dependents': `Giving ${dependents} the ${age} selector`,
    create: `Creating ${name} again, with ${traitsOf(plan, side)}`,
    'restore-policy': `Leaving the claim retention policy of ${name} as it is`,
    release: `Handing the pods and claims back to ${name}`,
  };
  return lines[step];
}

/** A set ends with the policy that it shows, which may not be the one that it had. */
export function policyRemark({ workload: { before } }: Plan, workload: Subject): string {
  if (before.kind !== 'StatefulSet' || workload.kind !== 'StatefulSet') return '';
  const [was, is] = [retentionOf(before), retentionOf(workload)];
  const changed = (['whenDeleted', 'whenScaled'] as const).filter(
    (field) => was[field] !== is[field],
  );
  return changed
    .map((field) => ` Its ${field} is ${is[field]} now, and was ${was[field]}.`)
    .join('');
}

export function outcomeOf(plan: Plan, side: Side): Pick<Action, 'reason' | 'message'> {
  const name = describe(plan.workload.before);
  const isResize = workOf(plan) === 'resize';
  if (side === 'before') {
    const message = isResize
      ? `${name} has ${traitsOf(plan, side)} again. Its claims cannot shrink, and keep their new size.`
      : `${name} has its old labels and selector again.`;
    return { reason: 'RelabelRolledBack', message };
  }
  const change = isResize
    ? `has ${traitsOf(plan, side)}`
    : `is relabelled (${editsText(plan.edits) || 'selector only'})`;
  const message = `${name} ${change}, and no pod was restarted.`;
  return { reason: isResize ? 'Resized' : 'Relabelled', message };
}
