import { formatDuration } from '../../events/duration.ts';
import { retentionOf } from '../shared/storage/claim/membership.ts';
import { groupBy } from '../shared/kubernetes/group-by.ts';
import { describe } from '../shared/kubernetes/objects.ts';
import { brakeWords } from './brakes.ts';
import { claimsOf, outlookOf } from './claims.ts';
import { claimsAtStake } from './namespace/claims.ts';
import { stopOrder } from './namespace/decide.ts';
import type { NamespaceView } from './namespace/view.ts';
import type { View } from './view.ts';

const fates = {
  kept: 'kept',
  deleted: 'deleted with it',
  leftover: 'quarantined after their grace, unless something wants them',
};

export function forecastNamespace({ key, contents }: NamespaceView): string[] {
  if (!contents) return [];
  const turns = stopOrder(contents)
    .filter((tier) => tier.length > 0)
    .map((tier) => tier.map(({ key: { kind, name } }) => `${kind} ${name}`).join(', '));
  const windows = groupBy(claimsAtStake(contents), ({ settings: { 'undo-window': window } }) =>
    window.invalid ? 'good' : formatDuration(window.value),
  );
  return [
    `${describe(key)} is to be deleted. Only its claims can be brought back.`,
    ...(turns.length > 0 ? [`To be stopped first: ${turns.join('; then ')}`] : []),
    ...[...windows].map(
      ([window, some]) =>
        `Claims whose disks are kept for ${window}: ${some.map(({ claim }) => claim.metadata.name).join(', ')}`,
    ),
  ];
}

/** What a teardown will do in all, in lines. A decision shows only its next step. */
export function forecast(view: View): string[] {
  const { workload } = view;
  if (!workload) return [];
  const plan = `${describe(workload)} is to be ${brakeWords(workload)}, and deleted once its pods are gone.`;
  const owned = (view.belongings ?? []).map(({ claim }) => claim.metadata.name).join(', ');
  const others = owned
    ? [`Claims that it owns, to be deleted with it or with its pods: ${owned}`]
    : [];
  if (workload.kind !== 'StatefulSet') return [plan, ...others];
  const policy = `whenDeleted: ${retentionOf(workload).whenDeleted}`;
  const groups = groupBy(claimsOf(workload, view), (facts) => {
    const outlook = outlookOf(facts);
    return fates[outlook === 'deleted' && facts.mode === 'guarded' ? 'leftover' : outlook];
  });
  const lines = [...groups].map(([fate, some]) => {
    const names = some.map(({ claim }) => claim.metadata.name).join(', ');
    return `Claims to be ${fate} (${policy}): ${names}`;
  });
  return [plan, ...lines, ...others];
}
