import { workloadKinds } from '../../../events/kinds.ts';
import type { Context, Key } from '../../shared/chores/chore.ts';
import {
  is,
  isOwnedBy,
  namespaceRef,
  type KubeObject,
  type Namespace,
} from '../../shared/kubernetes/objects.ts';
import type { Reader } from '../../shared/kubernetes/reader.ts';
import { readOwnedOutside } from '../../shared/storage/owned-outside.ts';
import { readProtection, type ProtectionView } from '../../shared/storage/protection.ts';
import { isRevision } from '../../shared/workloads/workload.ts';
import { handsDownTerms } from '../heirs.ts';
import { ownRecord } from '../record.ts';
import { judgeSetting, mayExpire, type Order } from '../request.ts';
import { fitsSet, type Found } from '../view.ts';

export interface Contents {
  /** Each workload, as its own teardown would see it. */
  members: Found[];
  disks: ProtectionView;
  /** What it owns outside itself. That is looked for until its stop begins, and by the gate before its delete. */
  children: KubeObject[];
}

export interface NamespaceView {
  key: Key;
  namespace?: Namespace;
  /** Read only once a teardown is due or under way. */
  contents?: Contents;
}

const versionsOf = (sets: KubeObject[]): string =>
  sets
    .map(({ metadata }) => `${metadata.uid} ${metadata.generation ?? 0}`)
    .sort()
    .join();

/**
 * Controllers, then pods, then disks: whatever a controller made before it saw that it should stop is
 * in the lists.
 */
async function readContents(
  reader: Reader,
  subject: Namespace,
  context: Context,
): Promise<Contents> {
  const namespace = subject.metadata.name;
  const workloads = (
    await Promise.all(workloadKinds.map((kind) => reader.list(kind, { namespace })))
  ).flat();
  const pods = await reader.list('Pod', { namespace, lean: true });
  // Unless the Namespace or a set has terms to hand down, the volumes of claims that went earlier do not matter.
  const own = { ...context, memory: undefined, isNamespaceEdit: !workloads.some(handsDownTerms) };
  const disks = await readProtection(namespaceRef(namespace), reader, own, {
    revisions: () => true,
    users: undefined,
    neighbours: undefined,
  });
  if (versionsOf(disks.sets) !== versionsOf(workloads.filter((one) => is('StatefulSet', one))))
    return readContents(reader, subject, context);
  const claims = [...disks.claims.values()];

  const members = workloads
    .filter((workload) => !isRevision(workload))
    .map((workload) => {
      const key = { kind: workload.kind, namespace, name: workload.metadata.name };
      const isOwn = (object: KubeObject): boolean => isOwnedBy(object, workload);
      return {
        key,
        workload,
        namespace: subject,
        belongings: [],
        replicaSets: workloads.filter((one) => one.kind === 'ReplicaSet').filter(isOwn),
        jobs: workloads.filter((one) => one.kind === 'Job').filter(isOwn),
        pods,
        claims: claims.filter(({ claim }) => fitsSet(key, claim)),
        revisions: claims[0]?.revisions?.filter(isOwn) ?? [],
      };
    });
  const children = ownRecord(subject)?.stop ? [] : await readOwnedOutside(reader, subject);
  return { members, disks, children };
}

export async function readNamespace(
  key: Key,
  reader: Reader,
  context: Context,
  order?: Order,
): Promise<NamespaceView> {
  const namespace = await reader.get('Namespace', '', key.name);
  // Without a UID it is a manifest.
  if (!namespace?.metadata.uid || !(order ?? mayExpire(key.name, context.config)))
    return { key, namespace };
  const { request: known, stop } = ownRecord(namespace) ?? {};
  const isBusy = order ?? stop ?? judgeSetting(namespace, { known }, context).state === 'due';
  const contents = isBusy ? await readContents(reader, namespace, context) : undefined;
  return { key, namespace, contents };
}
