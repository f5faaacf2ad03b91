import { isTerminating } from '../../../../functions/shared/kubernetes/objects.ts';
import { replaceDeletedVolumes } from '../../../../functions/shared/runtime/stand-ins.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { isHoldable } from '../../../../functions/shared/storage/hold/list.ts';
import { readNeighbours } from '../../../../functions/shared/storage/volume/neighbours.ts';
import { readRestorable, type Candidate, type Restorable } from './choose.ts';
import type { ClaimCopy } from './claim.ts';
import { refusalsOf } from './preflight.ts';
import { carryOut, type Outcomes, type RestoreOrder } from './task.ts';

// From the volumes that are chosen to their claims: checked first, and then carried out or only rehearsed.

export type Chosen = [name: string, Candidate][];

export interface Attempt {
  replace?: boolean;
  /** By UID: what a namespace's copy has of the claims. */
  copies?: Map<string, ClaimCopy>;
  /** Milliseconds. */
  timeout: number;
}

const isDeleted = ({ volume }: Candidate): boolean => isTerminating(volume) && isHoldable(volume);

/** The same claims, each on the volume that has its disk now. */
export function chosenAgain(chosen: Chosen, { candidates }: Restorable): Chosen {
  return chosen.map(([name, planned]) => {
    const ofClaim = candidates.filter(
      ({ record }) => record.claim.uid === planned.record.claim.uid,
    );
    return [name, ofClaim.find(({ volume }) => !isTerminating(volume)) ?? ofClaim[0] ?? planned];
  });
}

/** A held volume that has itself been deleted is first replaced by a second one for its disk. */
async function onLivingVolumes(
  options: SessionOptions,
  namespace: string,
  chosen: Chosen,
): Promise<Chosen> {
  const deleted = chosen.flatMap(([, one]) => (isDeleted(one) ? one.volume.metadata.name : []));
  if (deleted.length === 0 || options.config.dryRun) return chosen;
  await replaceDeletedVolumes(options, namespace, deleted);
  return chosenAgain(chosen, await readRestorable(options, namespace));
}

/** `isNew` says that the namespace is the restore's own work. `back` has the orders that did not fail. */
export async function attempt(
  options: SessionOptions,
  restorable: Restorable,
  chosen: Chosen,
  request: Attempt,
  isNew = false,
): Promise<Outcomes & { back: RestoreOrder[] }> {
  const { cluster, config } = options;
  const isAtStake = (request.replace ?? config.dryRun) && !isNew;
  // To replace a deleted volume starts its window, so it is done only for a restore that would go ahead.
  const deleted = config.dryRun ? [] : chosen.filter(([, one]) => isDeleted(one));
  const refusals = new Map([
    ...(await rehearse(options, restorable, deleted, request)),
    ...(isAtStake ? await refusalsOf(cluster, restorable, chosen) : []),
  ]);
  const passed = chosen.filter(([name]) => !refusals.has(name));
  const allowed = await onLivingVolumes(options, restorable.namespace, passed);
  const volumes = allowed.map(([, { volume }]) => volume);
  const neighbours = await readNeighbours(cluster, volumes);
  const orders = allowed.map(([name, { volume, record }]) => ({
    name,
    copy: request.copies?.get(record.claim.uid),
    volume: volume.metadata.name,
    onSameDisk: neighbours.get(volume.metadata.name)?.onSameDisk,
  }));
  const { actions, failures } = await carryOut(options, restorable.namespace, orders, request);
  const back = orders.filter(({ name }) => !failures.has(name));
  return { actions, back, failures: new Map([...refusals, ...failures]) };
}

/** By name: why a claim would not come back. It writes and announces nothing. */
export async function rehearse(
  { name, cluster, config }: SessionOptions,
  restorable: Restorable,
  chosen: Chosen,
  request: Attempt,
): Promise<Map<string, string>> {
  if (chosen.length === 0) return new Map();
  const rehearsal = { name, cluster, config: { ...config, dryRun: true } };
  return (await attempt(rehearsal, restorable, chosen, { ...request, timeout: 0 })).failures;
}
