import { statePrefix } from '../../../../../events/names.ts';
import { isLabelKey, isLabelValue } from '../../../../../events/settings.ts';
import type {
  KubeObject,
  Labels,
  LabelSelector,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  matchesSelector,
  selectorKeys,
  selectorText,
} from '../../../../../functions/shared/kubernetes/selectors.ts';
import { revisionLabel } from '../../../../../functions/shared/workloads/workload.ts';
import {
  editsBetween,
  entryOf,
  follow,
  selectorIn,
  sizeWords,
  templateIn,
  tidy,
  withLabels,
  type Change,
  type Sizes,
  type Subject,
} from '../../../../../functions/relabel/index.ts';

/** A label's new value, or undefined to remove it. */
export type Assignment = [key: string, value: string | undefined];

export type Goal =
  | { type: 'changes'; assignments: Assignment[]; joinSelector: boolean }
  /** `release` has all the objects that came with the manifest. */
  | { type: 'manifest'; manifest: Subject; release?: KubeObject[] }
  | { type: 'sizes'; sizes: Sizes };

export interface Request {
  goal: Goal;
  dependents: 'refuse' | 'update' | 'leave';
  /** The user vouches that Argo CD or Flux will not put the old object back. */
  gitOpsSuspended: boolean;
  policyDelay: number;
}

/** What a goal means for one workload. */
export interface Target extends Change {
  selector: LabelSelector;
  podLabels: Labels;
  ownLabels: Labels;
}

/** Reads `key=value` or `key-`, as `kubectl label` does. */
export function parseAssignment(text: string): Assignment | undefined {
  const equals = text.indexOf('=');
  if (equals < 0)
    return text.endsWith('-') && isLabelKey(text.slice(0, -1))
      ? [text.slice(0, -1), undefined]
      : undefined;
  const [key, value] = [text.slice(0, equals), text.slice(equals + 1)];
  return isLabelKey(key) && isLabelValue(value) ? [key, value] : undefined;
}

const managedKeys = [
  revisionLabel,
  'pod-template-generation',
  'controller-revision-hash',
  'controller.kubernetes.io/hash',
  'statefulset.kubernetes.io/pod-name',
  'apps.kubernetes.io/pod-index',
];

function isManagedLabel(key: string): boolean {
  return managedKeys.includes(key) || key.startsWith(statePrefix);
}

/** The same for the same goal, in whatever order its labels were given. */
export function goalText(goal: Goal): string {
  const spell = (assignments: Assignment[]): string =>
    assignments
      .map(([key, value]) => (value === undefined ? `${key}-` : `${key}=${value}`))
      .sort()
      .join(' ');
  if (goal.type === 'sizes') return `resize ${sizeWords(goal.sizes).join(' ')}`;
  if (goal.type === 'changes')
    return spell(goal.assignments) + (goal.joinSelector ? ' --join-selector' : '');
  const selector = selectorText(selectorIn(goal.manifest)).split(',').sort().join(',');
  return `-f, with the selector ${selector} and the labels ${spell(Object.entries(podLabelsOf(goal.manifest)))}`;
}

export const podLabelsOf = (workload: Subject): Labels =>
  templateIn(workload).metadata?.labels ?? {};

const isSelectedBy = (workload: Subject, key: string): boolean =>
  selectorKeys(selectorIn(workload)).includes(key);

function targetOfChanges(workload: Subject, assignments: Assignment[], joins: boolean): Target {
  const podLabels = withLabels(podLabelsOf(workload), assignments);
  const edits = editsBetween(podLabelsOf(workload), podLabels);
  // A label that the pods have already counts as added if it is named again with the same value.
  const added = assignments.filter(
    ([key]) => !isSelectedBy(workload, key) && entryOf(edits, key)?.before === undefined,
  );
  const change = { edits, replacements: withLabels({}, added) };
  const followed = follow(selectorIn(workload), change);
  const joining = joins ? assignments.filter(([, value]) => value !== undefined) : [];
  return {
    ...change,
    podLabels,
    selector: tidy({ ...followed, matchLabels: withLabels(followed.matchLabels, joining) }),
    ownLabels: withLabels(workload.metadata.labels, assignments),
  };
}

function targetOfManifest(workload: Subject, manifest: Subject): Target {
  const [labels, podLabels] = [podLabelsOf(workload), podLabelsOf(manifest)];
  const edits = editsBetween(labels, podLabels);
  const wanted = tidy(selectorIn(manifest));
  const newlySelected = Object.entries(wanted.matchLabels ?? {}).filter(
    ([key]) => !isSelectedBy(workload, key),
  );
  const added = Object.entries(podLabels).filter(([key]) => entryOf(labels, key) === undefined);
  const removed = Object.keys(edits).filter((key) => entryOf(podLabels, key) === undefined);
  return {
    edits,
    replacements: Object.fromEntries(newlySelected.length > 0 ? newlySelected : added),
    podLabels,
    selector: wanted,
    ownLabels: withLabels(workload.metadata.labels, [
      ...removed.map((key): Assignment => [key, undefined]),
      ...Object.entries(manifest.metadata.labels ?? {}),
    ]),
  };
}

export function targetOf(workload: Subject, goal: Goal): Target {
  if (goal.type === 'manifest') return targetOfManifest(workload, goal.manifest);
  return goal.type === 'changes'
    ? targetOfChanges(workload, goal.assignments, goal.joinSelector)
    : targetOfChanges(workload, [], false);
}

/** What is wrong with a target by itself, whatever else is in the cluster. */
export function faultsOf(target: Target, workload: Subject, goal: Goal): string[] {
  const { edits, selector, podLabels } = target;
  const named = goal.type === 'changes' ? goal.assignments.map(([key]) => key) : [];
  const joined = selectorKeys(selector).filter((key) => !isSelectedBy(workload, key));
  const faults = [...new Set([...named, ...Object.keys(edits), ...joined])]
    .filter(isManagedLabel)
    .map((key) => `the label ${key} is managed by a controller. Leave it out`);
  if (selectorKeys(selector).length === 0)
    faults.push('its selector would be empty. Add a label to take the place of the removed one');
  else if (!matchesSelector(selector, podLabels)) {
    faults.push(
      `the selector ${selectorText(selector)} would not match its own pods. Give a matching selector and labels with -f`,
    );
  }
  return faults;
}
