import { isRefusal } from '../../functions/shared/kubernetes/errors.ts';
import { Binding, bound, Policy } from './admission.ts';
import { Disk, InForce, isGoing, PV, PVC, volumeProtection, type Api } from './api.ts';

export type Due = (name: string) => boolean;

const provisionerFinalizer = 'external-provisioner.volume.kubernetes.io/finalizer';

export const policyOf = (volume) => volume.spec.persistentVolumeReclaimPolicy;
const has = (object, finalizer) => object.metadata.finalizers?.includes(finalizer);

export const dropFinalizer = (api, object, name) =>
  api.patch(object, {
    metadata: { finalizers: object.metadata.finalizers.filter((one) => one !== name) },
  });

/** A controller that admission refuses tries again at its next pass. */
function attempt(write: () => unknown) {
  try {
    write();
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
}

const setPhase = (api: Api, volume, phase: string) =>
  volume.status.phase !== phase &&
  attempt(() => api.patch(volume, { status: { phase } }, { subresource: 'status' }));

/** A policy that has been written is in force only a moment later. */
export function admission(api: Api) {
  const [policies, bindings] = [api.all(Policy), api.all(Binding)];
  const before = api.get(InForce, '', 'all');
  if (before ? before.policies === policies && before.bindings === bindings : !policies.length)
    return;
  const spec = bound(policies, bindings);
  api.put(before, { kind: InForce, metadata: { name: 'all' }, policies, bindings, spec });
}

function reservedFor(api: Api, { metadata }) {
  return api.all(PV).filter(({ spec: { claimRef } }) => {
    const isNamed = claimRef?.name === metadata.name && claimRef.namespace === metadata.namespace;
    return isNamed && (claimRef.uid ?? metadata.uid) === metadata.uid;
  });
}

/** Whether the claim that a volume was bound to is gone, or has another volume. */
export function isLeft(api: Api, volume) {
  const { namespace, name, uid } = volume.spec.claimRef ?? {};
  if (!uid) return false;
  const claim = api.get(PVC, namespace, name);
  const { volumeName = volume.metadata.name } = claim?.spec ?? {};
  return claim?.metadata.uid !== uid || volumeName !== volume.metadata.name;
}

export function binder(api: Api, due: Due) {
  for (const claim of api.all(PVC)) {
    const { name, uid } = claim.metadata;
    if (claim.status.phase === 'Bound' || !due(name)) continue;
    const volume = reservedFor(api, claim).find(
      (one) => one.metadata.name === (claim.spec.volumeName ?? one.metadata.name),
    );
    if (!volume) continue;
    setPhase(api, api.patch(volume, { spec: { claimRef: { uid } } }), 'Bound');
    api.patch(claim, {
      metadata: { annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
      spec: { volumeName: volume.metadata.name },
      status: { phase: 'Bound', capacity: volume.spec.capacity },
    });
  }
  for (const volume of api.all(PV)) {
    const { name = '', uid } = volume.spec.claimRef ?? {};
    if (!due(name)) continue;
    if (!uid) setPhase(api, volume, 'Available');
    else if (isLeft(api, volume)) setPhase(api, volume, 'Released');
  }
}

export function pvProtection(api: Api) {
  for (const volume of api.all(PV)) {
    if (isGoing(volume) && volume.status.phase !== 'Bound' && has(volume, volumeProtection))
      attempt(() => dropFinalizer(api, volume, volumeProtection));
  }
}

function provision(api: Api, { metadata: { name, namespace, uid }, spec }) {
  const { resources, accessModes, storageClassName, volumeMode } = spec;
  api.put(undefined, { kind: Disk, metadata: { name: `pvc-${uid}` } });
  api.create({
    apiVersion: 'v1',
    kind: PV,
    metadata: {
      name: `pvc-${uid}`,
      annotations: { 'pv.kubernetes.io/provisioned-by': 'model' },
      finalizers: [provisionerFinalizer],
    },
    spec: {
      capacity: resources.requests,
      accessModes,
      storageClassName,
      volumeMode,
      persistentVolumeReclaimPolicy: 'Delete',
      claimRef: { apiVersion: 'v1', kind: PVC, namespace, name, uid },
      csi: { driver: 'model', volumeHandle: `pvc-${uid}` },
    },
  });
}

/** The disk goes first. A volume that is being deleted without the finalizer leaks its disk. */
function reclaim(api: Api, volume) {
  const { finalizers = [] } = volume.metadata;
  const hasFinalizer = has(volume, provisionerFinalizer);
  if (policyOf(volume) !== 'Delete') {
    if (hasFinalizer) dropFinalizer(api, volume, provisionerFinalizer);
  } else if (isGoing(volume) && !hasFinalizer) {
    return;
  } else if (volume.status.phase === 'Released') {
    const disk = api.get(Disk, '', volume.spec.csi.volumeHandle);
    if (disk) api.put(disk, undefined);
    if (isGoing(volume)) dropFinalizer(api, volume, provisionerFinalizer);
    else api.delete(volume);
  } else if (volume.status.phase === 'Bound' && !hasFinalizer) {
    api.patch(volume, { metadata: { finalizers: [...finalizers, provisionerFinalizer] } });
  }
}

export function provisioner(api: Api, due: Due) {
  for (const claim of api.all(PVC)) {
    const { volumeName, storageClassName } = claim.spec;
    if (volumeName || isGoing(claim) || !due(claim.metadata.name)) continue;
    if (storageClassName === 'standard' && reservedFor(api, claim).length === 0)
      provision(api, claim);
  }
  for (const volume of api.all(PV))
    if (due(volume.spec.claimRef?.name ?? '')) attempt(() => reclaim(api, volume));
}

export function resizer(api: Api, due: Due) {
  for (const claim of api.all(PVC)) {
    const { metadata, spec, status } = claim;
    const capacity = spec.resources.requests;
    if (status.phase !== 'Bound' || !due(metadata.name)) continue;
    if (parseInt(capacity.storage) <= parseInt(status.capacity.storage)) continue;
    const volume = api.get(PV, '', spec.volumeName);
    if (!volume) continue;
    api.patch(volume, { spec: { capacity } });
    api.patch(claim, { status: { capacity } });
  }
}
