import type { ObjectRef } from '../../../../events/bus.ts';
import { formatDuration } from '../../../../events/duration.ts';
import { settingPrefix } from '../../../../events/names.ts';
import type { Decision, Finding } from '../../chores/chore.ts';
import { isKnown, type Known } from '../../kubernetes/known.ts';
import { describe, kubectlTarget, namespaceOf, refOf } from '../../kubernetes/objects.ts';
import { edit, type Write } from '../../kubernetes/writes.ts';
import type { Terms } from '../terms.ts';
import type { HoldList } from './list.ts';
import {
  bindingManifest,
  bindingSpec,
  emptyPolicy,
  holdName,
  policySpecOf,
  type Binding,
} from './policy.ts';
import { isSoundBinding, type Hold } from './read.ts';

export function protectionMissing(object: ObjectRef, why: string): Finding {
  const message = `${describe(object)} is not protected, so a delete would be final: ${why.replace(/\.$/, '')}. Run "kubetender sweep" as an administrator, on Kubernetes 1.30 or later.`;
  const fix = ['kubetender', 'sweep', '-n', namespaceOf(object)];
  return { reason: 'ProtectionMissing', object, message, fix };
}

/** `binding` is the commands' own, which someone may have changed. */
export function bindingWrite(binding: Binding | undefined): Write | undefined {
  if (!binding) return { verb: 'create', object: bindingManifest(holdName) };
  if (isSoundBinding(binding)) return undefined;
  return edit(binding, (draft) => {
    draft.spec = bindingSpec;
  });
}

function policyWrite({ policy, list, isCurrent }: Hold, next: HoldList): Write | undefined {
  if (!policy) return { verb: 'create', object: emptyPolicy(), byApply: true };
  if (isCurrent && next === list) return undefined;
  return edit(policy, (draft) => {
    draft.spec = policySpecOf(next);
  });
}

/** `required`: disks rest on the policy. `wanted`: it would only guard quarantines, which last without it. */
export type Need = 'required' | 'wanted' | 'none';

/** The writes that put the hold in force with the list `next`. `subject` goes unprotected if they are refused. */
export function holdStep(
  hold: Known<Hold>,
  next: HoldList,
  need: Need,
  subject: ObjectRef,
): Partial<Decision> {
  const missing = (why: string): Finding | undefined =>
    need === 'required' ? protectionMissing(subject, why) : undefined;
  if (!isKnown(hold)) return { findings: [missing(hold.why) ?? []].flat() };
  if (need === 'none' && (!hold.policy || next === hold.list)) return {};
  const binding =
    need !== 'none' && hold.policy && !hold.isBound ? bindingWrite(hold.ownBinding) : undefined;
  const writes = [policyWrite(hold, next), binding].filter((write) => write !== undefined);
  return {
    actions: writes.map((write) => ({
      reason: 'HoldUpdated',
      message: `${describe(refOf(write.object))} is ${write.verb === 'create' ? 'made' : 'brought up to date'}.`,
      write,
      protects: true,
      quiet: write.verb !== 'create',
      whenRefused: missing,
    })),
  };
}

/** The announcement of a notice. There is none for what ends at once. `doubt` is why no word would end it. */
export function protectionEnding(
  object: ObjectRef,
  { ending, undoWindow }: Terms,
  now: Date,
  doubt?: string,
): Finding[] {
  if (!ending || new Date(ending.at) <= now) return [];
  const changes = ending.what.map((what) => {
    const [key = '', value] = what.split('=');
    return value
      ? {
          key,
          words: `its undo window shrinks to ${value}`,
          was: formatDuration(undoWindow),
          word: what,
        }
      : {
          key,
          words: key === 'keep' ? 'its keep ends' : 'its protection ends',
          was: 'enabled',
          word: `${key}=disabled`,
        };
  });
  const sweep = doubt
    ? ` That takes a "kubetender sweep -n ${object.namespace}" with more rights: ${doubt}.`
    : '';
  const message = `Nothing asks any more for the terms on which ${describe(object)} is protected. At ${ending.at}, ${changes.map(({ words }) => words).join(' and ')}. Set them again to keep them, or annotate ${changes.map(({ word }) => settingPrefix + word).join(' and ')} to end them now.${sweep}`;
  const fix = [
    'kubectl',
    'annotate',
    ...kubectlTarget(object),
    '--overwrite',
    ...changes.map(({ key, was }) => `${settingPrefix}${key}=${was}`),
  ];
  return [{ reason: 'ProtectionEnding', object, message, fix, details: { until: ending.at } }];
}
