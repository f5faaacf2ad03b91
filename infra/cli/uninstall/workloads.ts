import { changeFor } from '../../../functions/place-pods/change.ts';
import { handBack } from '../../../functions/place-pods/ownership.ts';
import { withoutOurs } from '../../../functions/place-pods/place.ts';
import { nothingPlaced, placedRecord } from '../../../functions/place-pods/record.ts';
import { noWishes } from '../../../functions/place-pods/wishes.ts';
import { pinsRecord } from '../../../functions/shared/pins/record.ts';
import { actionsFor, type Action, type Key } from '../../../functions/shared/chores/chore.ts';
import { readTerminatingClaim } from '../../../functions/shared/storage/restart.ts';
import { isConflict } from '../../../functions/shared/kubernetes/errors.ts';
import { describe, type KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { valueOf } from '../../../functions/shared/kubernetes/records.ts';
import { edit } from '../../../functions/shared/kubernetes/writes.ts';
import { progressOf } from '../../../functions/shared/rollouts/progress.ts';
import { readRoom } from '../../../functions/shared/rollouts/room.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import {
  readWorkload,
  templateOf,
  type Workload,
} from '../../../functions/shared/workloads/workload.ts';
import { teardownRecord } from '../../../functions/teardown/record.ts';
import { Failure } from '../errors.ts';
import { unpinWorkload, type Change } from '../operations/unpin.ts';
import { isBeingTornDown } from './remnants.ts';

const attempts = 10;

/** The records that no pod template depends on. A Job's template cannot change, so all of its go. */
function dropRecords(workload: KubeObject): Action[] {
  const records = [
    ...(workload.kind === 'Job' ? [pinsRecord, placedRecord] : []),
    ...(isBeingTornDown(workload) ? [] : [teardownRecord]),
  ].filter((record) => record.read(workload).state === 'present');
  const write = edit(workload, (draft) => {
    for (const record of records) record.write(draft, undefined);
  });
  const message = `Took kubetender's record off ${describe(workload)}.`;
  return actionsFor(write, { reason: 'Uninstalled', message });
}

/** What `place-pods` does after an opt-out, under the same rules against a harmful rollout. */
async function unplace(workload: Workload, { cluster, config }: Target): Promise<Action[]> {
  const record = valueOf(placedRecord.read(workload));
  if (!record) return [];
  const room = await readRoom(cluster, workload, templateOf(withoutOurs(workload, record)));
  const terminatingClaim = await readTerminatingClaim(cluster, workload);
  const subject = { workload, wishes: noWishes, record, room, terminatingClaim, written: 0 };
  const { actions, findings } = changeFor(subject, { config, now: new Date() });
  if (findings.length > 0) throw new Failure(findings.map(({ message }) => message).join(' '));
  return actions;
}

/** Takes records off a workload or a namespace and, if it `restarts`, placement rules and pins. */
export async function leaveWorkload(target: Target, key: Key, restarts: boolean): Promise<Change> {
  const change: Change = { actions: [] };
  for (let attempt = 1; attempt <= attempts; attempt++) {
    const object = await (key.kind === 'Namespace'
      ? target.cluster.get('Namespace', '', key.name)
      : readWorkload(target.cluster, key));
    if (!object) return change;
    const workload = restarts && object.kind !== 'Namespace' ? object : undefined;
    change.wasSettled ??= workload !== undefined && progressOf(workload) === 'settled';
    const [due] = [...dropRecords(object), ...(workload ? await unplace(workload, target) : [])];
    const next = due ?? (workload && handBack(workload, nothingPlaced));
    if (!next) {
      if (restarts) change.actions.push(...(await unpinWorkload(target, key, false)).actions);
      return change;
    }
    try {
      await target.cluster.write(next.write);
      if (due) change.actions.push(due);
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
  }
  throw new Failure(`${describe(key)} keeps changing. Run the command again.`);
}
