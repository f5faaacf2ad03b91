import { settingPrefix } from '../../events/names.ts';
import type { Context, Key } from '../shared/chores/chore.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { retentionOf, setNamesFor } from '../shared/storage/claim/membership.ts';
import { readClaims, readVolumes } from '../shared/storage/read.ts';
import { holdOf } from '../shared/storage/claim/records.ts';
import { ignoreForbidden } from '../shared/kubernetes/errors.ts';
import {
  hasEnded,
  isOwnedBy,
  isTerminating,
  type KubeObject,
  type Objects,
  type Pod,
  type StatefulSet,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import {
  isPodOfDeployment,
  isRevision,
  readWorkload,
  selectorOf,
  type Workload,
} from '../shared/workloads/workload.ts';
import { readBelongings } from './belongings.ts';
import { hasFinalizer, teardownRecord } from './record.ts';

/** What the command asks for, in place of the setting. It binds only the object with this UID. */
export interface Order {
  uid: string;
  cancel: boolean;
}

export interface View {
  key: Key;
  workload?: Workload;
  /** Undefined, and the lists empty, where there is nothing to do. */
  namespace?: KubeObject;
  /** For a Deployment: its own. */
  replicaSets: Objects['ReplicaSet'][];
  /** For a CronJob: its own. */
  jobs: Objects['Job'][];
  /** Those that the selector matches; all if an earlier set left guards. */
  pods: Pod[];
  /** For a StatefulSet: those whose names fit its own. */
  claims: ClaimFacts[];
  /** For a StatefulSet that has claim templates: the metadata of its own. */
  revisions: KubeObject[];
  /** The other claims that would go with it. */
  belongings?: ClaimFacts[];
}

export const requestAnnotation = `${settingPrefix}teardown`;

/** Whether a teardown is asked for or under way. A Deployment's annotations are copied to its revisions. */
export function isConcerned(object: KubeObject): boolean {
  const { annotations = {} } = object.metadata;
  return (
    !isRevision(object) &&
    (requestAnnotation in annotations ||
      teardownRecord.annotation in annotations ||
      hasFinalizer(object))
  );
}

function hasClaims(workload: Workload | undefined): workload is StatefulSet {
  return workload?.kind === 'StatefulSet' && (workload.spec?.volumeClaimTemplates ?? []).length > 0;
}

export function deletesClaims(workload: Workload | undefined): boolean {
  return hasClaims(workload) && retentionOf(workload).whenDeleted === 'Delete';
}

/**
 * A glance shows whether there is anything to do. Then the set is read again with its claims, in
 * their safe order. Pods come after their controllers, so that all that a controller made before it
 * saw 0 replicas are in the list.
 */
export async function readView(
  key: Key,
  reader: Reader,
  context: Context,
  order?: Order,
): Promise<View> {
  const { namespace } = key;
  const idle = { key, replicaSets: [], jobs: [], pods: [], claims: [], revisions: [] };
  const glimpsed = await readWorkload(reader, key);
  const isAsked = glimpsed !== undefined && isConcerned(glimpsed);
  if (context.survey && !isAsked) return { ...idle, workload: glimpsed };
  const isBusy = isAsked || order !== undefined || context.memory !== undefined;
  const isSet = key.kind === 'StatefulSet';
  const everyClaim =
    isBusy || isSet
      ? await reader.listMetadata('PersistentVolumeClaim', { namespace, lean: true })
      : [];
  // Those that a set of this name may have or have had.
  const glance = everyClaim.filter(
    ({ metadata }) => isSet && setNamesFor(metadata.name).includes(key.name),
  );
  const holds = glance
    .flatMap((claim) => holdOf(claim) ?? [])
    .filter(({ set }) => set === key.name);
  if (!isBusy && holds.length === 0) return { ...idle, workload: glimpsed };

  const names = glance.map(({ metadata }) => metadata.name);
  const { home, claims, sets } = await readClaims(
    reader,
    { namespace, names },
    context,
    () => true,
  );
  const workload =
    names.length > 0 ? sets.find(({ metadata }) => metadata.name === key.name) : glimpsed;
  // It may have made more claims since the glance, or another worker may have guarded and deleted it.
  const versionOf = (one?: Workload): string =>
    `${one?.metadata.uid ?? ''} ${one?.metadata.generation ?? 0}`;
  if (versionOf(workload) !== versionOf(glimpsed)) return readView(key, reader, context, order);

  const labels = workload && selectorOf(workload);
  const replicaSets =
    workload?.kind === 'Deployment'
      ? await reader.list('ReplicaSet', { namespace, labels, lean: true })
      : [];
  const jobs =
    workload?.kind === 'CronJob' ? await reader.list('Job', { namespace, lean: true }) : [];
  const hasLeftovers = holds.some(({ setUid }) => setUid !== workload?.metadata.uid);
  const pods =
    workload || hasLeftovers
      ? await reader.list('Pod', {
          namespace,
          labels: hasLeftovers ? undefined : labels,
          lean: true,
        })
      : [];
  const all = [...claims.values()];
  const isOwn = (object: KubeObject): boolean =>
    workload !== undefined && isOwnedBy(object, workload);
  const view = {
    key,
    workload,
    namespace: home,
    replicaSets: replicaSets.filter(isOwn),
    jobs: jobs.filter(isOwn),
    pods,
    claims: all,
    revisions: all[0]?.revisions?.filter(isOwn) ?? [],
  };
  if (!workload) return view;
  // Whoever may not read volumes can still tear down, but no volume then counts as protected.
  if (deletesClaims(workload) && (order || isTerminating(workload)))
    await readVolumes(reader, all).catch(ignoreForbidden);
  const parts = [...view.replicaSets, ...view.jobs];
  const ownPods = pods.filter((pod) => [workload, ...parts].some((one) => isOwnedBy(pod, one)));
  const belongings = await readBelongings(
    reader,
    workload,
    [...parts, ...ownPods],
    everyClaim,
    context,
  );
  return { ...view, belongings };
}

/** The workload's pods that still run or are stopping. */
export function livePods(workload: Workload, { pods, replicaSets, jobs }: View): Pod[] {
  return pods.filter((pod) => {
    // An evicted pod still holds up a StatefulSet's scale-down.
    if (workload.kind === 'StatefulSet') return isOwnedBy(pod, workload);
    // A ReplicaSet leaves evicted and finished pods for the garbage collector.
    if (!isTerminating(pod) && hasEnded(pod)) return false;
    if (workload.kind === 'CronJob') return jobs.some((job) => isOwnedBy(pod, job));
    if (workload.kind !== 'Deployment') return isOwnedBy(pod, workload);
    if (replicaSets.some((revision) => isOwnedBy(pod, revision))) return true;
    // By name too, because an old ReplicaSet may be pruned while its pods are still stopping.
    return isPodOfDeployment(pod, workload);
  });
}
