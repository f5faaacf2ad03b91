import pMap from 'p-map';
import type { ActionTaken } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import { minute } from '../../../events/duration.ts';
import { settingPrefix } from '../../../events/names.ts';
import { markOf } from '../../../functions/relabel/index.ts';
import {
  worksIn,
  type Action,
  type Key,
  type Task,
} from '../../../functions/shared/chores/chore.ts';
import { unreadableRecord } from '../../../functions/shared/chores/findings.ts';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import {
  describe,
  namespaceOf,
  type Claim,
  type KubeObject,
} from '../../../functions/shared/kubernetes/objects.ts';
import { valueOf } from '../../../functions/shared/kubernetes/records.ts';
import { edit, setMetadata } from '../../../functions/shared/kubernetes/writes.ts';
import { anyName, imageFields, setField } from '../../../functions/shared/pins/fields.ts';
import { pinsRecord } from '../../../functions/shared/pins/record.ts';
import { pinSettings } from '../../../functions/shared/pins/settings.ts';
import { targetsOf } from '../../../functions/shared/pins/targets.ts';
import { whyClaimHinders } from '../../../functions/shared/rollouts/harm.ts';
import { releaseFields } from '../../../functions/shared/rollouts/ownership.ts';
import { progressOf } from '../../../functions/shared/rollouts/progress.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { readClaimAtRisk } from '../../../functions/shared/storage/restart.ts';
import { podSpecOf } from '../../../functions/shared/workloads/admission.ts';
import { readWorkload, type Workload } from '../../../functions/shared/workloads/workload.ts';
import { Failure } from '../errors.ts';
import { progress } from '../terminal.ts';
import { isTrueWithin, runUntilDone } from './until-done.ts';

/** Takes our digests off. With `optsOut`, the same patch keeps the chore from putting them back. */
function unpinAction(
  workload: Workload,
  namespace: KubeObject | undefined,
  config: Config,
  optsOut: boolean,
): Action | undefined {
  const reading = pinsRecord.read(workload);
  if (reading.state === 'unreadable') {
    throw new Failure(unreadableRecord(workload, pinsRecord.annotation, reading.problem).message);
  }
  if (markOf(workload))
    throw new Failure(`${describe(workload)} is being relabelled. Try again afterwards.`);
  const record = valueOf(reading);
  if (!record) return undefined;

  const { targets } = targetsOf(workload, imageFields(podSpecOf(workload), anyName), { record });
  const ours = targets.filter(
    ({ standing, reference }) => standing !== 'theirs' && reference.digest,
  );
  const isOn = optsOut && pinSettings(workload, namespace, config).mode !== 'disabled';
  const write = edit(workload, (draft) => {
    for (const { field, reference } of ours) setField(podSpecOf(draft), field, reference.bare);
    pinsRecord.write(draft, undefined);
    if (isOn) setMetadata(draft, 'annotations', `${settingPrefix}pin-images`, 'disabled');
  });
  const message = `Took kubetender's pins off ${describe(workload)}${isOn ? ', and set its pin-images to disabled' : ''}.`;
  return write && { reason: 'ImagesUnpinned', message, write };
}

export interface Change {
  actions: ActionTaken[];
  /** Whether it began a rollout that should finish. */
  wasSettled?: boolean;
}

/** Runs a task on one workload, and throws what stops it. */
export async function changeWorkload(target: Target, key: Key, task: Task): Promise<Change> {
  if (!worksIn(namespaceOf(key), task))
    throw new Failure(
      `${describe(key)} is in a kube-* namespace, where kubetender changes nothing.`,
    );
  const before = await readWorkload(target.cluster, key);
  const { ending, actions, findings } = await runUntilDone(task, key, target, {
    stopsAtFinding: true,
    timeout: minute,
  });
  if (ending !== 'done')
    throw new Failure(
      findings.map(({ message }) => message).join(' ') ||
        `${describe(key)} keeps changing. Run the command again.`,
    );
  // That patch only follows a change, so that the next server-side apply meets no conflict.
  const told = actions.filter(({ reason }) => reason !== 'FieldsReleased');
  return {
    actions: told,
    wasSettled: told.length > 0 && before !== undefined && progressOf(before) === 'settled',
  };
}

export function unpinning(
  optsOut: boolean,
): Task<{ workload: Workload; namespace?: KubeObject; claim?: Claim }> {
  return {
    name: 'pin-images',
    async read(key, reader, context) {
      const namespace = await reader.get('Namespace', '', key.namespace);
      const workload = await readWorkload(reader, key);
      if (!workload) throw new Failure(`${describe(key)} does not exist.`);
      return { workload, namespace, claim: await readClaimAtRisk(reader, workload, context) };
    },
    decide({ workload, namespace, claim }, { config }) {
      const unpin = unpinAction(workload, namespace, config, optsOut);
      if (unpin && claim)
        throw new Failure(`${describe(workload)} keeps its pins: ${whyClaimHinders(claim)}.`);
      const next = unpin ?? releaseFields(workload);
      return { actions: next ? [next] : [], findings: [] };
    },
  };
}

/** Changes workloads a few at a time, and stops at a rollout that does not finish. */
export async function restartInTurn(
  target: Target,
  keys: Key[],
  change: (key: Key) => Promise<Change>,
  { timeout, signal }: { timeout: number; signal: AbortSignal },
): Promise<{ actions: ActionTaken[]; failures: string[] }> {
  const concurrency = target.config.rollouts.perNamespace;
  const actions: ActionTaken[] = [];
  const failures: string[] = [];
  const state = { waiting: keys.length, isStuck: false };
  async function waitForRollout(key: Key): Promise<void> {
    const isSettled = await isTrueWithin(timeout, async () => {
      signal.throwIfAborted();
      const workload = await readWorkload(target.cluster, key);
      return !workload || progressOf(workload) === 'settled';
    });
    if (!isSettled)
      throw new Failure(
        `The rollout of ${describe(key)} has not finished, so the rest were left as they are. Mend it, and run the command again.`,
      );
  }
  async function take(key: Key): Promise<void> {
    state.waiting--;
    if (state.isStuck || signal.aborted) return;
    const { actions: made, wasSettled } = await change(key);
    actions.push(...made);
    if (!wasSettled || state.waiting === 0 || keys.length <= concurrency) return;
    progress(`Waiting for ${describe(key)} to roll out`);
    await waitForRollout(key).catch((error: unknown) => {
      state.isStuck = true;
      throw error;
    });
  }
  await pMap(keys, (key) => take(key).catch((error: unknown) => failures.push(messageOf(error))), {
    concurrency,
  });
  return { actions, failures };
}
