import type { ObjectRef } from '../../../../events/bus.ts';
import { isSystemNamespace, quarantineLabel } from '../../../../events/names.ts';
import type { Key, Task } from '../../../../functions/shared/chores/chore.ts';
import {
  ignoreForbidden,
  isForbidden,
  messageOf,
} from '../../../../functions/shared/kubernetes/errors.ts';
import { isKnown, unlessForbidden } from '../../../../functions/shared/kubernetes/known.ts';
import {
  describe,
  isTerminating,
  refOf,
  type KubeObject,
  type Volume,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { runChore } from '../../../../functions/shared/runtime/runner.ts';
import { openSession, type SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { volumeKey } from '../../../../functions/shared/storage/locate.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { beingRelabelled } from '../../../../functions/shared/chores/journals.ts';
import { protection } from '../../../../functions/shared/storage/protection.ts';
import {
  claimFor,
  claimLabel,
  claimLabelValue,
  hasLabel,
  purgePolicyOf,
  purgeTimeOf,
  recordOf,
} from '../../../../functions/shared/storage/volume/record.ts';
import type { Report } from '../../report.ts';
import { runUnderPolicy } from '../protect/quarantine.ts';
import { runUntilDone } from '../until-done.ts';
import { overCap, roomUnderCap, type Room } from './cap.ts';
import { collectClaim, withdrawCollection } from './claim.ts';
import { collectVolume } from './volume.ts';

// Quarantines claims and volumes now, with the caller's rights and without an opt-in.

export interface CollectRequest {
  /** That of the claims, and of a volume that never had one. */
  namespace: string;
  /** Lets a volume be purged although its own reclaim policy is Retain. */
  purgeRetained?: boolean;
  /** Milliseconds. */
  timeout: number;
}

export interface Collected {
  object: ObjectRef;
  /** Left out of what a dry run would quarantine. Without `purgeAt` the volume stays for good. */
  quarantine?: { volume: string; claim: { namespace: string; name: string }; purgeAt?: string };
}

export interface Collection extends Report {
  collected: Collected[];
  /** What was asked for and not done, each with a sentence that says why. */
  left: { object: ObjectRef; why: string }[];
}

class Refusal extends Error {}

interface Work extends CollectRequest {
  options: SessionOptions;
  room: Room;
  result: Collection;
}

/** Notes a refusal among what is left. */
function orLeave<Value>(
  object: ObjectRef,
  step: Promise<Value>,
  { result }: Work,
): Promise<Value | undefined> {
  return step.catch((error: unknown) => {
    if (!(error instanceof Refusal) && !isForbidden(error)) throw error;
    result.left.push({ object, why: messageOf(error) });
    return undefined;
  });
}

async function run(task: Task, key: Key, { options, result, timeout }: Work): Promise<void> {
  if (isSystemNamespace(key.namespace))
    throw new Refusal(`${describe(key)} stays: kubetender changes nothing in ${key.namespace}.`);
  const waiting = { timeout, stopsAtFinding: true };
  const { ending, actions, findings } = await runUnderPolicy(task, key, options, waiting);
  result.actions.push(...actions);
  const cap = findings.find(({ reason }) => reason === 'QuarantineCapReached');
  if (cap) throw new Refusal(overCap(key, String(cap.details?.liftsAt), options));
  result.findings.push(...findings);
  if (ending === 'blocked') throw new Refusal(findings.map(({ message }) => message).join('\n'));
  if (ending !== 'done')
    throw new Refusal(`${describe(key)} is not quarantined yet. Run the command again to go on.`);
}

async function takeVolume(volume: Volume, work: Work): Promise<void> {
  const { namespace } = claimFor(volume, work.namespace);
  await refuseDuringRelabel(refOf(volume), work, namespace);
  const task = collectVolume({ ...work, volume: refOf(volume), namespace });
  await run(task, volumeKey(namespace, volume.metadata.name), work);
}

function refuseNamesake(object: ObjectRef, found: KubeObject): void {
  if (object.uid && object.uid !== found.metadata.uid)
    throw new Refusal(
      `${describe(object)} stays: its UID differs, so it is not the one that was listed.`,
    );
}

/** A claim that an earlier run has quarantined counts as done. */
async function volumeOfGone(ref: ObjectRef, { options: { cluster } }: Work): Promise<string> {
  const labels = { matchLabels: { [claimLabel]: claimLabelValue(ref.namespace, ref.name) } };
  const volumes = (await cluster.list('PersistentVolume', { labels })).filter(
    (volume) => !ref.uid || recordOf(volume)?.claim.uid === ref.uid,
  );
  const [only, other] = volumes;
  if (only && !other && hasLabel(only, quarantineLabel)) return only.metadata.name;
  const names = volumes.map(({ metadata }) => metadata.name);
  const hint = only ? ` Collect one of its volumes: ${names.join(', ')}.` : '';
  throw new Refusal(`There is no claim ${ref.name} in the namespace ${ref.namespace}.${hint}`);
}

/** While a workload is away, nothing shows which claims it mounts. */
async function refuseDuringRelabel(
  ref: ObjectRef,
  { options }: Work,
  namespace = ref.namespace,
): Promise<void> {
  const away = await unlessForbidden(beingRelabelled(options.cluster, namespace));
  if (!isKnown(away))
    throw new Refusal(
      `${describe(ref)} stays: whether a workload is being relabelled is not known, because ${away.why}`,
    );
  const [workload] = away;
  if (workload)
    throw new Refusal(
      `${describe(ref)} stays: ${describe(workload)} is being relabelled or resized.`,
    );
}

/** A `keep` that was found in the history must reach the volume, for the claim's record goes with the claim. */
async function afterRefusal(ref: ObjectRef, { options, result: { actions } }: Work): Promise<void> {
  const toTheEnd = { ...options, mustStop: undefined };
  const hasRecorded = actions.some(
    ({ reason, object }) => reason === 'OriginRecorded' && object.name === ref.name,
  );
  for (const task of hasRecorded ? [withdrawCollection, protection] : [withdrawCollection])
    actions.push(...(await runUntilDone(task, ref, toTheEnd)).actions);
}

/** Returns the name of its volume, unless a dry run has left the claim as it is. */
async function takeClaim(ref: ObjectRef, work: Work): Promise<string | undefined> {
  const { options, room } = work;
  const claim = await options.cluster.get('PersistentVolumeClaim', ref.namespace, ref.name);
  if (!claim) return volumeOfGone(ref, work);
  refuseNamesake(ref, claim);
  await refuseDuringRelabel(ref, work);
  const fullUntil = isTerminating(claim) ? undefined : await room.fullUntil(refOf(claim));
  if (fullUntil ?? options.config.dryRun) {
    // What no later run would take either is told so, and takes no place.
    const rehearsal = { ...options, config: { ...options.config, dryRun: true } };
    const result = fullUntil ? { ...work.result, actions: [] } : work.result;
    await run(collectClaim(refOf(claim)), ref, { ...work, options: rehearsal, result });
    if (fullUntil) throw new Refusal(overCap(ref, fullUntil.toISOString(), options));
    room.take(refOf(claim));
    return undefined;
  }
  try {
    await run(collectClaim(refOf(claim)), ref, work);
  } catch (error) {
    if (error instanceof Refusal) await afterRefusal(ref, work);
    throw error;
  }
  return claim.spec?.volumeName;
}

/** Returns the name of the volume that is in quarantine now, unless a dry run has left that undone. */
async function quarantine(object: ObjectRef, work: Work): Promise<string | undefined> {
  const { cluster, config } = work.options;
  const isClaim = object.kind === 'PersistentVolumeClaim';
  const name = isClaim ? await takeClaim(object, work) : object.name;
  if (name === undefined) return undefined;
  const volume = await cluster.get('PersistentVolume', '', name);
  const steps = work.result.actions.length;
  if (!isClaim) {
    if (!volume) throw new Refusal(`There is no ${describe(object)}.`);
    refuseNamesake(object, volume);
    await takeVolume(volume, work);
  } else if (volume && work.purgeRetained) {
    // The claim is quarantined, whatever becomes of this.
    await orLeave(object, takeVolume(volume, work), work);
  }
  return config.dryRun && work.result.actions.length > steps ? undefined : name;
}

async function take(object: ObjectRef, work: Work): Promise<Collected> {
  const name = await quarantine(object, work);
  if (name === undefined) return { object };
  const volume = await work.options.cluster.get('PersistentVolume', '', name);
  const record = volume && recordOf(volume);
  if (!record)
    throw new Refusal(
      `${describe(object)} is gone, and not in quarantine: someone else deleted it, or its undo window is over already.`,
    );
  // Brings the record's terms up to date, and guards a quarantine that was there already.
  const key = volumeKey(record.claim.namespace, name);
  await runChore(protection, key, openSession(work.options)).catch(ignoreForbidden);
  const purgeAt =
    purgePolicyOf(record) === 'Retain' ? undefined : purgeTimeOf(volume, record)?.toISOString();
  const claim = { namespace: record.claim.namespace, name: record.claim.name };
  return { object, quarantine: { volume: name, claim, purgeAt } };
}

/** One that is refused costs no other. An object that is given with a UID must still have it. */
export async function collect(
  options: SessionOptions,
  objects: ObjectRef[],
  request: CollectRequest,
): Promise<Collection> {
  const { cluster } = options;
  const result: Collection = { actions: [], findings: [], collected: [], left: [] };
  const why = 'Nothing is collected: the whole cluster is paused.';
  if (await isClusterPaused(cluster))
    return { ...result, left: objects.map((object) => ({ object, why })) };
  const work = { ...request, options, room: roomUnderCap(options), result };
  for (const object of objects) {
    const collected = await orLeave(object, take(object, work), work);
    if (collected) result.collected.push(collected);
  }
  return result;
}
