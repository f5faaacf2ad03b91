// A dry run shows that the policy refuses a release. Only a volume shows that the cluster's own
// binder is among those refused, which a managed control plane need not grant.
import { randomBytes, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { formatDuration, second } from '../../../events/duration.ts';
import { holdProbeNamespace, protectedLabel } from '../../../events/names.ts';
import { probePrefix } from '../../../functions/shared/aws/names.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import type { Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { isConflict } from '../../../functions/shared/kubernetes/errors.ts';
import { isKnown } from '../../../functions/shared/kubernetes/known.ts';
import type { Manifest } from '../../../functions/shared/kubernetes/objects.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { takeCensus } from '../../../functions/shared/storage/census.ts';
import { emptyPolicy, holdName } from '../../../functions/shared/storage/hold/policy.ts';
import { isInForce, readHold } from '../../../functions/shared/storage/hold/read.ts';
import { isReleased } from '../../../functions/shared/storage/volume/record.ts';
import { failed, ok, type Check, type Verdict } from './check.ts';

export interface HoldOptions {
  mayWrite: boolean;
  timeout: number;
  signal: AbortSignal;
}

/** A new policy is in force after about a second, so one early release proves nothing. */
const tries = 5;

/** It has no disk, and its claim is missing. So the binder releases it at once, unless it is held. */
function probeVolume(name: string, isProtected: boolean): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name, labels: isProtected ? { [protectedLabel]: holdProbeNamespace } : {} },
    spec: {
      capacity: { storage: '1' },
      accessModes: ['ReadWriteOnce'],
      persistentVolumeReclaimPolicy: 'Delete',
      csi: { driver: 'proof.kubetender.io', volumeHandle: name },
      claimRef: { namespace: holdProbeNamespace, name, uid: randomUUID() },
    },
  };
}

/** The hold refuses the delete of a volume that has its label. */
async function removeProbe(cluster: Cluster, name: string): Promise<void> {
  async function attempt(): Promise<void> {
    const volume = await cluster.get('PersistentVolume', '', name);
    if (!volume) return;
    const patch = { metadata: { labels: null } };
    await cluster.write({
      verb: 'delete',
      object: await cluster.write({ verb: 'patch', object: volume, patch }),
    });
  }
  await pRetry(attempt, { minTimeout: 50, shouldRetry: ({ error }) => isConflict(error) });
}

/** The binder takes volumes in order. Once it has released the second, it has tried the first. */
async function isHeldByBinder(
  cluster: Cluster,
  { timeout, signal }: HoldOptions,
): Promise<boolean> {
  const stem = probePrefix + randomBytes(4).toString('hex');
  const [held, control] = [`${stem}-held`, `${stem}-control`];
  const isLetGo = async (name: string): Promise<boolean> => {
    const volume = await cluster.get('PersistentVolume', '', name);
    return !volume || isReleased(volume);
  };
  const deadline = Date.now() + timeout;
  try {
    await cluster.write({ verb: 'create', object: probeVolume(held, true) });
    await cluster.write({ verb: 'create', object: probeVolume(control, false) });
    do {
      if (Date.now() > deadline)
        throw new Error(`the binder released no volume within ${formatDuration(timeout)}`);
      await sleep(second / 2, undefined, { signal });
    } while (!(await isLetGo(control)));
    return !(await isLetGo(held));
  } finally {
    await Promise.all([held, control].map((name) => removeProbe(cluster, name)));
  }
}

async function proveWithBinder(cluster: Cluster, options: HoldOptions): Promise<Verdict> {
  for (let attempt = 0; attempt < tries; attempt++) {
    if (await isHeldByBinder(cluster, options))
      return ok(
        'Every opted-in PVC is covered, and the binder could not release a protected volume.',
      );
  }
  return failed(
    'The binder released a protected volume, so the hold protects no disk in this cluster.',
    `Have the API server enforce ValidatingAdmissionPolicies on the controller manager, and apply the installation's binding to ${holdName} again. Until then, set the volumes that matter to Retain.`,
  );
}

async function checkHold({ cluster, config }: Target, options: HoldOptions): Promise<Verdict> {
  const hold = await readHold(cluster);
  if (!isKnown(hold)) throw new Error(hold.why);
  const mend = 'As an administrator, run kubetender sweep, and then kubetender protect --check.';
  if (hold.policy && !isInForce(hold))
    return failed(`The policy ${holdName} has been changed, or no binding enforces it.`, mend);
  const { unprotectedClaims } = await takeCensus(cluster, config);
  if (unprotectedClaims > 0)
    return failed(`Opted in, but not protected: ${counted(unprotectedClaims, 'PVC')}.`, mend);
  if (!options.mayWrite) return ok('Every opted-in PVC is covered.');
  // Until something opts in there is no policy. An empty one protects nothing but the probe.
  if (!hold.policy) await cluster.write({ verb: 'create', object: emptyPolicy() });
  return proveWithBinder(cluster, options);
}

export function holdCheck(target: Target, options: HoldOptions): Check {
  return {
    name: 'hold',
    needs:
      'Use a context that may read and create admission policies, and create and delete PersistentVolumes. The controller manager must be running.',
    run: () => checkHold(target, options),
  };
}
