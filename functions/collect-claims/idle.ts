import { installNamespace } from '../../events/names.ts';
import { nothingDue, type Chore, type Context, type Decision } from '../shared/chores/chore.ts';
import { groupBy } from '../shared/kubernetes/group-by.ts';
import { is, type Claim, type StatefulSet } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { shortHash } from '../shared/kubernetes/records.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { isInRange, membershipsAmong, templatesOf } from '../shared/storage/claim/membership.ts';
import {
  firstSeenIdle,
  idleKey,
  isUnused,
  mayBeUnused,
  parseIdle,
  unusedSince,
  type IdleMemory,
} from '../shared/storage/idle.ts';
import { readDisks } from '../shared/storage/read.ts';

/** A sweep finds the claims that are unused. A pod's delete names those that were in use until now. */
export type IdleView = { unused: Claim[] } | { used: string[] };

/** A ConfigMap holds a megabyte. */
const rememberedAtMost = 20_000;

export async function readIdle(
  namespace: string,
  reader: Reader,
  { config, now, deletes }: Context,
): Promise<IdleView> {
  if (deletes) {
    const pods = deletes.filter(({ object }) => object.kind === 'Pod');
    return { used: pods.flatMap(({ claims = [] }) => claims.map(({ name }) => name)) };
  }
  const { claims } = await readDisks(
    reader,
    { namespace, claims: 'all' },
    { config, now },
    { users: (disk) => !!disk.claim && mayBeUnused(disk) && !unusedSince(disk.claim) },
  );
  const unused = [...claims.values()].filter(isUnused).map(({ claim }) => claim);
  return { unused: unused.filter((claim) => !unusedSince(claim)) };
}

function timesAfter(view: IdleView, memory: IdleMemory, now: Date): [string, number][] {
  if ('used' in view) {
    const used = new Set(view.used.map(shortHash));
    return Object.entries(memory.idleSince).filter(([name]) => !used.has(name));
  }
  return view.unused
    .slice(0, rememberedAtMost)
    .map((claim) => [
      shortHash(claim.metadata.name),
      Math.ceil((firstSeenIdle(claim, memory) ?? now).getTime() / 1000),
    ]);
}

export function decideIdle(view: IdleView, { now }: Context): Decision {
  function remember(stored: unknown): IdleMemory | null {
    const times = timesAfter(view, parseIdle(stored), now);
    return times.length > 0 ? { version: 1, idleSince: Object.fromEntries(times) } : null;
  }
  return { ...nothingDue, remember };
}

/** Only what tells which claims it uses, so that all the sets of a large cluster fit in memory. */
function slimSet(set: StatefulSet): StatefulSet {
  const { name, namespace, uid, resourceVersion } = set.metadata;
  const volumeClaimTemplates = templatesOf(set).map((one) => ({ metadata: { name: one } }));
  const { replicas, ordinals } = set.spec ?? {};
  return {
    apiVersion: set.apiVersion,
    kind: set.kind,
    metadata: { name, namespace, uid, resourceVersion },
    spec: { replicas, ordinals, volumeClaimTemplates, selector: {}, template: {} },
  };
}

/** The namespaces with a claim that no set accounts for. Without an installation there is no ledger to note it in. */
export const discoverIdle: NonNullable<Chore['discover']> = {
  rules: [
    ...allow(['get'], ['Namespace']),
    ...allow(['list'], ['StatefulSet', 'PersistentVolumeClaim']),
  ],
  async keys(cluster, only) {
    if (!(await cluster.get('Namespace', '', installNamespace))) return [];
    if (only) return [idleKey(only)];
    const sets = await cluster.select('StatefulSet', { lean: true }, (set) =>
      is('StatefulSet', set) ? slimSet(set) : undefined,
    );
    const byNamespace = [...groupBy(sets, ({ metadata }) => metadata.namespace)];
    const finders = new Map(byNamespace.map(([name, some]) => [name, membershipsAmong(some)]));
    const namespaces = await cluster.select(
      'PersistentVolumeClaim',
      { metadataOnly: true, lean: true },
      ({ metadata: { namespace, name } }) =>
        finders
          .get(namespace)?.(name)
          .some((one) => isInRange(one))
          ? undefined
          : namespace,
    );
    return [...new Set(namespaces)].map(idleKey);
  },
};
