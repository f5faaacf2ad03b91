import type { ActionTaken } from '../../../../events/bus.ts';
import { second } from '../../../../events/duration.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import { isTerminating } from '../../../../functions/shared/kubernetes/objects.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { keyOfParts, volumeKey } from '../../../../functions/shared/storage/locate.ts';
import { protection } from '../../../../functions/shared/storage/protection.ts';
import { runUntilDone } from '../until-done.ts';
import { attempt, type Attempt, type Chosen } from './attempt.ts';
import {
  chooseAll,
  chooseOne,
  hasRestored,
  hintFor,
  readRestorable,
  RestoreError,
  type Restorable,
} from './choose.ts';
import { noteClaimsMade, noteClaimsMet } from './namesakes.ts';
import { remarkOnSafeguards } from './safeguards.ts';
import { awaitDeletion, recreateNamespace, stillBeingDeleted } from './target-namespace.ts';

// Brings claims back onto their volumes, with the caller's rights. All progress is on the volumes,
// so running a restore again finishes one that was cut short.

export { RestoreError };

export interface Request extends Attempt {
  namespace: string;
  /** Only the claims of this StatefulSet. */
  set?: string;
  onWait?: (waitsFor: string) => void;
  onRemark?: (remark: string) => void;
}

export interface RestoreRequest extends Request {
  /** The name that the claim had. */
  name: string;
  as?: string;
  volume?: string;
}

export interface Restoration {
  actions: ActionTaken[];
  /** The names of the claims that are back, or would be. */
  restored: string[];
  failures: string[];
}

/** A new policy is in force after about a second, and a restored volume then gets its own policy back. */
const holdTimeout = 10 * second;

/** Restores these volumes under these names. */
export async function restoreChosen(
  options: SessionOptions,
  restorable: Restorable,
  chosen: Chosen,
  request: Request,
  isNew = false,
): Promise<Restoration> {
  const { config } = options;
  const { namespace } = restorable;
  const { actions, back, failures } = await attempt(options, restorable, chosen, request, isNew);
  const parts = back.map(({ volume }) => volumeKey(namespace, volume));
  if (back.length > 0 && !config.dryRun) {
    const key = keyOfParts(namespace, parts);
    const protecting = runUntilDone(protection, key, options, { timeout: holdTimeout });
    actions.push(...((await protecting.catch(ignoreForbidden))?.actions ?? []));
  }
  actions.push(...(await noteClaimsMade(options, restorable, back)));
  const restored = back.map(({ name }) => name);
  return { actions, restored, failures: [...failures.values()] };
}

/** What can be restored. The volumes learn of the namesakes that they are seen with. */
export async function readChoices(options: SessionOptions, namespace: string): Promise<Restorable> {
  const restorable = await readRestorable(options, namespace);
  await noteClaimsMet(options, restorable);
  return restorable;
}

function tellOfSafeguards(
  { config }: SessionOptions,
  restorable: Restorable,
  request: Request,
): void {
  const remark = remarkOnSafeguards(restorable, config);
  if (remark) request.onRemark?.(remark);
}

/** Restores one claim. */
export async function restore(
  options: SessionOptions,
  request: RestoreRequest,
): Promise<ActionTaken[]> {
  const { namespace, name, as = name } = request;
  const restorable = await readChoices(options, namespace);
  const chosen = chooseOne(restorable, request);
  if (!chosen) return [];
  if (restorable.live && isTerminating(restorable.live))
    throw await stillBeingDeleted(options, namespace);
  if (!restorable.live)
    throw new RestoreError(
      `The namespace ${namespace} is gone. Create it again, then restore; or restore it with all its claims, with --all.`,
    );
  tellOfSafeguards(options, restorable, request);
  const { actions, failures } = await restoreChosen(options, restorable, [[as, chosen]], request);
  if (failures.length > 0) throw new RestoreError(failures.join('\n'));
  return actions;
}

/** Restores every claim of a namespace or of one set, side by side. One that fails costs no other. */
export async function restoreAll(options: SessionOptions, request: Request): Promise<Restoration> {
  const { namespace, set } = request;
  const exists = await awaitDeletion(options, request);
  const restorable = await readChoices(options, namespace);
  const { chosen, ambiguous, inUse } = chooseAll(restorable, { set });
  const left = [...ambiguous.values(), ...inUse.values()];
  if (chosen.length + left.length === 0 && !hasRestored(restorable, set))
    throw new RestoreError(
      `No claim ${set ? `of StatefulSet ${set} ` : ''}is quarantined in the namespace ${namespace}. ${hintFor(restorable)}`,
    );
  if (!exists && set)
    throw new RestoreError(
      `The namespace ${namespace} is gone. Create it again, or restore it with --all.`,
    );
  tellOfSafeguards(options, restorable, request);
  const made = exists ? [] : await recreateNamespace(options, restorable);
  const done = await restoreChosen(options, restorable, chosen, request, !exists);
  const unreadable = !set && restorable.unreadable.length > 0 ? [hintFor(restorable)] : [];
  const failures = [...left, ...unreadable, ...done.failures];
  return { ...done, actions: [...made, ...done.actions], failures };
}
