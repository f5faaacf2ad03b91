import { workloadKinds } from '../../events/kinds.ts';
import type { Chore } from '../shared/chores/chore.ts';
import { holdOf } from '../shared/storage/claim/records.ts';
import { refOf } from '../shared/kubernetes/objects.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { effective, sourcesOf } from '../shared/settings/effective.ts';
import { revisionLabel } from '../shared/workloads/workload.ts';
import { decide } from './decide.ts';
import { decideNamespace } from './namespace/decide.ts';
import { readNamespace, type NamespaceView } from './namespace/view.ts';
import { isConcerned, readView, type View } from './view.ts';

const withoutRevisions = {
  matchExpressions: [{ key: revisionLabel, operator: 'DoesNotExist' }],
};

/** The admission policy in infra/cluster/policies.ts confines these to what the chore does with them. */
const toDeleteNamespaces = [
  ...allow(['patch', 'delete'], ['Namespace']),
  ...allow(['list', 'patch'], ['PersistentVolume']),
  ...allow(['list'], ['StorageClass']),
];

export const teardown: Chore<View | NamespaceView> = {
  name: 'teardown',
  settings: { optIns: ['teardown'], kinds: ['Namespace', ...workloadKinds] },
  probe: 'Deployment',
  rules: (config) => [
    ...allow(['get', 'list', 'patch', 'delete'], workloadKinds),
    ...allow(['list', 'delete'], ['Pod']),
    ...allow(['list'], ['ControllerRevision']),
    // It deletes no claim, but changing an object's owners takes the right to.
    ...allow(['get', 'list', 'patch', 'delete'], ['PersistentVolumeClaim']),
    ...allow(['get'], ['PersistentVolume']),
    ...(config.teardown.deleteNamespaces ? toDeleteNamespaces : []),
  ],
  scope: 'object',
  subjects: [
    { kind: 'Deployment' },
    { kind: 'StatefulSet' },
    { kind: 'ReplicaSet', labels: withoutRevisions },
    { kind: 'ReplicationController' },
    { kind: 'DaemonSet' },
    { kind: 'CronJob' },
    { kind: 'Job' },
    { kind: 'PersistentVolumeClaim' },
    { kind: 'Namespace' },
  ],
  sweepKey(object, _, config) {
    if (
      object.kind === 'Namespace' &&
      effective('teardown', sourcesOf(object, undefined, config)).source
    )
      return refOf(object);
    if (object.kind !== 'PersistentVolumeClaim')
      return isConcerned(object) ? refOf(object) : undefined;
    const hold = holdOf(object);
    const { namespace = '' } = object.metadata;
    return hold && { kind: 'StatefulSet', namespace, name: hold.set };
  },
  read: (key, reader, context) =>
    (key.kind === 'Namespace' ? readNamespace : readView)(key, reader, context),
  decide: (view, context) =>
    'pods' in view ? decide(view, context) : decideNamespace(view, context),
};
