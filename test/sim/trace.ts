import { Policy } from './admission.ts';
import { Disk, isLive, PV, PVC } from './api.ts';

const ownersOf = ({ metadata }) =>
  (metadata.ownerReferences ?? []).map(({ kind }) => kind).join('+');

/** One change as a line of a failure's story. Of Kubernetes' own, only those to claims and disks. */
export function describeChange(before, after, isOurs: boolean): string | undefined {
  const { kind, metadata, spec } = after ?? before;
  if (kind === Disk) return after ? undefined : `destroys the disk of ${metadata.name}`;
  if (!isOurs && kind !== PVC && kind !== PV) return undefined;
  const { namespace, name: own } = kind === PV ? (spec.claimRef ?? {}) : metadata;
  const short = namespace === 'lab' ? `lab/${own}` : own;
  const name = kind === PV ? `${metadata.name} (${short})` : short;
  if (!before) return kind === PV ? undefined : `creates ${name}`;
  if (isLive(before) && !isLive(after)) return `deletes ${name}`;
  if (!after) return undefined;

  const [old, next] = [before, after].map(({ metadata }) => ({
    ...metadata.annotations,
    ...metadata.labels,
  }));
  const records = Object.keys({ ...old, ...next })
    .filter((key) => isOurs && old[key] !== next[key])
    .map((key) => `${key in next ? '+' : '-'}${key.split('/').at(-1)}`);
  const changes = [
    ownersOf(before) !== ownersOf(after) && `owners ${ownersOf(after) || 'none'}`,
    ...['persistentVolumeReclaimPolicy', 'replicas', 'volumeName'].map(
      (field) => before.spec?.[field] !== spec?.[field] && `${field} ${spec[field]}`,
    ),
    kind === PV &&
      after.status.phase === 'Released' &&
      before.status.phase !== 'Released' &&
      'Released',
    ...records,
    kind === Policy && 'edited',
  ].filter(Boolean);
  return changes.length > 0 ? `${name}: ${changes.join(', ')}` : undefined;
}
