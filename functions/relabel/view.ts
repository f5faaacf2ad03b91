import pMap from 'p-map';
import { groupOf, kinds } from '../../events/kinds.ts';
import { notRead, Unknown, type Known } from '../shared/kubernetes/known.ts';
import {
  controllerOf,
  isActive,
  isOwnedBy,
  type KubeObject,
  type LabelSelector,
  type Namespace,
  type Objects,
  type OwnerReference,
  type Pod,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { matchesSelector } from '../shared/kubernetes/selectors.ts';
import { kindIdOf } from '../shared/kubernetes/served.ts';
import { hasForeignOwner, ownersOf } from '../shared/storage/claim/owners.ts';
import type { Disarming } from '../shared/storage/disarm.ts';
import {
  goingOwnersOf,
  listedAmong,
  readOwners,
  unreadOwners,
} from '../shared/storage/ownership.ts';
import type { Belonging, Dependent, Journal, Plan } from './journal.ts';
import { entryOf, type Side } from './labels.ts';
import { markLabel, markOf, namesController } from './marks.ts';
import {
  podControllers,
  revisionKindOf,
  selectorIn,
  type Revision,
  type Subject,
} from './objects.ts';

/** A journal, and the present state of all that it names. */
export interface View extends Journal {
  namespace?: Namespace;
  workload?: Subject;
  revisions: Revision[];
  pods: Pod[];
  dependents: {
    planned: Dependent;
    live: Objects[Dependent['object']['kind']];
    slices: KubeObject[];
  }[];
  belongings: { planned: Belonging; live: KubeObject }[];
  /** The claims, and the owners of claims, that the workload or a revision has come to own since the plan. */
  strays: KubeObject[];
  /** Whether one of the workload's own owners has gone. It is read before the first step, and for the create. */
  hasLostOwner: Known<boolean>;
  /** Belongings that this worker has no means to read. */
  outOfReach: Belonging[];
  /** What the journal has yet to switch off. It is read only while the workload is going, or went unattended. */
  doubt?: Disarming;
}

/** Reads a belonging that is not a claim. */
export type Fetch = (belonging: Belonging) => Promise<KubeObject | undefined | 'out-of-reach'>;

export function controllersIn(view: Pick<View, 'workload' | 'revisions'>): KubeObject[] {
  return view.workload ? [view.workload, ...view.revisions] : view.revisions;
}

/** Whether it is the workload or a revision from before the relabel. */
export function isOriginal({ metadata: { uid } }: KubeObject, plan: Plan): boolean {
  return [plan.workload, ...plan.revisions].some(({ before }) => before.metadata.uid === uid);
}

/** Which labels an incarnation of the workload or a revision has; undefined if it is someone else's. */
export function sideOf(object: KubeObject, { plan, progress }: Journal): Side | undefined {
  if (isOriginal(object, plan)) return 'before';
  const marked = (['before', 'after'] as const).find(
    (one) => markOf(object) === `${plan.id}.${one}`,
  );
  return marked ?? progress.made[object.metadata.uid];
}

/** What the pods have in common at every step, so that one list finds them all. */
function commonLabels({ plan }: Journal): LabelSelector {
  const kept = Object.entries(selectorIn(plan.workload.before).matchLabels ?? {});
  return { matchLabels: Object.fromEntries(kept.filter(([key]) => !entryOf(plan.edits, key))) };
}

/** A StatefulSet adopts only pods that have its name and an ordinal, whatever their labels. */
function hasAdoptableName({ metadata: { name } }: Pod, { workload: { before } }: Plan): boolean {
  return before.kind !== 'StatefulSet' || /^(.*)-\d+$/.exec(name)?.[1] === before.metadata.name;
}

/** The marked pods, and any that joined since: a controller may replace a pod until it is gone. */
function membersAmong(pods: Pod[], controllers: KubeObject[], journal: Journal): Pod[] {
  const { plan } = journal;
  const recorded = [plan.workload, ...plan.revisions].flatMap((one) => [one.before, one.after]);
  const selectors = podControllers(recorded).map(selectorIn);
  const ours = controllers.filter((controller) => sideOf(controller, journal));
  return pods.filter((pod) => {
    if (markOf(pod) === plan.id) return true;
    const controller = controllerOf(pod);
    // Whatever its mark: a journal that was deleted by hand leaves its marks behind.
    if (controller) return ours.some(({ metadata }) => metadata.uid === controller.uid);
    return (
      markOf(pod) === undefined &&
      isActive(pod) &&
      hasAdoptableName(pod, plan) &&
      selectors.some((selector) => matchesSelector(selector, pod.metadata.labels))
    );
  });
}

function isClaim({ object, apiVersion }: Belonging): boolean {
  return object.kind === 'PersistentVolumeClaim' && apiVersion === 'v1';
}

async function readDependents(reader: Reader, { plan }: Journal): Promise<View['dependents']> {
  const found = await pMap(
    plan.dependents,
    async (planned) => {
      const { kind, namespace, name } = planned.object;
      const live = await reader.get(kind, namespace, name);
      const matchLabels = {
        'kubernetes.io/service-name': name,
        'endpointslice.kubernetes.io/managed-by': 'endpointslice-controller.k8s.io',
      };
      const slices =
        kind === 'Service'
          ? await reader.listMetadata('EndpointSlice', { namespace, labels: { matchLabels } })
          : [];
      return live ? [{ planned, live, slices }] : [];
    },
    { concurrency: 8 },
  );
  return found.flat();
}

async function hasLostOwner(reader: Reader, plan: Plan): Promise<Known<boolean>> {
  const { before } = plan.workload;
  const owners = await readOwners(reader, before.metadata.namespace ?? '', [before], 'any');
  const isUnserved = (owner: OwnerReference): boolean =>
    owner.kind !== 'Namespace' && owners.get(kindIdOf(owner)) === undefined;
  if (goingOwnersOf(before, owners).length > 0 || ownersOf(before).some(isUnserved)) return true;
  const [unread] = unreadOwners([before], owners);
  return unread ? new Unknown(`no ${unread.kind} could be read`) : false;
}

/** The deletes of the workload and its revisions would take a reference off these for good. */
async function readStrays(
  reader: Reader,
  { plan, progress }: Journal,
  controllers: KubeObject[],
  claims: KubeObject[],
): Promise<KubeObject[]> {
  if (controllers.length === 0 || progress.steps[0] === 'release') return [];
  const { before } = plan.workload;
  const isOther = (owner: OwnerReference): boolean =>
    owner.kind !== 'Pod' && !namesController(owner, plan);
  const { namespace = '' } = before.metadata;
  const owners = await readOwners(reader, namespace, claims, 'namespaced', isOther);
  const planned = new Map(plan.belongings.map((one) => [one.object.uid, one]));
  function isPlanned(object: KubeObject, { kind, metadata: { name } }: KubeObject): boolean {
    const known = planned.get(object.metadata.uid);
    // Alone, a set's reference to its claim is only a way to lose that.
    if (known?.claimEdits && !hasForeignOwner(object)) return true;
    return known?.owners.some((one) => one.kind === kind && one.name === name) ?? false;
  }
  return [...claims, ...[...owners.keys()].flatMap((id) => listedAmong(owners, id))]
    .filter(({ kind }) => kind !== revisionKindOf(before))
    .filter((one) => controllers.some((owner) => isOwnedBy(one, owner) && !isPlanned(one, owner)));
}

export async function readView(reader: Reader, journal: Journal, fetch: Fetch): Promise<View> {
  const { plan, progress } = journal;
  const { kind, metadata } = plan.workload.before;
  const { name, namespace = '' } = metadata;
  const [step] = progress.steps;
  const needsBelongings = step ? ['protect', 'remove', 'release'].includes(step) : progress.givenUp;
  const wanted = needsBelongings ? plan.belongings : [];
  const labels =
    step === 'release' ? { matchLabels: { [markLabel]: plan.id } } : commonLabels(journal);

  const [pods, claims, others, dependents] = await Promise.all([
    reader.list('Pod', { namespace, labels, lean: true }),
    wanted.length > 0 || step === 'remove'
      ? reader.listMetadata('PersistentVolumeClaim', { namespace })
      : [],
    pMap(wanted, async (planned) => (isClaim(planned) ? undefined : fetch(planned)), {
      concurrency: 8,
    }),
    readDependents(reader, journal),
  ]);
  // Owners are read after what they own, so that one which is missing here is truly gone.
  const [ownNamespace, workload, ...found] = await Promise.all([
    reader.get('Namespace', '', namespace),
    reader.get(kind, namespace, name),
    ...plan.revisions.map(({ before }) => reader.get(before.kind, namespace, before.metadata.name)),
  ]);
  const revisions = found.filter((revision) => revision !== undefined);
  const claimsByUid = new Map(claims.map((claim) => [claim.metadata.uid, claim]));

  return {
    ...journal,
    namespace: ownNamespace,
    workload,
    revisions,
    pods: membersAmong(pods, controllersIn({ workload, revisions }), journal),
    dependents,
    belongings: wanted.flatMap((planned, index) => {
      const live = others[index] ?? claimsByUid.get(planned.object.uid ?? '');
      return typeof live === 'object' && live.metadata.uid === planned.object.uid
        ? [{ planned, live }]
        : [];
    }),
    strays: await readStrays(reader, journal, controllersIn({ workload, revisions }), claims),
    hasLostOwner:
      step === (workload ? 'protect' : 'create') ? await hasLostOwner(reader, plan) : notRead,
    outOfReach: wanted.filter((_, index) => others[index] === 'out-of-reach'),
  };
}

/** What the function may read and write of the things that a workload owns. Secrets are left out. */
export const functionBelongingKinds = [
  'PersistentVolumeClaim',
  'Service',
  'ConfigMap',
  'PodDisruptionBudget',
  'NetworkPolicy',
  'HorizontalPodAutoscaler',
] as const;

type FunctionKind = (typeof functionBelongingKinds)[number];

export function functionKindOf({ object, apiVersion }: Belonging): FunctionKind | undefined {
  return functionBelongingKinds.find(
    (kind) => kind === object.kind && groupOf(kinds[kind].apiVersion) === groupOf(apiVersion),
  );
}
