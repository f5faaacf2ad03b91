import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { ignoreForbidden, messageOf } from '../../../../../functions/shared/kubernetes/errors.ts';
import { unlessForbidden } from '../../../../../functions/shared/kubernetes/known.ts';
import {
  describe,
  is,
  isOwnedBy,
  isTerminating,
  namespaceRef,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { valueOf } from '../../../../../functions/shared/kubernetes/records.ts';
import { edit } from '../../../../../functions/shared/kubernetes/writes.ts';
import type { SessionOptions } from '../../../../../functions/shared/runtime/session.ts';
import { isPaused, sourcesOf } from '../../../../../functions/shared/settings/effective.ts';
import { isClusterPaused } from '../../../../../functions/shared/storage/pause.ts';
import { protection } from '../../../../../functions/shared/storage/protection.ts';
import { copyNamespace } from '../../protect/copy.ts';
import { runUntilDone } from '../../until-done.ts';
import { chosenAgain, rehearse } from '../attempt.ts';
import { RestoreError, rivalOf } from '../choose.ts';
import { readChoices, restoreChosen } from '../restore.ts';
import { awaitDeletion } from '../target-namespace.ts';
import { heldBack } from './disks.ts';
import {
  claimNamed,
  isRbac,
  keyOfObject,
  mayStartPods,
  stageOf,
  stages,
  type Stage,
} from './kinds.ts';
import { isFresh } from './gone.ts';
import { parseSelection } from './only.ts';
import { heldBackWords, planRestore, type Plan } from './plan.ts';
import { readSource, restoredFrom } from './source.ts';
import { asNewer, keepBothValues, swapValue } from './swap.ts';
import { announce, create, finish, forEach, manifestFor, type Result, type Work } from './work.ts';
import { writesIn } from './write.ts';

// Brings a namespace's objects back, with the caller's rights. All progress shows on the objects, so
// running it again finishes one that was cut short.

export interface NamespaceRequest {
  name: string;
  only?: string[];
  uids?: string[];
  replace?: boolean;
  intoExisting?: boolean;
  /** Milliseconds. */
  timeout: number;
  onWait?: (waitsFor: string) => void;
}

/** Reads all that a restore needs, and changes no object of the namespace. A second run may come too late for the history. */
export async function prepareRestore(
  options: SessionOptions,
  request: NamespaceRequest,
): Promise<Plan> {
  const { name, uids = [], only = [] } = request;
  const source = await readSource(options.cluster, name, uids);
  const selections = only.map((text) => parseSelection(text, source.served));
  const notRefreshed = (error: unknown): number =>
    source.notes.push(`The stored copy could not be brought up to date: ${messageOf(error)}`);
  if (!options.config.dryRun)
    await copyNamespace(options, name).catch(ignoreForbidden).catch(notRefreshed);
  const isGone = !source.own && source.former;
  if (isGone && (await awaitDeletion(options, { ...request, namespace: name })))
    throw new RestoreError(`Someone has just made a namespace ${name}. Run this again.`);
  const restorable = await readChoices(options, name);
  const { config, cluster } = options;
  const isHalted = (await unlessForbidden(isClusterPaused(cluster))) === true;
  const situation = {
    ...{ config, now: cluster.now() },
    isPaused: isHalted || isPaused(sourcesOf(undefined, restorable.live, config)),
  };
  const choices = { ...request, uids, only: selections };
  const plan = planRestore(source, restorable, choices, situation);
  const swaps = plan.disks.volumes.filter(([, candidate]) => rivalOf(restorable, candidate));
  const refused = await rehearse(options, restorable, swaps, {
    ...request,
    copies: plan.precautions,
  });
  return refused.size > 0 ? planRestore(source, restorable, choices, situation, refused) : plan;
}

/** Whatever a copy says, it makes only the Namespace that was asked for. */
function asNamespace(saved: Saved, name: string): Saved {
  return { ...saved, apiVersion: 'v1', kind: 'Namespace', metadata: { ...saved.metadata, name } };
}

async function createNamespace(work: Work, saved: Saved): Promise<void> {
  const { name } = work.plan.source;
  const { metadata } = manifestFor(work, saved);
  const object = { apiVersion: 'v1', kind: 'Namespace', metadata };
  restoredFrom.write(object, { version: 1, uid: saved.metadata.uid, unfinished: true });
  const made = await work.writes.create(object);
  if (!made) throw new RestoreError(`Someone has just made a namespace ${name}. Run this again.`);
  await announce(work, 'NamespaceRecreated', made, `Namespace ${name} is made again.`);
}

/** From here on it is a living namespace, in which RBAC that is missing may have been revoked. */
async function finishNamespace(work: Work, saved: Saved): Promise<void> {
  const { options, writes, plan, failed, timeout } = work;
  if (options.mustStop?.()) return;
  await finish(work, saved);
  const live = await writes.get(saved);
  if (live && plan.choices.only.length === 0 && ![...failed].some(isRbac))
    await writes.patch(live, (current) => {
      const record = valueOf(restoredFrom.read(current));
      const finished = record && { ...record, unfinished: undefined };
      return edit(current, (draft) => restoredFrom.write(draft, finished))?.patch;
    });
  // Its settings have come back, and nothing may be running to act on them.
  const { name } = plan.source;
  await runUntilDone(protection, namespaceRef(name), options, { timeout }).catch(ignoreForbidden);
}

async function swapSecrets(work: Work): Promise<void> {
  const { options, plan, writes } = work;
  const { own } = plan.source;
  if (!own || !plan.choices.replace || plan.changed.length === 0) return;
  const at = options.cluster.now().toISOString();
  await keepBothValues(options, plan, own, at);
  for (const swap of plan.changed) {
    await forEach(work, [swap.old.object], async () => {
      await swapValue(options, writes, swap, work.timeout);
      work.result.objects++;
      const message = `${describe(swap.live)} has its old value again. Restart the pods that have read it. The newer one is kept in the copy, as --uid ${asNewer(swap, at).metadata.uid}.`;
      await announce(work, 'SecretReplaced', swap.live, message);
    });
  }
  const found = await Promise.all(plan.changed.map(({ live }) => writes.get(live)));
  const uids = found.flatMap((one) => (one && !isTerminating(one) ? one.metadata.uid : []));
  const standing = plan.changed.filter(({ live }) => uids.includes(live.metadata.uid));
  // The chore may have been writing a generation that it had read before.
  await keepBothValues(options, plan, own, at, standing);
}

/** Returns the names of the claims that are not back. */
async function restoreDisks({ options, plan, result, timeout }: Work): Promise<string[]> {
  const { volumes } = plan.disks;
  if (volumes.length === 0) return [];
  const restorable = await readChoices(options, plan.source.name);
  // The plan may have waited long for its answer.
  const chosen = chosenAgain(volumes, restorable);
  const { source, choices, precautions } = plan;
  const request = {
    namespace: source.name,
    replace: choices.replace,
    timeout,
    copies: precautions,
  };
  const done = await restoreChosen(options, restorable, chosen, request, !source.own);
  result.actions.push(...done.actions);
  result.failures.push(...done.failures);
  result.disks = done.restored.length;
  return volumes.map(([name]) => name).filter((name) => !done.restored.includes(name));
}

/** An operator that missed its Secret would make up another. */
function needs(object: Saved, other: Saved): boolean {
  return is('Secret', other) && isOwnedBy(other, object) && mayStartPods(object);
}

/** Those that may start now. */
function clearToStart({ plan, failed, result, missing }: Work, objects: Saved[]): Saved[] {
  const held = heldBack(objects, missing, plan.all, plan.choices.only.length > 0);
  return objects.filter((object) => {
    const claim = held.get(object);
    const lacked = [...failed].find((one) => needs(object, one));
    if (claim) result.failures.push(heldBackWords(object, claim));
    else if (lacked)
      result.failures.push(`${describe(object)} is left out until ${describe(lacked)} is back.`);
    return !claim && !lacked;
  });
}

async function carryOutStage(work: Work, stage: Stage): Promise<void> {
  const { plan, made, failed } = work;
  if (stage === 'configuration') await swapSecrets(work);
  if (stage === 'claims') work.missing = await restoreDisks(work);
  const due = plan.create.filter((object) => stageOf(object) === stage);
  // A set is made with its owner, which may be another workload.
  const isSet = (object: Saved): boolean => is('StatefulSet', object);
  for (const some of [due.filter((one) => !isSet(one)), due.filter(isSet)])
    await forEach(work, clearToStart(work, some), (object) => create(work, object));
  if (stage !== 'custom' && stage !== 'workloads') return;
  const onDisks = new Set(plan.disks.volumes.map(([name]) => keyOfObject(claimNamed(name))));
  const isThere = (key: string): boolean => made.has(key) || plan.live.has(key) || onDisks.has(key);
  const there = plan.wanted
    .map(({ object }) => object)
    .filter((object) => isThere(keyOfObject(object)) && !failed.has(object));
  await forEach(work, there, (object) => finish(work, object));
}

/** The copy must not go on saying what the restore has just changed. */
async function refreshCopy(options: SessionOptions, name: string): Promise<void> {
  if (!options.mustStop?.()) await copyNamespace(options, name).catch(ignoreForbidden);
}

export async function carryOutRestore(
  options: SessionOptions,
  plan: Plan,
  timeout: number,
): Promise<Result> {
  const { name, own, former, served } = plan.source;
  const result: Result = { actions: [], objects: 0, disks: 0, failures: [] };
  const writes = writesIn(options.cluster, served, name);
  const progress = { result, missing: [], failed: new Set<Saved>(), made: new Map() };
  const work: Work = { options, plan, timeout, writes, ...progress };
  const saved = former && asNamespace(former.namespace, name);
  if (saved && !own) await createNamespace(work, saved);
  for (const stage of stages) if (!options.mustStop?.()) await carryOutStage(work, stage);
  if (saved && isFresh(plan.source)) await finishNamespace(work, saved);
  await refreshCopy(options, name);
  return result;
}
