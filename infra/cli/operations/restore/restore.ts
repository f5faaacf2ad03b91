import type { ActionTaken } from '../../../../events/bus.ts';
import { second } from '../../../../events/duration.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import { isTerminating } from '../../../../functions/shared/kubernetes/objects.ts';
import { replaceDeletedVolumes } from '../../../../functions/shared/runtime/end-holds.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { isHoldable } from '../../../../functions/shared/storage/hold/list.ts';
import { keyOfParts, volumeKey } from '../../../../functions/shared/storage/locate.ts';
import { protection } from '../../../../functions/shared/storage/protection.ts';
import { readNeighbours } from '../../../../functions/shared/storage/volume/neighbours.ts';
import { runUntilDone } from '../until-done.ts';
import {
  chooseAll,
  chooseOne,
  hasRestored,
  hintFor,
  readRestorable,
  RestoreError,
  rivalOf,
  type Candidate,
  type Restorable,
} from './choose.ts';
import type { ClaimCopy } from './claim.ts';
import { noteClaimsMade, noteClaimsMet } from './namesakes.ts';
import { refusalsOf } from './preflight.ts';
import { remarkOnSafeguards } from './safeguards.ts';
import { awaitDeletion, recreateNamespace, stillBeingDeleted } from './target-namespace.ts';
import { carryOut, type Outcomes, type RestoreOrder } from './task.ts';

// Brings claims back onto their volumes, with the caller's rights. All progress is on the volumes,
// so running a restore again finishes one that was cut short.

export { RestoreError };

export interface Request {
  namespace: string;
  /** Only the claims of this StatefulSet. */
  set?: string;
  replace?: boolean;
  /** By UID: what a namespace's copy has of the claims. */
  copies?: Map<string, ClaimCopy>;
  /** Milliseconds. */
  timeout: number;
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

type Chosen = [name: string, Candidate][];

/** A held volume that has itself been deleted is first replaced by a second one for its disk. */
async function onLivingVolumes(
  options: SessionOptions,
  namespace: string,
  chosen: Chosen,
): Promise<Chosen> {
  const deleted = chosen.flatMap(([, { volume }]) =>
    isTerminating(volume) && isHoldable(volume) ? volume.metadata.name : [],
  );
  if (deleted.length === 0 || options.config.dryRun) return chosen;
  await replaceDeletedVolumes(options, namespace, deleted);
  const { candidates } = await readRestorable(options, namespace);
  return chosen.map(([name, planned]) => {
    const isSuccessor = ({ volume, record }: Candidate): boolean =>
      record.claim.uid === planned.record.claim.uid && !isTerminating(volume);
    return [name, candidates.find(isSuccessor) ?? planned];
  });
}

/** `back` has the orders that did not fail. */
async function attempt(
  options: SessionOptions,
  restorable: Restorable,
  chosen: Chosen,
  request: Request,
  isNew: boolean,
): Promise<Outcomes & { back: RestoreOrder[] }> {
  const { cluster, config } = options;
  const isAtStake = (request.replace ?? config.dryRun) && !isNew;
  const refusals = isAtStake
    ? await refusalsOf(cluster, restorable, chosen)
    : new Map<string, string>();
  const passed = chosen.filter(([name]) => !refusals.has(name));
  const allowed = await onLivingVolumes(options, restorable.namespace, passed);
  const volumes = allowed.map(([, { volume }]) => volume);
  const neighbours = await readNeighbours(cluster, volumes);
  const orders = allowed.map(([name, { volume, record }]) => ({
    name,
    copy: request.copies?.get(record.claim.uid),
    volume: volume.metadata.name,
    onSameDisk: neighbours.get(volume.metadata.name)?.onSameDisk,
  }));
  const { actions, failures } = await carryOut(options, restorable.namespace, orders, request);
  const back = orders.filter(({ name }) => !failures.has(name));
  return { actions, back, failures: new Map([...refusals, ...failures]) };
}

/** By name: why `--replace` would not swap in the old disk. It writes nothing. */
export async function rehearseSwaps(
  { name, cluster, config }: SessionOptions,
  restorable: Restorable,
  chosen: Chosen,
  copies: Request['copies'],
): Promise<Map<string, string>> {
  const swaps = chosen.filter(([, candidate]) => rivalOf(restorable, candidate));
  if (swaps.length === 0) return new Map();
  const rehearsal = { name, cluster, config: { ...config, dryRun: true } };
  const request = { namespace: restorable.namespace, replace: true, copies, timeout: 0 };
  return (await attempt(rehearsal, restorable, swaps, request, false)).failures;
}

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
