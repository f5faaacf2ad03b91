import { workloadKinds } from '../../events/kinds.ts';
import type { Chore } from '../shared/chores/chore.ts';
import { claimSweepKey } from '../shared/storage/locate.ts';
import { claimSettingKeys } from '../shared/storage/claim/origin.ts';
import { customResources } from '../shared/storage/users.ts';
import { isTerminating, namespaceRef, type PolicyRule } from '../shared/kubernetes/objects.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { homeOf, protectedVolumes, quarantinedVolumes } from '../shared/storage/volume/record.ts';
import { decide } from './decide.ts';
import { locate } from './locate.ts';
import { read, type View } from './read.ts';

function allowListing(qualified: string): PolicyRule {
  const [resource = '', ...group] = qualified.split('.');
  return { apiGroups: [group.join('.')], resources: [resource], verbs: ['list'] };
}

const sweepKeyOfClaim = claimSweepKey(['protect-claims', 'reconcile-claims', 'collect-claims']);

/** Protects volumes, quarantines orphaned claims, and purges after the undo window. It never deletes a volume. */
export const collectClaims: Chore<View> = {
  name: 'collect-claims',
  settings: {
    optIns: ['protect-claims', 'collect-claims'],
    others: claimSettingKeys,
    kinds: ['StatefulSet', 'PersistentVolumeClaim'],
  },
  scope: 'namespace',
  locate,
  subjects: [
    { kind: 'StatefulSet' },
    { kind: 'PersistentVolumeClaim' },
    quarantinedVolumes,
    protectedVolumes,
  ],
  survey: {},
  rules: (config) => [
    ...allow(['get', 'list'], [...workloadKinds, 'Pod']),
    ...allow(['list'], ['ControllerRevision', 'HorizontalPodAutoscaler', 'StorageClass']),
    ...allow(['get', 'list', 'patch', 'delete'], ['PersistentVolumeClaim']),
    ...allow(['get', 'list', 'patch'], ['PersistentVolume']),
    ...customResources(config).map(allowListing),
  ],
  sweepKey(object, namespace, config) {
    const isGoing = object.kind === 'PersistentVolumeClaim' && isTerminating(object);
    const home = isGoing ? object.metadata.namespace : homeOf(object);
    if (home && (isGoing || object.kind === 'PersistentVolume')) return namespaceRef(home);
    return object.metadata.namespace ? sweepKeyOfClaim(object, namespace, config) : undefined;
  },
  read,
  decide,
};
