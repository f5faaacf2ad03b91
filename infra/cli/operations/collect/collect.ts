import type { ActionTaken, FindingRaised, ObjectRef } from '../../../../events/bus.ts';
import { isSystemNamespace, quarantineLabel } from '../../../../events/names.ts';
import type { Key, Task } from '../../../../functions/shared/chores/chore.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import { describe, refOf, type Volume } from '../../../../functions/shared/kubernetes/objects.ts';
import { runChore } from '../../../../functions/shared/runtime/runner.ts';
import { openSession, type SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { runUntilDone } from '../until-done.ts';
import { volumeKey } from '../../../../functions/shared/storage/locate.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { protection } from '../../../../functions/shared/storage/protection.ts';
import {
  claimFor,
  claimLabel,
  claimLabelValue,
  purgePolicyOf,
  purgeTimeOf,
  recordOf,
} from '../../../../functions/shared/storage/volume/record.ts';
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
  /** Left out in a dry run. Without `purgeAt` the volume stays for good. */
  quarantine?: { volume: string; claim: { namespace: string; name: string }; purgeAt?: string };
}

export interface Collection {
  actions: ActionTaken[];
  findings: FindingRaised[];
  collected: Collected[];
  failures: string[];
}

class Refusal extends Error {}

interface Work extends CollectRequest {
  options: SessionOptions;
  result: Collection;
}

/** Notes a refusal among the failures. */
function orFail<Value>(step: Promise<Value>, { result }: Work): Promise<Value | undefined> {
  return step.catch((error: unknown) => {
    if (!(error instanceof Refusal)) throw error;
    result.failures.push(error.message);
    return undefined;
  });
}

async function run(task: Task, key: Key, { options, result, timeout }: Work): Promise<void> {
  if (isSystemNamespace(key.namespace))
    throw new Refusal(`${describe(key)} stays: kubetender changes nothing in ${key.namespace}.`);
  const { ending, actions, findings } = await runUntilDone(task, key, options, {
    timeout,
    stopsAtFinding: true,
  });
  result.actions.push(...actions);
  result.findings.push(...findings);
  if (ending === 'blocked') throw new Refusal(findings.map(({ message }) => message).join('\n'));
  if (ending !== 'done')
    throw new Refusal(`${describe(key)} is not quarantined yet. Run the command again to go on.`);
}

async function takeVolume(volume: Volume, work: Work): Promise<void> {
  const { namespace } = claimFor(volume, work.namespace);
  await run(
    collectVolume({ ...work, volume: refOf(volume), namespace }),
    volumeKey(namespace, volume.metadata.name),
    work,
  );
}

/** Returns the name of its volume. A claim that an earlier run has quarantined counts as done. */
async function takeClaim(ref: ObjectRef, work: Work): Promise<string | undefined> {
  const { cluster, config } = work.options;
  const claim = await cluster.get('PersistentVolumeClaim', ref.namespace, ref.name);
  if (!claim) {
    const labels = { matchLabels: { [claimLabel]: claimLabelValue(ref.namespace, ref.name) } };
    const volumes = await cluster.listMetadata('PersistentVolume', { labels });
    const names = volumes.map(({ metadata }) => metadata.name);
    if (names.length === 1 && volumes[0]?.metadata.labels?.[quarantineLabel]) return names[0];
    const hint = names.length > 0 ? ` Collect one of its volumes: ${names.join(', ')}.` : '';
    throw new Refusal(`There is no claim ${ref.name} in the namespace ${ref.namespace}.${hint}`);
  }
  try {
    await run(collectClaim(refOf(claim)), ref, work);
  } catch (error) {
    if (error instanceof Refusal && !config.dryRun) {
      const options = { ...work.options, mustStop: undefined };
      work.result.actions.push(...(await runUntilDone(withdrawCollection, ref, options)).actions);
    }
    throw error;
  }
  return config.dryRun ? undefined : claim.spec?.volumeName;
}

async function take(object: ObjectRef, work: Work): Promise<Collected> {
  const { cluster, config } = work.options;
  const isClaim = object.kind === 'PersistentVolumeClaim';
  const name = isClaim ? await takeClaim(object, work) : object.name;
  if (name === undefined) return { object };
  const read = (): Promise<Volume | undefined> => cluster.get('PersistentVolume', '', name);
  const before = await read();
  if (!before && !isClaim) throw new Refusal(`There is no ${describe(object)}.`);
  if (before && !isClaim) await takeVolume(before, work);
  // The claim is quarantined, whatever becomes of this.
  if (before && isClaim && work.purgeRetained) await orFail(takeVolume(before, work), work);
  if (config.dryRun) return { object };

  const volume = await read();
  const record = volume && recordOf(volume);
  if (!record)
    throw new Refusal(
      `${describe(object)} is gone, and not in quarantine: someone else deleted it, or its undo window is over already.`,
    );
  // The policy guards the quarantine, if this caller may make it.
  const key = volumeKey(record.claim.namespace, name);
  await runChore(protection, key, openSession(work.options)).catch(ignoreForbidden);
  const purgeAt =
    purgePolicyOf(record) === 'Retain' ? undefined : purgeTimeOf(volume, record)?.toISOString();
  const claim = { namespace: record.claim.namespace, name: record.claim.name };
  return { object, quarantine: { volume: name, claim, purgeAt } };
}

/** One that is refused costs no other. */
export async function collect(
  options: SessionOptions,
  objects: ObjectRef[],
  request: CollectRequest,
): Promise<Collection> {
  const { cluster } = options;
  const result: Collection = { actions: [], findings: [], collected: [], failures: [] };
  if (await isClusterPaused(cluster))
    return { ...result, failures: ['Nothing is collected: the whole cluster is paused.'] };
  const work = { ...request, options, result };
  for (const object of objects) {
    const collected = await orFail(take(object, work), work);
    if (collected) result.collected.push(collected);
  }
  return result;
}
