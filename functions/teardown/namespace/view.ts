import { workloadKinds } from '../../../events/kinds.ts';
import type { Context, Key } from '../../shared/chores/chore.ts';
import type { ClaimFacts } from '../../shared/storage/facts.ts';
import { setNamesFor } from '../../shared/storage/claim/membership.ts';
import { readClaims, readVolumes } from '../../shared/storage/read.ts';
import {
  is,
  isOwnedBy,
  type KubeObject,
  type Namespace,
  type Objects,
  type Volume,
} from '../../shared/kubernetes/objects.ts';
import type { Reader } from '../../shared/kubernetes/reader.ts';
import { annotationsOf, effective } from '../../shared/settings/effective.ts';
import { volumesOfNamespace } from '../../shared/storage/volume/find.ts';
import { isRevision, type Workload } from '../../shared/workloads/workload.ts';
import { ownRecord } from '../record.ts';
import { judgeRequest } from '../request.ts';
import { mayExpire } from '../scope.ts';
import type { Order, View } from '../view.ts';

export interface Contents {
  /** Each workload, as its own teardown would see it. */
  members: (View & { workload: Workload })[];
  /** All of them, with their volumes. */
  claims: ClaimFacts[];
  /** The volumes whose claims are gone. Read only if the namespace has an undo window to give them. */
  leftVolumes: Volume[];
  storageClasses: Objects['StorageClass'][];
}

export interface NamespaceView {
  key: Key;
  /** The Namespace that is torn down. */
  subject?: Namespace;
  /** Read only once a teardown is due or under way. */
  contents?: Contents;
}

const versionsOf = (sets: KubeObject[]): string =>
  sets
    .map(({ metadata }) => `${metadata.uid} ${metadata.generation ?? 0}`)
    .sort()
    .join();

async function readLeftVolumes(
  reader: Reader,
  home: Namespace,
  claims: ClaimFacts[],
): Promise<Volume[]> {
  if (!effective('undo-window', [annotationsOf(home, 'namespace')]).source) return [];
  const bound = new Set(claims.map(({ claim }) => claim.spec?.volumeName));
  const volumes = await volumesOfNamespace(reader, home.metadata.name);
  return volumes.filter(({ metadata }) => !bound.has(metadata.name));
}

/**
 * Controllers, then pods, then claims, then volumes: whatever a controller made before it saw that
 * it should stop is in the lists, and the volumes are the last thing seen before the delete.
 */
async function readContents(reader: Reader, home: Namespace, context: Context): Promise<Contents> {
  const namespace = home.metadata.name;
  const [storageClasses, ...lists] = await Promise.all([
    reader.list('StorageClass'),
    ...workloadKinds.map((kind) => reader.list(kind, { namespace })),
  ]);
  const workloads = lists.flat();
  const pods = await reader.list('Pod', { namespace, lean: true });
  const { claims: byName, sets } = await readClaims(reader, { namespace }, context, () => true);
  if (versionsOf(sets) !== versionsOf(workloads.filter((one) => is('StatefulSet', one))))
    return readContents(reader, home, context);
  const claims = [...byName.values()];
  const leftVolumes = await readLeftVolumes(reader, home, claims);
  await readVolumes(reader, claims);

  const members = workloads
    .filter((workload) => !isRevision(workload))
    .map((workload) => {
      const { kind, metadata } = workload;
      const isOwn = (object: KubeObject): boolean => isOwnedBy(object, workload);
      const fits = ({ claim }: ClaimFacts): boolean =>
        setNamesFor(claim.metadata.name).includes(metadata.name);
      return {
        key: { kind, namespace, name: metadata.name },
        workload,
        namespace: home,
        replicaSets: workloads.filter((one) => one.kind === 'ReplicaSet').filter(isOwn),
        jobs: workloads.filter((one) => one.kind === 'Job').filter(isOwn),
        pods,
        claims: kind === 'StatefulSet' ? claims.filter(fits) : [],
        revisions: claims[0]?.revisions?.filter(isOwn) ?? [],
      };
    });
  return { members, claims, leftVolumes, storageClasses };
}

export async function readNamespace(
  key: Key,
  reader: Reader,
  context: Context,
  order?: Order,
): Promise<NamespaceView> {
  const subject = await reader.get('Namespace', '', key.name);
  // Without a UID it is a manifest. Where it may not delete, the function may not read volumes either.
  if (!subject?.metadata.uid || !(order ?? mayExpire(key.name, context.config)))
    return { key, subject };
  const known = ownRecord(subject);
  const isDue = judgeRequest(subject, [], known?.request, context).wish === 'due';
  const contents =
    (order ?? known?.stop ?? isDue) ? await readContents(reader, subject, context) : undefined;
  return { key, subject, contents };
}
