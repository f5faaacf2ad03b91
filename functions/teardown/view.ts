import type { Context, Key } from '../shared/chores/chore.ts';
import {
  hasEnded,
  isObserved,
  isOwnedBy,
  isTerminating,
  type KubeObject,
  type Objects,
  type Pod,
  type StatefulSet,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { retentionOf, setNamesFor } from '../shared/storage/claim/membership.ts';
import { isTemporary } from '../shared/storage/claim/owners.ts';
import { teardownHoldOf, type TeardownHold } from '../shared/storage/claim/records.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { readDisks } from '../shared/storage/read.ts';
import {
  isPodOfDeployment,
  isRevision,
  readWorkload,
  selectorOf,
  type Workload,
} from '../shared/workloads/workload.ts';
import { belongingNames } from './belongings.ts';
import { hasFinalizer, requestAnnotation, teardownRecord } from './record.ts';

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
  belongings: ClaimFacts[];
}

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

function holdsOn(claims: KubeObject[], setName: string): TeardownHold[] {
  return claims
    .flatMap((claim) => teardownHoldOf(claim) ?? [])
    .filter(({ set }) => set === setName);
}

/** A controller makes the claims for a new spec before it reports that spec as observed. */
const versionOf = (one?: Workload): string =>
  JSON.stringify([
    one?.metadata.uid,
    one?.metadata.generation,
    one?.kind === 'StatefulSet' && isObserved(one),
  ]);

/** Pods come after their controllers, so that all that a controller made before it saw 0 replicas are in the list. */
async function readParts(
  reader: Reader,
  { namespace }: Key,
  workload: Workload | undefined,
  hasLeftovers: boolean,
): Promise<Pick<View, 'replicaSets' | 'jobs' | 'pods'>> {
  const labels = workload && selectorOf(workload);
  const query = { namespace, lean: true };
  const isOwn = (object: KubeObject): boolean =>
    workload !== undefined && isOwnedBy(object, workload);
  const replicaSets =
    workload?.kind === 'Deployment' ? await reader.list('ReplicaSet', { ...query, labels }) : [];
  const jobs = workload?.kind === 'CronJob' ? await reader.list('Job', query) : [];
  const pods =
    workload || hasLeftovers
      ? await reader.list('Pod', { ...query, labels: hasLeftovers ? undefined : labels })
      : [];
  return { replicaSets: replicaSets.filter(isOwn), jobs: jobs.filter(isOwn), pods };
}

async function readBelongings(
  reader: Reader,
  view: View,
  everyClaim: KubeObject[],
  context: Context,
): Promise<ClaimFacts[]> {
  const { workload, key, replicaSets, jobs } = view;
  if (!workload) return [];
  const parts = [...replicaSets, ...jobs];
  const pods = view.pods.filter((pod) => [workload, ...parts].some((one) => isOwnedBy(pod, one)));
  const claims = belongingNames(workload, parts, pods, everyClaim);
  if (claims.length === 0) return [];
  const needs = { hold: true, volume: ({ claim }: ClaimFacts) => !isTemporary(claim) };
  const disks = await readDisks(
    reader,
    { namespace: key.namespace, claims },
    { ...context, memory: undefined },
    needs,
  );
  return [...disks.claims.values()].filter(({ claim }) => !isTemporary(claim));
}

/** The workload and the namespace's claims' metadata show whether there is anything to do. Then it is read again with its claims. */
export async function readView(
  key: Key,
  reader: Reader,
  context: Context,
  order?: Order,
): Promise<View> {
  const { namespace, name } = key;
  const first = await readWorkload(reader, key);
  const idle = {
    key,
    workload: first,
    replicaSets: [],
    jobs: [],
    pods: [],
    claims: [],
    revisions: [],
    belongings: [],
  };
  const isAsked = first !== undefined && isConcerned(first);
  const isBusy = isAsked || (order ?? context.memory) !== undefined;
  const isSet = key.kind === 'StatefulSet';
  if (context.survey ? !isAsked : !isBusy && !isSet) return idle;
  const everyClaim = await reader.listMetadata('PersistentVolumeClaim', { namespace, lean: true });
  // Those that a set of this name may have or have had.
  const named = everyClaim.filter(
    ({ metadata }) => isSet && setNamesFor(metadata.name).includes(name),
  );
  const holds = holdsOn(named, name);
  if (!isBusy && holds.length === 0) return idle;

  const scope = { namespace, claims: named.map(({ metadata }) => metadata.name) };
  const needs = {
    hold: deletesClaims(first),
    revisions: () => true,
    volume: () => deletesClaims(first),
  };
  const disks = await readDisks(reader, scope, { ...context, memory: undefined }, needs);
  const workload =
    named.length > 0 ? disks.sets.find(({ metadata }) => metadata.name === name) : first;
  // It may have made more claims meanwhile, or another worker may have guarded and deleted it.
  if (versionOf(workload) !== versionOf(first)) return readView(key, reader, context, order);

  const claims = [...disks.claims.values()];
  const view: View = {
    ...idle,
    ...(await readParts(
      reader,
      key,
      workload,
      holds.some(({ setUid }) => setUid !== workload?.metadata.uid),
    )),
    workload,
    namespace: disks.namespace,
    claims,
    revisions: claims[0]?.revisions?.filter((one) => workload && isOwnedBy(one, workload)) ?? [],
  };
  return { ...view, belongings: await readBelongings(reader, view, everyClaim, context) };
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
