import { workloadKinds } from '../../../../../events/kinds.ts';
import { beingRelabelled } from '../../../../../functions/shared/chores/journals.ts';
import type { Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import {
  controllerOf,
  describe,
  hasEnded,
  is,
  isOwnedBy,
  type KubeObject,
  type Labels,
  type Pod,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  isWorkload,
  templateOf,
  type Workload,
} from '../../../../../functions/shared/workloads/workload.ts';
import {
  dependentKinds,
  journalKeyOf,
  placementSites,
  revisionKindOf,
  type Plan,
  type Revision,
  type Site,
  type Subject,
  type Work,
} from '../../../../../functions/relabel/index.ts';
import { readJournal } from '../run.ts';
import { listEverything, type Listed } from './everything.ts';

/** A pod, or a template of pods to come, that is not the workload's. */
export interface Neighbour {
  /** For a message: the pod's controller if it has one. */
  name: string;
  namespace: string;
  labels: Labels;
  isPod: boolean;
  sites: Site[];
}

/** All that a plan is made from. */
export interface Survey {
  workload: Subject;
  revisions: Revision[];
  pods: Pod[];
  /** The workload's own, and all that the plan may reach. */
  namespace?: KubeObject;
  namespaces: KubeObject[];
  /** The other workloads of the namespace, and other Deployments' ReplicaSets. */
  others: Workload[];
  neighbours: Neighbour[];
  /** Every Service and budget of the namespace, and every NetworkPolicy of the cluster. */
  selecting: KubeObject[];
  /** The metadata of every object in the namespace. */
  everything: Listed[];
  /** The plans of the relabels that are under way in the namespace. */
  underWay: Plan[];
}

async function readPlans(cluster: Cluster, namespace: string): Promise<Plan[]> {
  const keys = (await beingRelabelled(cluster, namespace)).map(journalKeyOf);
  const journals = await Promise.all(keys.map((key) => readJournal(cluster, key)));
  return journals.flatMap((journal) => journal?.plan ?? []);
}

function neighbourOf(object: Pod | Workload): Neighbour | undefined {
  const { namespace = '' } = object.metadata;
  const controller = controllerOf(object);
  const isPod = object.kind === 'Pod';
  // A controlled workload's template is its controller's, or an old revision of it.
  if (!isPod && controller) return undefined;
  const { metadata, spec } = (isPod ? object : templateOf(object)) ?? {};
  const name = describe(controller ? { ...controller, namespace } : object);
  const sites = placementSites(namespace, spec);
  return { name, namespace, labels: metadata?.labels ?? {}, isPod, sites };
}

/** Policies and affinity reach across namespaces, so a change of labels reads beyond its own. */
export async function takeSurvey(cluster: Cluster, workload: Subject, work: Work): Promise<Survey> {
  const { namespace = '' } = workload.metadata;
  const isWide = work === 'relabel';
  const reach = isWide ? {} : { namespace };
  const revisionKind = revisionKindOf(workload);
  const candidates = revisionKind ? await cluster.list(revisionKind, { namespace }) : [];
  const revisions = candidates.filter((revision) => isOwnedBy(revision, workload));
  const ours = new Set([workload, ...revisions].map(({ metadata }) => metadata.uid));
  // By UID, because a list whose continue token expires starts over.
  const pods = new Map<string, Pod>();
  const others = new Map<string, Workload>();

  const sort = (object: KubeObject): Neighbour | undefined => {
    if (ours.has(object.metadata.uid)) return undefined;
    if (is('Pod', object)) {
      const isOwn = ours.has(controllerOf(object)?.uid ?? '');
      if (isOwn) pods.set(object.metadata.uid, object);
      return isOwn || hasEnded(object) ? undefined : neighbourOf(object);
    }
    if (!isWorkload(object)) return undefined;
    if (object.metadata.namespace === namespace) others.set(object.metadata.uid, object);
    return neighbourOf(object);
  };
  const [neighbours, selecting, namespaces, everything] = await Promise.all([
    Promise.all(
      ['Pod' as const, ...workloadKinds].map((kind) =>
        cluster.select(kind, { ...reach, lean: true }, sort),
      ),
    ),
    Promise.all(
      dependentKinds.map((kind) =>
        cluster.list(kind, kind === 'NetworkPolicy' ? reach : { namespace }),
      ),
    ),
    isWide
      ? cluster.listMetadata('Namespace')
      : cluster.get('Namespace', '', namespace).then((own) => (own ? [own] : [])),
    listEverything(cluster, namespace),
  ]);
  return {
    workload,
    revisions,
    pods: [...pods.values()],
    namespace: namespaces.find(({ metadata }) => metadata.name === namespace),
    namespaces,
    others: [...others.values()],
    neighbours: neighbours.flat(),
    selecting: selecting.flat(),
    everything,
    underWay: await readPlans(cluster, namespace),
  };
}
