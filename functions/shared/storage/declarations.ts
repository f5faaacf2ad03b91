import type { Config } from '../../../events/config/config.ts';
import type { KubeObject, Metadata } from '../kubernetes/objects.ts';
import { matchesGlob } from '../settings/globs.ts';
import { managerOf } from '../workloads/managers.ts';

// How other tools say that an object is to stay.

/** Databases whose operators leave their claims without owner or user on purpose. Values may be globs. */
export const operatorLabels = [
  'strimzi.io/cluster',
  'cnpg.io/cluster',
  'elasticsearch.k8s.elastic.co/cluster-name',
  'postgres-operator.crunchydata.com/cluster',
  'app.kubernetes.io/managed-by=percona-*',
];

/** JupyterHub keeps a user's claim while their server is stopped. */
export const serverLabel = 'hub.jupyter.org/username';

type Labelled = { metadata: Pick<Metadata, 'labels' | 'annotations'> };

const declarations = [
  ['helm.sh/resource-policy', /keep/i],
  ['argocd.argoproj.io/sync-options', /\b(?:Prune|Delete) *= *(?:false|confirm)/i],
  ['kustomize.toolkit.fluxcd.io/prune', /disabled/i],
] as const;

/** The key by which Helm, Argo CD or Flux is told never to delete it. */
export function declarationOn({
  metadata: { annotations, labels },
}: Labelled): (typeof declarations)[number][0] | undefined {
  if (!annotations && !labels) return undefined;
  return declarations.find(([key, pattern]) =>
    pattern.test(`${annotations?.[key] ?? ''} ${labels?.[key] ?? ''}`),
  )?.[0];
}

/** The tool that keeps an object as a manifest has it. */
export function deployerOf(object: KubeObject): string | undefined {
  const manager = managerOf(object);
  if (manager?.type === 'gitops') return manager.name;
  return object.metadata.annotations?.['meta.helm.sh/release-name'] ? 'Helm' : undefined;
}

/** Whether a label keeps a claim from collection. */
export function isKeepingLabel(key: string, value: string, { claims }: Config): boolean {
  const object = { metadata: { labels: { [key]: value } } };
  const entries = [...claims.protectedLabels, ...operatorLabels, serverLabel];
  return (labelAmong(object, entries) ?? declarationOn(object)) !== undefined;
}

/** The first of `entries`, each `<key>` or `<key>=<glob>`, that the object has as a label. */
export function labelAmong(
  { metadata: { labels } }: Labelled,
  entries: string[],
): string | undefined {
  if (!labels) return undefined;
  return entries.find((entry) => {
    const [key = '', pattern = '*'] = entry.split('=');
    return Object.hasOwn(labels, key) && matchesGlob(pattern, labels[key] ?? '');
  });
}
