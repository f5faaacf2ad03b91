import { patchableKinds } from '../../events/kinds.ts';
import type { Chore } from '../shared/chores/chore.ts';
import { refOf } from '../shared/kubernetes/objects.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { pinSettings } from '../shared/pins/settings.ts';
import { roomRules } from '../shared/rollouts/room.ts';
import { claimAtRiskRules } from '../shared/storage/restart.ts';
import { isRevision } from '../shared/workloads/workload.ts';
import { decide } from './decide.ts';
import { read, resolve, type View } from './read.ts';

export const pinImages: Chore<View> = {
  name: 'pin-images',
  optIns: ['pin-images'],
  survey: { kinds: ['Job', 'Pod'] },
  probe: 'Deployment',
  scope: 'object',
  subjects: patchableKinds.map((kind) => ({ kind })),
  rules: () => [
    ...allow(['get', 'list', 'patch'], patchableKinds),
    ...allow(['list'], ['Pod', 'ControllerRevision']),
    ...allow(['patch'], ['Pod']),
    ...roomRules,
    ...claimAtRiskRules,
  ],
  sweepKey(object, namespace, config) {
    if (isRevision(object)) return undefined;
    const { mode, invalid } = pinSettings(object, namespace, config);
    return mode !== 'disabled' || invalid.length > 0 ? refOf(object) : undefined;
  },
  read,
  resolve,
  decide,
};
