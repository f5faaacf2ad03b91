import type { Cluster } from '../../kubernetes/cluster.ts';
import { isConflict, isNotFound, isRefusal } from '../../kubernetes/errors.ts';
import type { Volume } from '../../kubernetes/objects.ts';
import type { Write } from '../../kubernetes/writes.ts';
import { heldMessage, proofManager } from './policy.ts';

// Asks the API server whether it would hold a volume. The policy refuses a marked dry run by the
// very rule that refuses a release, so this shows that it is in force, and writes nothing.

async function isRefusedByHold(cluster: Cluster, write: Write): Promise<boolean> {
  try {
    await cluster.write(write, { dryRun: true, fieldManager: proofManager });
    return false;
  } catch (error) {
    if (!isRefusal(error) || !error.message.includes(heldMessage)) throw error;
    return true;
  }
}

/** It takes the right to patch the volume. One that has changed since it was read is not proved. */
export function proveVolume(cluster: Cluster, volume: Volume): Promise<boolean> {
  return isRefusedByHold(cluster, { verb: 'patch', object: volume, patch: {} }).catch(
    (error: unknown) => {
      if (!isConflict(error) && !isNotFound(error)) throw error;
      return false;
    },
  );
}

/** Whether a new volume of this namespace would be held. It takes the right to create volumes. */
export function proveNamespace(cluster: Cluster, namespace: string): Promise<boolean> {
  const spec = {
    capacity: { storage: '1' },
    accessModes: ['ReadWriteOnce'],
    persistentVolumeReclaimPolicy: 'Delete',
    csi: { driver: 'proof.kubetender.io', volumeHandle: 'none' },
    claimRef: { namespace, name: proofManager },
  };
  const object = {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: proofManager },
    spec,
  };
  return isRefusedByHold(cluster, { verb: 'create', object });
}
