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
import { readBelongings, type Belonging } from './belongings.ts';
import { handsDownTerms, readHeritage, type Heritage } from './heirs.ts';
import { hasFinalizer, requestAnnotation, teardownRecord } from './record.ts';
import type { Order } from './request.ts';

export interface View extends Heritage {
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
  /** The other claims that would go with it, or may. */
  belongings: Belonging[];
}

/** The view of a workload that exists. */
export type Found<Kind extends Workload = Workload> = View & { workload: Kind };

export function isOfSet(view: View): view is Found<StatefulSet> {
  return view.workload?.kind === 'StatefulSet';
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

export function deletesClaims(workload: Workload | undefined): boolean {
  if (workload?.kind !== 'StatefulSet' || !workload.spec?.volumeClaimTemplates?.length)
    return false;
  return retentionOf(workload).whenDeleted === 'Delete';
}

/** Whether a teardown writes to the volumes of a set's claims: they go with it, or their terms do. */
export function protectsClaims(workload: Workload | undefined): boolean {
  return deletesClaims(workload) || handsDownTerms(workload);
}

/** Whether a set of the key's name may have, or have had, this claim. */
export function fitsSet({ kind, name }: Key, claim: KubeObject): boolean {
  return kind === 'StatefulSet' && setNamesFor(claim.metadata.name).includes(name);
}

function holdsOf(key: Key, claims: KubeObject[]): TeardownHold[] {
  return claims
    .flatMap((claim) => (fitsSet(key, claim) && teardownHoldOf(claim)) || [])
    .filter(({ set }) => set === key.name);
}

/** A controller makes the claims for a new spec before it reports that spec as observed. */
const versionOf = (one?: Workload): string =>
  JSON.stringify([
    one?.metadata.uid,
    one?.metadata.generation,
    one?.kind === 'StatefulSet' && isObserved(one),
  ]);

/** Pods come after their controllers, so that all that a controller made before it saw 0 replicas are in the list. */
async function withParts(reader: Reader, view: View, holds: TeardownHold[]): Promise<View> {
  const { workload, key } = view;
  const hasLeftovers = holds.some(({ setUid }) => setUid !== workload?.metadata.uid);
  const labels = workload && selectorOf(workload);
  const query = { namespace: key.namespace, lean: true };
  const isOwn = (object: KubeObject): boolean =>
    workload !== undefined && isOwnedBy(object, workload);
  const replicaSets =
    workload?.kind === 'Deployment' ? await reader.list('ReplicaSet', { ...query, labels }) : [];
  const jobs = workload?.kind === 'CronJob' ? await reader.list('Job', query) : [];
  const pods =
    workload || hasLeftovers
      ? await reader.list('Pod', { ...query, labels: hasLeftovers ? undefined : labels })
      : [];
  return { ...view, replicaSets: replicaSets.filter(isOwn), jobs: jobs.filter(isOwn), pods };
}

/** Reads the workload again, with its disks and its pods. Undefined if it has changed meanwhile. */
async function readWhole(
  reader: Reader,
  first: View,
  everyClaim: KubeObject[],
  context: Context,
): Promise<View | undefined> {
  const { key } = first;
  const names = everyClaim.filter((one) => fitsSet(key, one)).map(({ metadata }) => metadata.name);
  const protects = protectsClaims(first.workload);
  const needs = { hold: protects, revisions: () => true, volume: () => protects };
  const disks = await readDisks(
    reader,
    { namespace: key.namespace, claims: names },
    context,
    needs,
  );
  const set = disks.sets.find(({ metadata }) => metadata.name === key.name);
  const workload = names.length > 0 ? set : first.workload;
  // It may have made more claims meanwhile, or another worker may have guarded and deleted it.
  if (versionOf(workload) !== versionOf(first.workload)) return undefined;

  const claims = [...disks.claims.values()];
  const revisions = claims[0]?.revisions?.filter((one) => workload && isOwnedBy(one, workload));
  const seen = {
    ...first,
    workload,
    namespace: disks.namespace,
    claims,
    revisions: revisions ?? [],
  };
  const view = await withParts(reader, seen, holdsOf(key, everyClaim));
  if (!workload) return view;
  return {
    ...view,
    belongings: await readBelongings(reader, { ...view, workload }, everyClaim, context),
    ...(await readHeritage(reader, workload, context)),
  };
}

const noParts = { replicaSets: [], jobs: [], pods: [], claims: [], revisions: [], belongings: [] };

/** The workload and the metadata of the namespace's claims show whether there is anything to do. */
export async function readView(
  key: Key,
  reader: Reader,
  context: Context,
  order?: Order,
): Promise<View> {
  const first = { ...noParts, key, workload: await readWorkload(reader, key) };
  const isAsked = first.workload !== undefined && isConcerned(first.workload);
  const isBusy = isAsked || (order ?? context.memory) !== undefined;
  if (context.survey ? !isAsked : !isBusy && key.kind !== 'StatefulSet') return first;
  const query = { namespace: key.namespace, lean: true };
  const everyClaim = await reader.listMetadata('PersistentVolumeClaim', query);
  if (!isBusy && holdsOf(key, everyClaim).length === 0) return first;
  const view = await readWhole(reader, first, everyClaim, { ...context, memory: undefined });
  return view ?? readView(key, reader, context, order);
}

/** The workload's pods that still run or are stopping. */
export function livePods({ workload, pods, replicaSets, jobs }: Found): Pod[] {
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
