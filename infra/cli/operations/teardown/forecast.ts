import { formatDuration } from '../../../../events/duration.ts';
import { asksForCopy } from '../../../../functions/protect-objects/index.ts';
import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { groupBy } from '../../../../functions/shared/kubernetes/group-by.ts';
import { describe } from '../../../../functions/shared/kubernetes/objects.ts';
import { retentionOf } from '../../../../functions/shared/storage/claim/membership.ts';
import { termsOf } from '../../../../functions/shared/storage/claim/terms.ts';
import {
  brakeWords,
  claimsAtStake,
  claimsOf,
  fateWithSet,
  goesWithSet,
  stopOrder,
  type NamespaceView,
  type View,
} from '../../../../functions/teardown/index.ts';

const fates = {
  kept: 'kept',
  deleted: 'deleted with it, with an undo',
  leftover: 'quarantined after their grace, unless something wants them',
};

const namesOf = (claims: View['claims']): string =>
  claims.map(({ claim }) => claim.metadata.name).join(', ');

function forecastNamespace(
  { key, namespace, contents }: NamespaceView,
  context: Context,
): string[] {
  if (!namespace || !contents) return [];
  const undo = asksForCopy(namespace, context)
    ? `"kubetender restore ns/${key.name}" brings back its claims, and what its copy has.`
    : 'Without a copy, only its claims can be brought back.';
  const turns = stopOrder(contents)
    .filter((tier) => tier.length > 0)
    .map((tier) => tier.map(({ key: { kind, name } }) => `${kind} ${name}`).join(', '));
  const windows = groupBy(claimsAtStake(contents), (facts) => {
    const { keptBy, undoWindow } = termsOf(facts, context);
    return keptBy ? 'good' : formatDuration(undoWindow);
  });
  return [
    `${describe(key)} is to be deleted. ${undo}`,
    ...(turns.length > 0 ? [`To be stopped first: ${turns.join('; then ')}`] : []),
    ...[...windows].map(
      ([time, some]) => `Claims whose disks are kept for ${time}: ${namesOf(some)}`,
    ),
  ];
}

/** What a teardown will do in all, in lines. A decision shows only its next step. */
export function forecast(view: View | NamespaceView, context: Context): string[] {
  if (!('pods' in view)) return forecastNamespace(view, context);
  const { workload } = view;
  if (!workload) return [];
  const plan = `${describe(workload)} is to be ${brakeWords(workload)}, and deleted once its pods are gone.`;
  const others = [...groupBy(view.belongings, ({ doubt }) => !!doubt)].map(([isInDoubt, some]) =>
    isInDoubt
      ? `Claims to be protected in case it owns them, for their owners cannot be read: ${namesOf(some)}`
      : `Claims that it owns, to be deleted with it or with its pods, with an undo: ${namesOf(some)}`,
  );
  if (workload.kind !== 'StatefulSet') return [plan, ...others];
  const policy = `whenDeleted: ${retentionOf(workload).whenDeleted}`;
  const groups = groupBy(claimsOf({ ...view, workload }), (facts) => {
    const fate = fateWithSet(facts, context);
    return fates[fate === 'deleted' && !goesWithSet(facts, context) ? 'leftover' : fate];
  });
  const lines = [...groups].map(
    ([fate, some]) => `Claims to be ${fate} (${policy}): ${namesOf(some)}`,
  );
  return [plan, ...lines, ...others];
}
