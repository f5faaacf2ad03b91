import { protectedLabel, quarantineLabel } from '../../../events/names.ts';
import type { Action, Decision, Operation } from '../chores/chore.ts';
import { valueAt } from '../kubernetes/json.ts';
import { ifKnown } from '../kubernetes/known.ts';
import { describe, is, type Claim, type Volume } from '../kubernetes/objects.ts';
import type { MergePatch, Write } from '../kubernetes/writes.ts';
import { isWorkload, type Workload } from '../workloads/workload.ts';
import { hasNamespaceOwner, ownersOf } from './claim/owners.ts';
import { mayUncover, type HoldList } from './hold/list.ts';
import { bindingNames, listIn, type Policy } from './hold/policy.ts';
import { exemptLabel, hasLabel, isReleased, policyOf } from './volume/record.ts';

// What a write can cost is judged from the write itself, so that a new chore cannot forget to ask.

/** An operation on some claims of a namespace, or on one volume. */
export interface Stake {
  operation: Exclude<Operation, 'restart'>;
  claims: string[] | 'all';
  volume?: string;
}

/** Without `after`, the hold is removed. Without `before`, its list is still to be read. */
export interface HoldChange {
  before?: HoldList;
  after?: HoldList;
}

export type Danger =
  | Stake
  | { hold: HoldChange }
  /** Its own policy comes back, and only the hold then keeps its disk. */
  | { restsOnHold: Volume }
  | { restarts: Workload }
  /** The garbage collector may delete it afterwards, as it would without kubetender. */
  | { unguards: Claim };

function losesGuard(claim: Claim, owners: unknown): boolean {
  if (!Array.isArray(owners) || owners.some((one) => valueAt(one, 'kind') === 'Namespace'))
    return false;
  const known = ownersOf(claim).map(({ uid }): unknown => uid);
  return owners.some((one) => hasNamespaceOwner(claim) || !known.includes(valueAt(one, 'uid')));
}

function dangerToVolume(volume: Volume, patch: MergePatch): Danger | undefined {
  const policy = valueAt(patch, 'spec', 'persistentVolumeReclaimPolicy');
  if ((policy ?? policyOf(volume)) === 'Retain') return undefined;
  const change = (label: string): unknown => valueAt(patch, 'metadata', 'labels', label);
  const willHave = (label: string): boolean =>
    change(label) === undefined ? hasLabel(volume, label) : change(label) !== null;
  const stake = { claims: [], volume: volume.metadata.name };
  if (policy) {
    if (isReleased(volume) || willHave(quarantineLabel)) return { operation: 'purge', ...stake };
    return willHave(protectedLabel) ? { restsOnHold: volume } : { operation: 'release', ...stake };
  }
  const holding = [protectedLabel, quarantineLabel];
  const leavesHold = (): boolean =>
    !isReleased(volume) &&
    !holding.some(willHave) &&
    (hasLabel(volume, ...holding) || Boolean(change(exemptLabel)));
  return leavesHold() ? { operation: 'release', ...stake } : undefined;
}

function dangerToHold(policy: Policy, patch: MergePatch): Danger | undefined {
  const variables = valueAt(patch, 'spec', 'variables') as NonNullable<Policy['spec']>['variables'];
  if (!variables) return undefined;
  const before = ifKnown(listIn(policy));
  const after = ifKnown(listIn({ ...policy, spec: { variables } }));
  return before && after && !mayUncover(before, after) ? undefined : { hold: { before, after } };
}

function dangerOfDelete({ object, propagation }: Write & { verb: 'delete' }): Danger | undefined {
  const { kind, metadata } = object;
  if (kind === 'PersistentVolumeClaim') return { operation: 'collect', claims: [metadata.name] };
  if (kind === 'Namespace') return { operation: 'teardown', claims: 'all' };
  if (kind.startsWith('ValidatingAdmissionPolicy') && bindingNames.includes(metadata.name))
    return { hold: {} };
  if (
    kind === 'PersistentVolume' ||
    (propagation !== 'Orphan' && (isWorkload(object) || kind === 'Pod'))
  )
    throw new Error(
      `Refusing to delete ${describe(object)}: the action does not say which claims it puts at stake`,
    );
  return undefined;
}

function dangerOfPatch({ object, patch }: Write & { verb: 'patch' }): Danger | undefined {
  if (is('PersistentVolume', object)) return dangerToVolume(object, patch);
  if (is('ValidatingAdmissionPolicy', object)) return dangerToHold(object, patch);
  if (is('PersistentVolumeClaim', object))
    return losesGuard(object, valueAt(patch, 'metadata', 'ownerReferences'))
      ? { unguards: object }
      : undefined;
  const changesPods = valueAt(patch, 'spec', 'template') ?? valueAt(patch, 'spec', 'jobTemplate');
  return isWorkload(object) && changesPods ? { restarts: object } : undefined;
}

export function dangerOf({ write, stake }: Pick<Action, 'write' | 'stake'>): Danger | undefined {
  if (stake) return stake;
  if (write.verb === 'create') return undefined;
  return write.verb === 'delete' ? dangerOfDelete(write) : dangerOfPatch(write);
}

/** The actions that only make disks safer, by their own word and by their writes. */
export function protectiveIn({ actions = [] }: Partial<Decision>): Action[] {
  return actions.filter((action) => action.protects === true && !dangerOf(action));
}
