import type { Config } from '../../../events/config/config.ts';
import { hour } from '../../../events/duration.ts';
import type { Slot } from '../chores/chore.ts';
import { annotateCommand } from '../chores/findings.ts';
import { isGuarded } from '../storage/claim/guard.ts';
import { retentionOf } from '../storage/claim/membership.ts';
import { valueAt } from '../kubernetes/json.ts';
import { describe, is, namespaceRef, type Claim, type KubeObject } from '../kubernetes/objects.ts';
import type { Write } from '../kubernetes/writes.ts';
import { annotationsOf, effective, isPaused, sourcesOf } from '../settings/effective.ts';
import { policyOf, recordOf } from '../storage/volume/record.ts';
import { isKept } from '../storage/terms.ts';
import { isClusterPaused } from './holds.ts';
import type { Session } from './session.ts';

// Every write that can cost a disk passes this gate, whichever chore or command makes it. What a
// write can cost is judged from the write itself, so a new chore cannot forget to ask.

/**
 * `removes`: a claim or a disk goes because of this write, which the cap counts. `exposes`: a later
 * delete can cost a disk that it could not have cost before.
 */
export type Danger = 'removes' | 'exposes';

function exposesClaim(claim: Claim, owners: unknown): boolean {
  if (!Array.isArray(owners) || owners.some((one) => valueAt(one, 'kind') === 'Namespace'))
    return false;
  const known = (claim.metadata.ownerReferences ?? []).map(({ uid }): unknown => uid);
  return owners.some((one) => isGuarded(claim) || !known.includes(valueAt(one, 'uid')));
}

export function dangerOf(write: Write): Danger | undefined {
  if (write.verb === 'create') return undefined;
  const { object } = write;
  if (write.verb === 'delete') {
    const takesClaims =
      is('StatefulSet', object) &&
      write.propagation !== 'Orphan' &&
      retentionOf(object).whenDeleted === 'Delete' &&
      (object.spec?.volumeClaimTemplates ?? []).length > 0;
    const holdsData = ['PersistentVolumeClaim', 'PersistentVolume', 'Namespace'];
    return takesClaims || holdsData.includes(object.kind) ? 'removes' : undefined;
  }
  if (is('PersistentVolume', object)) {
    const policy = valueAt(write.patch, 'spec', 'persistentVolumeReclaimPolicy') ?? 'Retain';
    if (policy === 'Retain') return undefined;
    return object.status?.phase === 'Bound' ? 'exposes' : 'removes';
  }
  const owners = valueAt(write.patch, 'metadata', 'ownerReferences');
  return is('PersistentVolumeClaim', object) && exposesClaim(object, owners)
    ? 'exposes'
    : undefined;
}

/** A place under the cluster's hourly cap, which quarantines and purges each have to themselves. */
export function capSlot(
  pool: 'quarantine' | 'purge',
  holder: string,
  namespace: string,
  config: Config,
): Slot {
  const limit = config.claims.quarantinesPerHour;
  const object = namespaceRef(namespace);
  const message = `${pool === 'purge' ? 'Volumes' : 'Claims'} in ${describe(object)} wait for ${pool}: the cluster's cap of ${limit} an hour is reached. Check with "kubetender claims" that so many should go, and pause the namespace if not.`;
  const fix = annotateCommand(object, 'paused', 'enabled');
  const whenFull = { reason: 'QuarantineCapReached' as const, object, message, fix };
  return { pool, holder, lifetime: hour, limit, whenFull };
}

export function slotToRemove({ object }: Write, namespace: string, config: Config): Slot {
  const pool = object.kind === 'PersistentVolume' ? 'purge' : 'quarantine';
  return capSlot(pool, object.metadata.uid ?? '', namespace, config);
}

/** A claim is deleted only while its volume is Retain and holds its copy, and nobody says `keep`. */
async function mayDelete(
  claim: Claim,
  namespace: KubeObject | undefined,
  { cluster, config }: Session,
): Promise<boolean> {
  if (!claim.spec?.volumeName) return true;
  const volume = await cluster.get('PersistentVolume', '', claim.spec.volumeName);
  const record = volume && recordOf(volume);
  if (record?.claim.uid !== claim.metadata.uid || !volume || policyOf(volume) !== 'Retain')
    return false;
  const own = [annotationsOf(volume, 'object')];
  if (isPaused(own)) return false;
  const isKeep = [own, sourcesOf(claim, namespace, config)].some(
    (sources) => effective('keep', sources).value === 'enabled',
  );
  // A restore may set a `keep` claim aside, provided that its disk then stays for good.
  return !isKeep || (record.cause === 'replaced' && isKept(volume, record, namespace, config));
}

/** Reads pause and `keep` afresh. The object's own cannot have changed: its write is guarded. */
export async function isGateOpen(write: Write, home: string, session: Session): Promise<boolean> {
  if (write.verb === 'create') return true;
  const { cluster, config } = session;
  const { object } = write;
  const [isAllPaused, namespace] = await Promise.all([
    isClusterPaused(cluster),
    cluster.get('Namespace', '', home),
  ]);
  if (isAllPaused || isPaused(sourcesOf(object, namespace, config))) return false;
  if (dangerOf(write) !== 'removes') return true;
  if (is('PersistentVolumeClaim', object)) return mayDelete(object, namespace, session);
  if (!is('PersistentVolume', object)) return true;
  const record = recordOf(object);
  return record !== undefined && !isKept(object, record, namespace, config);
}
