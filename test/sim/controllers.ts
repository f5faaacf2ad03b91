import { claimProtection, isGoing, isLive, PVC, type Api } from './api.ts';
import {
  admission,
  binder,
  dropFinalizer,
  provisioner,
  pvProtection,
  resizer,
  type Due,
} from './volume-controllers.ts';

// Each controller makes one pass over the objects that `due` picks by name, so that a seed can let it
// get ahead with one object and lag with another. None uses kubetender's code.

const ownersOf = (object) => object.metadata.ownerReferences ?? [];
const isOwned = (object, owner) => ownersOf(object).some(({ uid }) => uid === owner.metadata.uid);
const setOwners = (api, object, ownerReferences) =>
  api.patch(object, { metadata: { ownerReferences } });
const referenceTo = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  apiVersion,
  kind,
  name,
  uid,
  controller: true,
  blockOwnerDeletion: true,
});

export const claimsOf = (podSpec) =>
  (podSpec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);

export function isInRange({ spec }, ordinal: number) {
  const start = spec.ordinals?.start ?? 0;
  return ordinal >= start && ordinal < start + spec.replicas;
}

/** The ordinal in `<prefix>-<ordinal>`, if the name has that form. */
export function ordinalIn(name: string, prefix: string) {
  const rest = name.startsWith(`${prefix}-`) ? name.slice(prefix.length + 1) : '';
  return /^\d+$/.test(rest) ? Number(rest) : undefined;
}

function updateOwners(api: Api, set, pod, ordinal: number) {
  const { whenDeleted, whenScaled } = set.spec.persistentVolumeClaimRetentionPolicy;
  const toPod = whenScaled === 'Delete' && !isInRange(set, ordinal);
  const owner = toPod ? pod : whenDeleted === 'Delete' ? set : undefined;
  const named = ({ kind, name }) =>
    [set, pod].find((one) => one.kind === kind && one.metadata.name === name);
  for (const name of claimsOf(pod.spec)) {
    const claim = api.get(PVC, set.metadata.namespace, name);
    if (!claim) continue;
    const owners = ownersOf(claim);
    // A reference to an earlier set or pod of this name is left to the garbage collector.
    if (owners.some((one) => named(one) && named(one).metadata.uid !== one.uid)) continue;
    const others = owners.filter((one) => !named(one));
    const wanted = others.some(({ controller }) => controller) ? undefined : owner;
    if (owners.length === others.length + (wanted ? 1 : 0) && (!wanted || isOwned(claim, wanted)))
      continue;
    setOwners(api, claim, wanted ? [...others, referenceTo(wanted)] : others);
  }
}

function adopt(api: Api, set, kind: string) {
  const wanted = Object.entries(set.spec.selector.matchLabels);
  const matches = ({ metadata }) =>
    wanted.every(([key, value]) => metadata.labels?.[key] === value);
  return api.within(kind, set.metadata.namespace).flatMap((object) => {
    if (isOwned(object, set)) return object;
    const isFree = !ownersOf(object).some(({ controller }) => controller);
    return isFree && isLive(set) && isLive(object) && matches(object)
      ? setOwners(api, object, [...ownersOf(object), referenceTo(set)])
      : [];
  });
}

/** Makes or mends one ordinal's claims and pod. False if an error ends the controller's pass. */
function syncReplica(api: Api, set, ordinal: number, revision: string) {
  const { namespace } = set.metadata;
  const { template, selector, volumeClaimTemplates } = set.spec;
  const name = `${set.metadata.name}-${ordinal}`;
  const claimName = ({ metadata }) => `${metadata.name}-${name}`;
  let pod = api.get('Pod', namespace, name);
  if (pod && !isOwned(pod, set)) return false;
  if (!pod?.spec.nodeName) {
    for (const one of volumeClaimTemplates) {
      const claim = api.get(PVC, namespace, claimName(one));
      const isStale =
        set.spec.persistentVolumeClaimRetentionPolicy.whenScaled === 'Delete' &&
        claim?.metadata.ownerReferences?.some((owner) => owner.name === name);
      if (!pod && isStale) return true;
      if (claim && isGoing(claim)) return false;
      if (claim) continue;
      const labels = { ...one.metadata.labels, ...selector.matchLabels };
      const metadata = { name: claimName(one), namespace, labels };
      api.create({ apiVersion: 'v1', kind: PVC, metadata, spec: one.spec });
    }
  }
  pod ??= api.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      namespace,
      labels: { ...template.metadata.labels, 'controller-revision-hash': revision },
      ownerReferences: [referenceTo(set)],
    },
    spec: {
      ...template.spec,
      volumes: volumeClaimTemplates.map((one) => ({
        name: one.metadata.name,
        persistentVolumeClaim: { claimName: claimName(one) },
      })),
    },
  });
  updateOwners(api, set, pod, ordinal);
  return true;
}

/** In batches of 1, 2, 4 and so on. A batch with an error is the last. */
function syncReplicas(api: Api, set, revision: string) {
  const start = set.spec.ordinals?.start ?? 0;
  for (let size = 1; size <= set.spec.replicas; size *= 2) {
    const batch = Array.from({ length: size }, (_, index) => start + size - 1 + index);
    const results = batch
      .filter((ordinal) => isInRange(set, ordinal))
      .map((ordinal) => syncReplica(api, set, ordinal, revision));
    if (results.includes(false)) return false;
  }
  return true;
}

/** With `podManagementPolicy: Parallel`. */
function statefulSets(api: Api, due: Due) {
  for (const set of api.all('StatefulSet')) {
    const { name, namespace, generation } = set.metadata;
    if (!due(name) || !isLive(api.get('Namespace', '', namespace))) continue;
    const pods = adopt(api, set, 'Pod');
    let [revision] = adopt(api, set, 'ControllerRevision');
    if (isLive(set)) {
      revision ??= api.create({
        apiVersion: 'apps/v1',
        kind: 'ControllerRevision',
        metadata: {
          name: `${name}-${api.version}`,
          namespace,
          labels: set.spec.template.metadata.labels,
          ownerReferences: [referenceTo(set)],
        },
        data: { spec: { template: { ...set.spec.template, $patch: 'replace' } } },
        revision: 1,
      });
      const isWell = syncReplicas(api, set, revision.metadata.name);
      for (const pod of isWell ? pods : []) {
        const ordinal = ordinalIn(pod.metadata.name, name);
        if (isInRange(set, ordinal)) continue;
        updateOwners(api, set, pod, ordinal);
        api.delete(pod);
      }
    }
    const own = api.all('Pod').filter((pod) => isOwned(pod, set));
    const ready = own.filter((pod) => pod.status.phase === 'Running').length;
    api.patch(set, {
      status: {
        observedGeneration: generation,
        replicas: own.length,
        updatedReplicas: own.length,
        readyReplicas: ready,
        availableReplicas: ready,
        currentRevision: revision?.metadata.name,
        updateRevision: revision?.metadata.name,
      },
    });
  }
}

/** The scheduler too. */
function kubelet(api: Api, due: Due) {
  for (const pod of api.all('Pod')) {
    if (!due(pod.metadata.name)) continue;
    if (isGoing(pod)) {
      if (!pod.metadata.finalizers) api.put(pod, undefined);
    } else if (!pod.spec.nodeName) {
      const claims = claimsOf(pod.spec).map((name) => api.get(PVC, pod.metadata.namespace, name));
      if (!claims.every((claim) => isLive(claim) && claim.status.phase === 'Bound')) continue;
      const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
      api.patch(pod, { spec: { nodeName: 'node-1' }, status });
    }
  }
}

const dependentKinds = ['ControllerRevision', 'Pod', PVC];

function isSolid(api: Api, namespace: string, { apiVersion, kind, name, uid }) {
  // An owner of a kind that the cluster does not serve can never be found missing.
  if (apiVersion !== 'v1' && apiVersion !== 'apps/v1') return true;
  const owner = api.get(kind, kind === 'Namespace' ? '' : namespace, name);
  return owner?.metadata.uid === uid && !owner.metadata.finalizers?.includes('foregroundDeletion');
}

/** Orphaning takes two passes, so a reference that is written in between is missed, as it really is. */
function garbageCollector(api: Api, due: Due) {
  for (const set of api.all('StatefulSet')) {
    const { finalizers, name, uid, annotations } = set.metadata;
    if (!isGoing(set) || !due(name)) continue;
    const dependents = dependentKinds.flatMap((kind) =>
      api.all(kind).filter((one) => isOwned(one, set)),
    );
    if (finalizers.includes('orphan') && annotations?.['model/orphaned']) {
      dropFinalizer(api, set, 'orphan');
    } else if (finalizers.includes('orphan')) {
      for (const one of dependents) {
        const others = ownersOf(one).filter((owner) => owner.uid !== uid);
        setOwners(api, one, others);
      }
      api.patch(set, { metadata: { annotations: { 'model/orphaned': 'true' } } });
    } else if (finalizers.includes('foregroundDeletion')) {
      const blocks = (one) =>
        ownersOf(one).some((owner) => owner.uid === uid && owner.blockOwnerDeletion);
      if (!dependents.some(blocks)) dropFinalizer(api, set, 'foregroundDeletion');
    }
  }
  for (const object of [...api.all('ControllerRevision'), ...api.all(PVC)]) {
    // Here these own nothing, so there is nothing to orphan.
    const { name, finalizers } = object.metadata;
    if (isGoing(object) && finalizers?.includes('orphan') && due(name))
      dropFinalizer(api, object, 'orphan');
  }
  for (const kind of dependentKinds) {
    for (const object of api.all(kind)) {
      const { ownerReferences: owners, namespace, name } = object.metadata;
      if (!owners || isGoing(object) || !due(name)) continue;
      const solid = owners.filter((owner) => isSolid(api, namespace, owner));
      if (solid.length === 0) api.delete(object);
      else if (solid.length < owners.length) setOwners(api, object, solid);
    }
  }
}

function pvcProtection(api: Api, due: Due) {
  for (const claim of api.all(PVC)) {
    const { name, namespace, finalizers } = claim.metadata;
    if (!isGoing(claim) || !due(name) || !finalizers.includes(claimProtection)) continue;
    if (
      !api
        .within('Pod', namespace)
        .some(({ spec }) => spec.nodeName && claimsOf(spec).includes(name))
    )
      dropFinalizer(api, claim, claimProtection);
  }
}

function namespaces(api: Api, due: Due) {
  for (const namespace of api.all('Namespace')) {
    if (!isGoing(namespace)) continue;
    const content = [...api.kinds.keys()].flatMap((kind) =>
      api.within(kind, namespace.metadata.name),
    );
    if (content.length === 0) api.put(namespace, undefined);
    for (const object of content) if (due(object.metadata.name)) api.delete(object);
  }
}

export const controllers = {
  statefulSets,
  provisioner,
  binder,
  resizer,
  kubelet,
  garbageCollector,
  pvcProtection,
  pvProtection,
  admission,
  namespaces,
};

export const everything: Due = () => true;

/** Runs all controllers until none has anything left to do. */
export function settle(api: Api) {
  for (let version = -1; version !== api.version;) {
    version = api.version;
    for (const controller of Object.values(controllers)) controller(api, everything);
  }
  return api;
}
