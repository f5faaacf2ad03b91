import { randomUUID } from 'node:crypto';
import { groupOf, kinds } from '../../events/kinds.ts';
import { installNamespace } from '../../events/names.ts';
import type { Chore, Key } from '../shared/chores/chore.ts';
import { journalNamespaceLabel } from '../shared/chores/journals.ts';
import { refOf } from '../shared/kubernetes/objects.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { relabelKinds } from './objects.ts';
import { functionBelongingKinds, functionKindOf } from './view.ts';
import { look, turnFor, type Look } from './worker.ts';

const recreated = [...relabelKinds, 'ControllerRevision'] as const;

// A run keeps its key from first step to last, so each run is a worker of its own.
const holders = new WeakMap<Key, string>();

/** Finishes the journals that nobody holds: abandoned ones, and those left with `--detach`. */
export const relabel: Chore<Look> = {
  name: 'relabel',
  optIns: [],
  followsJournal: true,
  scope: 'object',
  subjects: [
    {
      kind: 'ConfigMap',
      namespace: installNamespace,
      labels: { matchExpressions: [{ key: journalNamespaceLabel, operator: 'Exists' }] },
    },
  ],
  rules: () => [
    ...allow(['get', 'list', 'create', 'patch', 'delete'], recreated),
    ...allow(['watch'], relabelKinds),
    // It deletes none of these, but changing an object's owners takes the right to.
    ...allow(['get', 'list', 'patch', 'delete'], ['Pod', ...functionBelongingKinds]),
    ...allow(['list'], ['EndpointSlice']),
    // And this is what it takes to write a reference with `blockOwnerDeletion`.
    ...relabelKinds.map((kind) => ({
      apiGroups: [groupOf(kinds[kind].apiVersion)],
      resources: [`${kinds[kind].resource}/finalizers`],
      verbs: ['update'],
    })),
  ],
  sweepKey: (journal) => refOf(journal),
  read(key, reader, context) {
    const holder = holders.get(key) ?? `the relabel function (${randomUUID().slice(0, 8)})`;
    holders.set(key, holder);
    return look(key, reader, context, { holder, stays: false }, async (belonging) => {
      const kind = functionKindOf(belonging);
      return kind
        ? reader.get(kind, belonging.object.namespace, belonging.object.name)
        : 'out-of-reach';
    });
  },
  decide: turnFor,
};
