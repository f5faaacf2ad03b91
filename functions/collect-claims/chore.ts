import type { Chore } from '../shared/chores/chore.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { type CollectionView, readCollection } from '../shared/storage/collection.ts';
import { claimSweepKey, locateEach } from '../shared/storage/locate.ts';
import { scopeOf } from '../shared/storage/scope.ts';
import { userRules } from '../shared/storage/users.ts';
import { decide } from './decide.ts';
import { locate } from './locate.ts';

/** Quarantines orphaned claims. From there on, their volumes are the work of `protect-claims`. */
export const collectClaims: Chore<CollectionView> = {
  name: 'collect-claims',
  optIns: ['collect-claims'],
  scope: 'namespace',
  locate: locateEach(locate),
  subjects: [{ kind: 'StatefulSet' }, { kind: 'PersistentVolumeClaim' }],
  survey: {},
  rules: (config) => [
    ...userRules(config),
    ...allow(['list'], ['ControllerRevision', 'StorageClass']),
    ...allow(['patch', 'delete'], ['PersistentVolumeClaim']),
    ...allow(['get', 'list', 'patch'], ['PersistentVolume']),
  ],
  sweepKey: claimSweepKey(['reconcile-claims', 'collect-claims']),
  read: (key, reader, context) => readCollection(scopeOf(key), reader, context),
  decide,
};
