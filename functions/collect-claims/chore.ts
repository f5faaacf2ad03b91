import { apartKind, type Chore } from '../shared/chores/chore.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { type CollectionView, readCollection } from '../shared/storage/collection.ts';
import { claimSweepKey, locateEach } from '../shared/storage/locate.ts';
import { scopeOf } from '../shared/storage/scope.ts';
import { userRules } from '../shared/storage/users.ts';
import { decide } from './decide.ts';
import { decideIdle, discoverIdle, readIdle, type IdleView } from './idle.ts';
import { locate } from './locate.ts';

/**
 * Quarantines orphaned claims, and notes since when any claim is idle. From quarantine on, their
 * volumes are the work of `protect-claims`.
 */
export const collectClaims: Chore<CollectionView | IdleView> = {
  name: 'collect-claims',
  optIns: ['collect-claims'],
  scope: 'namespace',
  locate: locateEach(locate),
  subjects: [{ kind: 'StatefulSet' }, { kind: 'PersistentVolumeClaim' }],
  discover: discoverIdle,
  survey: {},
  rules: (config) => [
    ...userRules(config),
    ...allow(['list'], ['ControllerRevision', 'StorageClass']),
    ...allow(['patch', 'delete'], ['PersistentVolumeClaim']),
    ...allow(['get', 'list', 'patch'], ['PersistentVolume']),
  ],
  sweepKey: claimSweepKey(['reconcile-claims', 'collect-claims']),
  read: (key, reader, context) =>
    key.kind === apartKind
      ? readIdle(key.namespace, reader, context)
      : readCollection(scopeOf(key), reader, context),
  decide: (view, context) => ('scope' in view ? decide(view, context) : decideIdle(view, context)),
};
