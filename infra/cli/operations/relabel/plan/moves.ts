import type { Labels, LabelSelector } from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  matchesSelector,
  selectorKeys,
} from '../../../../../functions/shared/kubernetes/selectors.ts';
import { entryOf, follow, tidy, type Change } from '../../../../../functions/relabel/index.ts';

/** One of the workload's pods, or its template, at each stage of the relabel. */
export interface PodStages {
  before: Labels;
  both: Labels;
  after: Labels;
}

export interface Move {
  during: LabelSelector;
  after: LabelSelector;
}

/** A pod has one value for a key, so while that changes, only the temporary mark can stand in for it. */
function bridge(after: LabelSelector, { edits }: Change, mark: Labels): LabelSelector {
  const previous = (key: string): string | undefined => entryOf(edits, key)?.before;
  const equal = Object.entries(after.matchLabels ?? {});
  const steady = equal.filter(([key]) => previous(key) === undefined);
  const matchExpressions = after.matchExpressions?.map((requirement) => {
    const value = requirement.operator === 'In' ? previous(requirement.key) : undefined;
    return value === undefined
      ? requirement
      : { ...requirement, values: [...new Set([...(requirement.values ?? []), value])] };
  });
  return tidy({
    matchLabels: { ...Object.fromEntries(steady), ...(steady.length < equal.length && mark) },
    matchExpressions,
  });
}

/**
 * How a selector goes along with the pods so that it selects them at every moment, and the same
 * other pods throughout; or why it cannot.
 */
export function moveFor(
  before: LabelSelector,
  change: Change,
  mark: Labels,
  stages: PodStages[],
  others: { name: string; labels: Labels }[],
): Move | string {
  const after = follow(before, change);
  if (selectorKeys(after).length === 0) return 'no label would be left to select by';
  const during = bridge(after, change, mark);
  const selects = (selector: LabelSelector, labels: Labels): boolean =>
    matchesSelector(selector, { ...labels, ...mark });
  const isKept = (pod: PodStages): boolean =>
    selects(before, pod.both) &&
    selects(during, pod.both) &&
    selects(during, pod.after) &&
    selects(after, pod.after);
  if (!stages.filter((pod) => matchesSelector(before, pod.before)).every(isKept))
    return 'it excludes one of the new labels';

  for (const { name, labels } of others) {
    const was = matchesSelector(before, labels);
    if ([during, after].every((selector) => matchesSelector(selector, labels) === was)) continue;
    return was ? `it would drop the pods of ${name}` : `it would take in the pods of ${name}`;
  }
  return { during, after };
}
