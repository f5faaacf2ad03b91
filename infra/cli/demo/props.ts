import type { Labels, Manifest, PodSpec } from '../../../functions/shared/kubernetes/objects.ts';
import type { Stage } from './stage.ts';

export interface WorkloadOptions {
  replicas: number;
  labels?: Labels;
  annotations?: Record<string, string>;
  container?: Partial<PodSpec['containers'][number]>;
  spec?: object;
}

/** Creates a workload, and waits for its pods. */
export async function deploy(
  stage: Stage,
  kind: 'Deployment' | 'StatefulSet',
  namespace: string,
  name: string,
  options: WorkloadOptions,
): Promise<void> {
  const { replicas, labels = { app: name }, annotations } = options;
  const container = {
    name,
    image: `${stage.attached.sandbox.registry}/${name}:1`,
    ...options.container,
  };
  const template = { metadata: { labels }, spec: { containers: [container] } };
  const object: Manifest = {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, namespace, labels, annotations },
    spec: { replicas, selector: { matchLabels: labels }, template, ...options.spec },
  };
  await stage.create(object);
  await settle(stage, kind, namespace, name);
}

/** Waits until a workload's controller has seen its spec, and it has just the ready pods that it asks for. */
export function settle(
  stage: Stage,
  kind: 'Deployment' | 'StatefulSet',
  namespace: string,
  name: string,
): Promise<void> {
  async function isSettled(): Promise<unknown> {
    const { metadata, spec, status } = (await stage.cluster.get(kind, namespace, name)) ?? {};
    const counts = [status?.replicas, status?.readyReplicas, status?.updatedReplicas];
    const isObserved = status?.observedGeneration === metadata?.generation;
    // The status is what a failure then shows.
    return (isObserved && counts.every((count) => count === spec?.replicas)) || status;
  }
  return stage.reach(`${kind} ${namespace}/${name} is ready`, isSettled, true);
}

/** A StatefulSet named `db` with one claim for each pod. */
export function deployDatabase(
  stage: Stage,
  namespace: string,
  replicas: number,
  policy: object,
): Promise<void> {
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '100Gi' } } };
  const spec = {
    serviceName: 'db',
    persistentVolumeClaimRetentionPolicy: policy,
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }],
  };
  return deploy(stage, 'StatefulSet', namespace, 'db', { replicas, spec });
}

/** Each claim of a namespace with the kinds of its owners: `data-db-0:StatefulSet`, or just its name. */
export async function claimsIn({ cluster }: Stage, namespace: string): Promise<string[]> {
  const claims = await cluster.list('PersistentVolumeClaim', { namespace });
  return claims.map(({ metadata }) =>
    [metadata.name, ...(metadata.ownerReferences ?? []).map(({ kind }) => kind)].join(':'),
  );
}

/** Each volume that was made for a namespace: `data-db-0 Bound Delete`. */
export async function volumesOf({ cluster }: Stage, namespace: string): Promise<string[]> {
  const volumes = await cluster.list('PersistentVolume');
  return volumes
    .filter(({ spec }) => spec?.claimRef?.namespace === namespace)
    .map(({ spec, status }) =>
      [spec?.claimRef?.name, status?.phase, spec?.persistentVolumeReclaimPolicy].join(' '),
    )
    .sort();
}
