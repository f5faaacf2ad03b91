import { quantityToScalar } from '@kubernetes/client-node/dist/util.js';
import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { isConflict } from '../../functions/shared/kubernetes/errors.ts';
import { isActive, type Claim, type Pod } from '../../functions/shared/kubernetes/objects.ts';
import { diskKnobs, warn } from './driver.ts';

const bytesOf = (quantity = '0'): number => Number(quantityToScalar(quantity));

const stageOf = ({ status }: Claim): string | undefined =>
  status?.allocatedResourceStatuses?.storage;

function mountedBy(pod: Pod): string[] {
  if (!pod.spec?.nodeName || !isActive(pod)) return [];
  return (pod.spec.volumes ?? []).flatMap((one) => one.persistentVolumeClaim?.claimName ?? []);
}

async function report(cluster: Cluster, claim: Claim, status: object): Promise<void> {
  await cluster.write(
    { verb: 'patch', object: claim, patch: { status } },
    { subresource: 'status' },
  );
}

function condition(type: string, message?: string): object {
  return { type, status: 'True', message, lastTransitionTime: new Date().toISOString() };
}

function growFileSystem(cluster: Cluster, claim: Claim): Promise<void> {
  const capacity = claim.status?.allocatedResources;
  return report(cluster, claim, { capacity, conditions: null, allocatedResourceStatuses: null });
}

/** Takes one step towards the size that a Bound claim asks for. Each step's write brings the next. */
export async function resize(cluster: Cluster, claim: Claim): Promise<void> {
  const { metadata, spec, status } = claim;
  const storage = spec?.resources?.requests?.storage;
  if (status?.phase !== 'Bound' || !spec?.volumeName) return;
  if (bytesOf(storage) <= bytesOf(status.capacity?.storage)) return;

  if (!stageOf(claim) || bytesOf(storage) !== bytesOf(status.allocatedResources?.storage)) {
    return report(cluster, claim, {
      allocatedResources: { storage },
      allocatedResourceStatuses: { storage: 'ControllerResizeInProgress' },
      conditions: [condition('Resizing')],
    });
  }
  if (stageOf(claim) === 'NodeResizePending') {
    const pods = await cluster.list('Pod', { namespace: metadata.namespace });
    if (pods.flatMap(mountedBy).includes(metadata.name)) await growFileSystem(cluster, claim);
    return;
  }

  const failure = metadata.annotations?.[diskKnobs.failResize];
  if (failure) {
    if (status.conditions?.some(({ message }) => message === failure)) return;
    const conditions = [condition('Resizing'), condition('ControllerResizeError', failure)];
    await report(cluster, claim, { conditions });
    return warn(cluster, claim, 'VolumeResizeFailed', failure);
  }
  await cluster.request({
    method: 'PATCH',
    path: `/api/v1/persistentvolumes/${spec.volumeName}`,
    contentType: 'application/merge-patch+json',
    body: { spec: { capacity: { storage } } },
  });
  await report(cluster, claim, {
    allocatedResourceStatuses: { storage: 'NodeResizePending' },
    conditions: [condition('FileSystemResizePending')],
  });
}

/** Ends the resizes that were waiting for a pod to mount their claim. */
export async function resizeOnMount(cluster: Cluster, pod: Pod): Promise<void> {
  if (pod.status?.phase === 'Running') return;
  for (const name of mountedBy(pod)) {
    const claim = await cluster.get('PersistentVolumeClaim', pod.metadata.namespace ?? '', name);
    if (!claim || stageOf(claim) !== 'NodeResizePending') continue;
    // The claim's own watch takes over after a conflict; the pod must still start.
    await growFileSystem(cluster, claim).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  }
}
