import { isRecord } from '../shared/kubernetes/json.ts';
import type { KubeObject, Labels, LabelSelector } from '../shared/kubernetes/objects.ts';
import { matchesSelector } from '../shared/kubernetes/selectors.ts';

/** A place in an object where pods are selected by label. */
export interface Site {
  path: string[];
  selector: LabelSelector;
  /** Whether it selects among the pods of this namespace. */
  reaches: (namespace: KubeObject) => boolean;
}

/** A NetworkPolicy's peer, an affinity term and a spread constraint, as far as they matter here. */
export interface Rule {
  labelSelector?: LabelSelector;
  podSelector?: LabelSelector;
  namespaces?: string[];
  namespaceSelector?: LabelSelector;
  matchLabelKeys?: string[];
  mismatchLabelKeys?: string[];
}

function at(value: unknown, path: string[]): unknown {
  return path.reduce<unknown>(
    (inner, key) =>
      typeof inner === 'object' && inner !== null ? Reflect.get(inner, key) : undefined,
    value,
  );
}

/** The rules at a path, in which `*` stands for each item of a list. */
function rulesAt(root: unknown, pattern: string[]): { path: string[]; rule: Rule }[] {
  const star = pattern.indexOf('*');
  const found = at(root, star < 0 ? pattern : pattern.slice(0, star));
  if (star < 0) return isRecord(found) ? [{ path: pattern, rule: found }] : [];
  return Array.isArray(found)
    ? found.flatMap((_, index) => rulesAt(root, pattern.with(star, String(index))))
    : [];
}

const placementPatterns = [
  ...['podAffinity', 'podAntiAffinity'].flatMap((side) => [
    ['affinity', side, 'requiredDuringSchedulingIgnoredDuringExecution', '*'],
    ['affinity', side, 'preferredDuringSchedulingIgnoredDuringExecution', '*', 'podAffinityTerm'],
  ]),
  ['topologySpreadConstraints', '*'],
];

/** The affinity terms and spread constraints of a pod spec. Changing one changes the spec. */
export function placementRules(podSpec: unknown): { path: string[]; rule: Rule }[] {
  return placementPatterns.flatMap((pattern) => rulesAt(podSpec, pattern));
}

function siteOf(
  ownNamespace: string | undefined,
  path: string[],
  selector: LabelSelector | undefined,
  rule: Rule = {},
): Site[] {
  const { namespaces = [], namespaceSelector } = rule;
  const reaches = ({ metadata }: KubeObject): boolean => {
    if (namespaces.includes(metadata.name)) return true;
    if (namespaceSelector) return matchesSelector(namespaceSelector, metadata.labels);
    return namespaces.length === 0 && metadata.name === ownNamespace;
  };
  return selector ? [{ path, selector, reaches }] : [];
}

export function placementSites(namespace: string | undefined, podSpec: unknown): Site[] {
  return placementRules(podSpec).flatMap(({ path, rule }) =>
    siteOf(namespace, path, rule.labelSelector, rule),
  );
}

/** The selectors of a Service, a PodDisruptionBudget or a NetworkPolicy. */
export function dependentSites(object: KubeObject): Site[] {
  if (object.kind !== 'NetworkPolicy') {
    const path = ['spec', 'selector'];
    const isAlias = at(object, ['spec', 'type']) === 'ExternalName';
    return isAlias ? [] : siteOf(object.metadata.namespace, path, selectorAt(object, path));
  }
  const patterns = [
    ['spec'],
    ['spec', 'ingress', '*', 'from', '*'],
    ['spec', 'egress', '*', 'to', '*'],
  ];
  return patterns
    .flatMap((pattern) => rulesAt(object, pattern))
    .flatMap(({ path, rule }) =>
      siteOf(object.metadata.namespace, [...path, 'podSelector'], rule.podSelector, rule),
    );
}

export function selectorAt(object: KubeObject, path: string[]): LabelSelector | undefined {
  const value = at(object, path);
  if (!isRecord(value)) return undefined;
  return object.kind === 'Service' ? { matchLabels: value as Labels } : value;
}

export function setSelectorAt(draft: KubeObject, path: string[], selector: LabelSelector): void {
  const parent = at(draft, path.slice(0, -1));
  const value = draft.kind === 'Service' ? selector.matchLabels : selector;
  if (isRecord(parent)) parent[path.at(-1) ?? ''] = value;
}
