import { patchableKinds } from '../../events/kinds.ts';
import type { Chore } from '../shared/chores/chore.ts';
import { is, refOf } from '../shared/kubernetes/objects.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import { roomRules } from '../shared/rollouts/room.ts';
import { claimAtRiskRules } from '../shared/storage/restart.ts';
import { podSpecOf } from '../shared/workloads/admission.ts';
import { isRevision, isWorkload } from '../shared/workloads/workload.ts';
import { decide } from './decide.ts';
import { read, type View } from './read.ts';
import { placedRecord } from './record.ts';
import { placementSettings } from './wishes.ts';

export const placePods: Chore<View> = {
  name: 'place-pods',
  optIns: ['place-pods', 'colocate', 'isolate'],
  survey: {
    kinds: ['Job', 'Pod'],
    mayHaveFinding(object) {
      const spec = isWorkload(object) || is('Pod', object) ? podSpecOf(object) : undefined;
      return (spec?.affinity ?? spec?.topologySpreadConstraints) !== undefined;
    },
  },
  probe: 'Deployment',
  scope: 'object',
  subjects: patchableKinds.map((kind) => ({ kind })),
  rules: () => [
    ...allow(['get', 'list', 'patch'], patchableKinds),
    ...roomRules,
    ...claimAtRiskRules,
  ],
  sweepKey(object, namespace, config) {
    if (isRevision(object)) return undefined;
    const { isOn, invalid } = placementSettings(object, namespace, config);
    const hasRecord = placedRecord.read(object).state !== 'absent';
    return isOn || hasRecord || invalid.length > 0 ? refOf(object) : undefined;
  },
  read,
  decide,
};
