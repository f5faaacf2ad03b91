import type { ObjectChanged } from '../../events/bus.ts';
import { nothingDue, type Chore, type Context, type Key } from '../shared/chores/chore.ts';
import { DamagedCopy } from '../shared/copies/store.ts';
import { isLive, type Cluster } from '../shared/kubernetes/cluster.ts';
import { describe, namespaceRef } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { isSnapshot } from '../shared/kubernetes/snapshot.ts';
import { effective, sourcesOf } from '../shared/settings/effective.ts';
import { decide, type View } from './decide.ts';
import { isAtRest, readFacts, recallFacts, type Facts } from './read.ts';
import { asksForCopy } from './terms.ts';
import { updateCopy } from './update.ts';

function viewOf(facts: Facts): View {
  const [part] = facts.shelf.unreadable;
  const problem = part && `${describe(part)} holds a copy that this version cannot read`;
  return { ...facts, updates: new Map(), problem };
}

async function readLive(
  cluster: Cluster,
  name: string,
  context: Context,
  expires: boolean,
): Promise<View> {
  const facts = await readFacts(cluster, name, context);
  const view = viewOf(facts);
  const { namespace } = facts.now;
  const asking = namespace && asksForCopy(namespace, context) ? [namespace.metadata.uid] : [];
  for (const uid of view.problem ? [] : new Set([...asking, ...facts.shelf.byUid.keys()])) {
    const stored = facts.shelf.byUid.get(uid);
    try {
      view.updates.set(uid, await updateCopy({ cluster, facts, uid, stored, expires, context }));
    } catch (error) {
      if (!(error instanceof DamagedCopy)) throw error;
      view.problem = error.message;
    }
  }
  return view;
}

/** `scan` and `explain` have neither a cluster nor a sweep's lists, and so never read a Secret. */
async function read(
  { name }: Key,
  reader: Reader,
  context: Context,
  expires = true,
): Promise<View | 'changed' | 'not-read'> {
  if (isLive(reader)) return readLive(reader, name, context, expires);
  if (!isSnapshot(reader)) return 'not-read';
  const facts = await recallFacts(reader, name, context);
  return (await isAtRest(reader, facts, context)) ? viewOf(facts) : 'changed';
}

/** A workload's or a claim's delete is the sign of an uninstall or a prune. No Secret is watched. */
function locate(changes: ObjectChanged[]): Promise<Key[]> {
  const names = changes.flatMap(({ object, verb }) => {
    if (object.kind === 'Namespace') return object.name ?? [];
    return verb.startsWith('delete') ? object.namespace : [];
  });
  return Promise.resolve([...new Set(names)].map(namespaceRef));
}

/** Keeps a copy of a namespace's objects, from which `restore` makes them again. It writes to none of them. */
export const protectObjects: Chore<Awaited<ReturnType<typeof read>>> = {
  name: 'protect-objects',
  optIns: ['protect-objects'],
  scope: 'namespace',
  locate,
  subjects: [{ kind: 'Namespace' }],
  rules: () => [{ apiGroups: ['*'], resources: ['*'], verbs: ['list'] }],
  // The policy `kubetender-copies` confines these to copies.
  installNamespaceRules: allow(['create', 'delete'], ['Secret']),
  sweepKey(namespace, _, config) {
    const { invalid } = effective('protect-objects', sourcesOf(undefined, namespace, config));
    const isConcerned = invalid || asksForCopy(namespace, { config });
    return isConcerned ? namespaceRef(namespace.metadata.name) : undefined;
  },
  read,
  decide(view, context) {
    if (view === 'not-read') return nothingDue;
    return view === 'changed' ? { ...nothingDue, needsLiveLook: true } : decide(view, context);
  },
};

/** For a command: brings the copy up to date, and removes nothing that has expired. */
export const copying: typeof protectObjects = {
  ...protectObjects,
  read: (key, reader, context) => read(key, reader, context, false),
};
