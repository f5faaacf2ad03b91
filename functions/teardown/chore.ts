import { workloadKinds } from '../../events/kinds.ts';
import { withoutRevisions, type Chore, type Task } from '../shared/chores/chore.ts';
import { refOf } from '../shared/kubernetes/objects.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { effective, sourcesOf } from '../shared/settings/effective.ts';
import { teardownHoldOf } from '../shared/storage/claim/records.ts';
import { holdRules } from '../shared/storage/hold/read.ts';
import { decide } from './decide.ts';
import { decideNamespace } from './namespace/decide.ts';
import { readNamespace, type NamespaceView } from './namespace/view.ts';
import type { Order } from './request.ts';
import { isConcerned, readView, type View } from './view.ts';

/** The teardown of a workload or a Namespace, by its setting or on the command's order. */
export function teardownTask(order?: Order): Task<View | NamespaceView> {
  return {
    name: 'teardown',
    read: (key, reader, context) =>
      (key.kind === 'Namespace' ? readNamespace : readView)(key, reader, context, order),
    decide: (view, context) =>
      'pods' in view ? decide(view, context, order) : decideNamespace(view, context, order),
  };
}

export const teardown: Chore<View | NamespaceView> = {
  ...teardownTask(),
  name: 'teardown',
  optIns: ['teardown'],
  probe: 'Deployment',
  rules: (config) => [
    ...allow(['get', 'list', 'patch', 'delete'], workloadKinds),
    ...allow(['list', 'delete'], ['Pod']),
    ...allow(['list'], ['ControllerRevision']),
    // It deletes no claim, but changing an object's owners takes the right to.
    ...allow(['get', 'list', 'patch', 'delete'], ['PersistentVolumeClaim']),
    // The admission policies in infra/cluster/policies.ts confine these to what the chore does with them.
    ...allow(['get', 'list', 'patch'], ['PersistentVolume']),
    ...(config.teardown.deleteNamespaces ? allow(['patch', 'delete'], ['Namespace']) : []),
    ...holdRules,
  ],
  scope: 'object',
  subjects: [
    { kind: 'Deployment' },
    { kind: 'StatefulSet' },
    withoutRevisions,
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
    const hold = teardownHoldOf(object);
    const { namespace = '' } = object.metadata;
    return hold && { kind: 'StatefulSet', namespace, name: hold.set };
  },
};
