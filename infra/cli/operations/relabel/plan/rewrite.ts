import { isDeepStrictEqual } from 'node:util';
import { valueAt } from '../../../../../functions/shared/kubernetes/json.ts';
import type {
  Labels,
  PodTemplate,
  StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  matchesSelector,
  selectorKeys,
} from '../../../../../functions/shared/kubernetes/selectors.ts';
import { copyOf } from '../../../../../functions/shared/kubernetes/writes.ts';
import { revisionLabel } from '../../../../../functions/shared/workloads/workload.ts';
import {
  entryOf,
  follow,
  followLabels,
  placementRules,
  renamedOwnership,
  setSizes,
  templateIn,
  withLabels,
  type Plan,
  type Revision,
  type Rule,
  type Subject,
} from '../../../../../functions/relabel/index.ts';
import type { Assignment, Target, Goal } from './request.ts';

const hashLabel = 'controller.kubernetes.io/hash';

/** An object as the journal keeps it. */
export function recorded<Recorded extends Subject | Revision>(object: Recorded): Recorded {
  return copyOf({ ...object, status: undefined });
}

/** An older revision keeps a value of its own, unless the selector needs another. */
function relabelled(labels: Labels | undefined, { edits, selector, podLabels }: Target): Labels {
  const inherited = Object.entries(edits).filter(
    ([key, { before }]) => entryOf(labels, key) === before,
  );
  const keys = [...inherited.map(([key]) => key), ...selectorKeys(selector)];
  return withLabels(
    labels,
    keys.map((key): Assignment => [key, entryOf(podLabels, key)]),
  );
}

type Relabelling = Record<'before' | 'after', Labels | undefined>;

/** `offered` is the manifest's wording of the rule. Taking it lets the manifest apply without a restart. */
function followSelector(rule: Rule, labels: Relabelling, target: Target, offered?: Rule): void {
  const own = rule.labelSelector;
  if (!own || !matchesSelector(own, labels.before) || matchesSelector(own, labels.after)) return;
  const theirs = offered?.labelSelector;
  const next = theirs && matchesSelector(theirs, labels.after) ? theirs : follow(own, target);
  if (selectorKeys(next).length > 0) rule.labelSelector = next;
}

function followKeys(rule: Rule, { before, after }: Relabelling, target: Target): void {
  // The API server rejects a pod that has a key both here and in the rule's selector.
  const replacements = Object.keys(target.replacements).filter(
    (key) => !selectorKeys(rule.labelSelector ?? {}).includes(key),
  );
  const isRemoved = (key: string): boolean =>
    entryOf(before, key) !== undefined && entryOf(after, key) === undefined;
  for (const field of ['matchLabelKeys', 'mismatchLabelKeys'] as const) {
    const keys = rule[field];
    if (!keys?.some(isRemoved)) continue;
    const next = [...new Set(keys.flatMap((key) => (isRemoved(key) ? replacements : key)))];
    rule[field] = next.length > 0 ? next : undefined;
  }
}

/** Relabels a template, and keeps its placement rules about its own pods true. */
function rewriteTemplate(template: PodTemplate, target: Target, goal: Goal): void {
  const before = template.metadata?.labels;
  const labels = { before, after: relabelled(before, target) };
  template.metadata = { ...template.metadata, labels: labels.after };
  const offered = goal.type === 'manifest' ? placementRules(templateIn(goal.manifest).spec) : [];
  for (const { path, rule } of placementRules(template.spec)) {
    const theirs = offered.find((other) => isDeepStrictEqual(other.path, path));
    followSelector(rule, labels, target, theirs?.rule);
    followKeys(rule, labels, target);
  }
}

type ClaimTemplates = NonNullable<NonNullable<StatefulSet['spec']>['volumeClaimTemplates']>;

const claimTemplatesOf = (workload: Subject): ClaimTemplates =>
  workload.kind === 'StatefulSet' ? (workload.spec?.volumeClaimTemplates ?? []) : [];

/** Their labels are as immutable as the selector, and a chart renames them along with it. */
function rewriteClaimTemplates(draft: Subject, target: Target, goal: Goal): void {
  const offered = goal.type === 'manifest' ? claimTemplatesOf(goal.manifest) : [];
  for (const { metadata = {} } of claimTemplatesOf(draft)) {
    const theirs = offered.find((template) => template.metadata?.name === metadata.name)?.metadata;
    metadata.labels = theirs ? theirs.labels : followLabels(metadata.labels, target);
    if (Object.keys(metadata.labels ?? {}).length === 0) delete metadata.labels;
  }
}

export function rewriteWorkload(before: Subject, target: Target, goal: Goal): Subject {
  const after = copyOf(before);
  if (goal.type === 'sizes') {
    if (after.kind === 'StatefulSet') setSizes(after, goal.sizes);
    return after;
  }
  after.metadata.labels = target.ownLabels;
  rewriteTemplate(templateIn(after), target, goal);
  if (after.kind === 'ReplicationController')
    after.spec = { ...after.spec, selector: target.selector.matchLabels };
  else if (after.spec) after.spec.selector = target.selector;
  rewriteClaimTemplates(after, target, goal);
  after.metadata.managedFields = renamedOwnership(before, after);
  return copyOf(after);
}

function rewriteRevision(before: Revision, target: Target, goal: Goal): Revision {
  const after = copyOf(before);
  after.metadata.labels = relabelled(before.metadata.labels, target);
  rewriteTemplate(templateIn(after), target, goal);
  if (after.kind === 'ReplicaSet' && after.spec) {
    const hash: Assignment = [revisionLabel, before.metadata.labels?.[revisionLabel]];
    after.spec.selector = {
      ...target.selector,
      matchLabels: withLabels(target.selector.matchLabels, [hash]),
    };
  }
  // A StatefulSet's controller takes revisions for different if both hashes are numbers and differ.
  if (/^\d{1,9}$/.test(after.metadata.labels[hashLabel] ?? '')) {
    after.metadata.labels = withLabels(after.metadata.labels, [[hashLabel, undefined]]);
  }
  return copyOf(after);
}

/** Whether a revision holds the workload's own template. */
export function isCurrent(revision: Revision, workload: Subject): boolean {
  const essence = (object: Revision | Subject): object => {
    const { metadata, spec } = templateIn(object);
    const labels = withLabels(metadata?.labels, [[revisionLabel, undefined]]);
    return { spec, labels, annotations: metadata?.annotations };
  };
  return isDeepStrictEqual(essence(revision), essence(workload));
}

function numberOf(revision: Revision): number {
  return Number(
    valueAt(revision, 'revision') ??
      revision.metadata.annotations?.['deployment.kubernetes.io/revision'] ??
      0,
  );
}

/**
 * The history with the new labels, oldest first. A revision that would then equal the current one is
 * left out: a Deployment takes the oldest of equals for its own, and would move every pod there.
 */
export function rewriteRevisions(
  revisions: Revision[],
  workload: Plan['workload'],
  target: Target,
  goal: Goal,
): Plan['revisions'] {
  const ordered = revisions.toSorted((one, other) => numberOf(one) - numberOf(other));
  const current = ordered.findLast((revision) => isCurrent(revision, workload.before));
  return ordered.map((revision) => {
    const before = recorded({
      ...revision,
      metadata: { ...revision.metadata, managedFields: undefined },
    });
    if (goal.type === 'sizes') return { before, after: before };
    const after = rewriteRevision(before, target, goal);
    return revision !== current && isCurrent(after, workload.after)
      ? { before }
      : { before, after };
  });
}
