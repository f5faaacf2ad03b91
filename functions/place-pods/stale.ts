import type { Finding } from '../shared/chores/chore.ts';
import {
  describe,
  isTerminating,
  refOf,
  type Pod,
  type PodSpec,
} from '../shared/kubernetes/objects.ts';
import { requiredTerms, type AffinityTerm } from '../shared/rollouts/affinity.ts';

function affinityTermsOf(spec: PodSpec | undefined): AffinityTerm[] {
  return (['podAffinity', 'podAntiAffinity'] as const).flatMap((side) => [
    ...requiredTerms(spec, side),
    ...(spec?.affinity?.[side]?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(
      ({ podAffinityTerm }) => podAffinityTerm,
    ),
  ]);
}

function keysOf(term: AffinityTerm): { key: string; operator: string }[] {
  return [
    ...(term.matchLabelKeys ?? []).map((key) => ({ key, operator: 'In' })),
    ...(term.mismatchLabelKeys ?? []).map((key) => ({ key, operator: 'NotIn' })),
  ];
}

export function usesLabelKeys(spec: PodSpec | undefined): boolean {
  const terms = [...affinityTermsOf(spec), ...(spec?.topologySpreadConstraints ?? [])];
  return terms.some((term) => keysOf(term).length > 0);
}

/** `isMerged`: the server is known to have merged the term, so no trace means no label back then. */
function changesFor({ metadata }: Pod, term: AffinityTerm, isMerged: boolean): string[] {
  return keysOf(term).flatMap(({ key, operator }) => {
    const now = metadata.labels?.[key];
    // The server appends its requirement to the user's own.
    const then = term.labelSelector?.matchExpressions?.findLast(
      (one) => one.key === key && one.operator === operator && one.values?.length === 1,
    )?.values?.[0];
    if (now === then || (then === undefined && !isMerged)) return [];
    return `${key} was ${then ?? 'not set'} and is now ${now ?? 'not set'}`;
  });
}

/** A label's value is merged into a pod's selectors once, as the pod is created. */
export function staleAffinity(pod: Pod): Finding[] {
  const isStored = pod.metadata.uid !== '';
  const changes = new Set([
    ...affinityTermsOf(pod.spec).flatMap((term) => changesFor(pod, term, isStored)),
    // Before Kubernetes 1.34, the scheduler merged these each time anew.
    ...(pod.spec?.topologySpreadConstraints ?? []).flatMap((term) => changesFor(pod, term, false)),
  ]);
  if (changes.size === 0 || isTerminating(pod)) return [];
  // No command is offered: a claim that has been deleted, or that the pod owns, would go with the pod.
  const message = `The placement rules of ${describe(pod)} no longer match its labels: ${[...changes].join('; ')}. They cannot be changed, so put the label back or replace the pod.`;
  return [{ reason: 'StaleAffinity', object: refOf(pod), message }];
}
