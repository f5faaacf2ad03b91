import type { Config } from '../../events/config/config.ts';
import type { ChoreName } from '../../events/routing.ts';
import { pinAtAdmission } from '../pin-images/admission.ts';
import { placeAtAdmission } from '../place-pods/admission.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import type { Access } from '../shared/runtime/rules.ts';
import type { Mutator } from '../shared/workloads/admission.ts';

interface Entry {
  chore: ChoreName;
  mutate: Mutator;
  /** Whether it also sees updates of Jobs and Pods, whose spec is immutable. */
  seesImmutable: boolean;
}

/** Placement comes first: once it is put back, pinning can tell whether the template changes. */
const mutators: Entry[] = [
  { chore: 'place-pods', mutate: placeAtAdmission, seesImmutable: false },
  { chore: 'pin-images', mutate: pinAtAdmission, seesImmutable: true },
];

export function mutatorsOf({ chores }: Config): Entry[] {
  return mutators.filter(({ chore }) => chores.includes(chore));
}

/** Settings, pauses and relabel journals. It writes nothing and reads no Secret. */
export const admitAccess: Access = {
  cluster: allow(['get'], ['Namespace']),
  installNamespace: allow(['list'], ['ConfigMap']),
};
