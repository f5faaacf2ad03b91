import type { Chore } from '../shared/chores/chore.ts';
import { isTerminating } from '../shared/kubernetes/objects.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { isRecorded } from '../shared/storage/claim/settle.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { claimSweepKey, locateClaims, locateEach } from '../shared/storage/locate.ts';
import { type Disks, readDisks } from '../shared/storage/read.ts';
import { scopeOf } from '../shared/storage/scope.ts';
import { decide } from './decide.ts';

function hasCurrentRevisions({ origin, membership }: ClaimFacts): boolean {
  const { set } = membership ?? {};
  return (
    set !== undefined &&
    !isTerminating(set) &&
    origin?.set.uid === set.metadata.uid &&
    origin.revisions.length > 0 &&
    origin.revision === set.status?.updateRevision
  );
}

/** Keeps claims' owner references true to their set's retention policy, and records their origin. */
export const reconcileClaims: Chore<Disks> = {
  name: 'reconcile-claims',
  optIns: ['reconcile-claims'],
  scope: 'namespace',
  locate: locateEach(locateClaims),
  subjects: [{ kind: 'StatefulSet' }, { kind: 'PersistentVolumeClaim' }],
  survey: {},
  probe: 'PersistentVolumeClaim',
  rules: () => [
    ...allow(['get', 'list'], ['StatefulSet']),
    ...allow(['list'], ['ControllerRevision']),
    // It deletes nothing. With OwnerReferencesPermissionEnforcement, changing a claim's owners takes
    // `delete` on the claim.
    ...allow(['get', 'list', 'patch', 'delete'], ['PersistentVolumeClaim']),
  ],
  sweepKey: claimSweepKey(['reconcile-claims', 'collect-claims']),
  read: (key, reader, context) =>
    readDisks(reader, { ...scopeOf(key), volumes: [] }, context, {
      revisions: (facts) => isRecorded(facts, context.config) && !hasCurrentRevisions(facts),
    }),
  decide,
};
