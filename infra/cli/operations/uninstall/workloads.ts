import {
  changeFor,
  handBack,
  nothingPlaced,
  noWishes,
  placedRecord,
  withoutOurs,
} from '../../../../functions/place-pods/index.ts';
import {
  actionsFor,
  type Action,
  type Context,
  type Decision,
  type Key,
  type Task,
} from '../../../../functions/shared/chores/chore.ts';
import { describe, type KubeObject } from '../../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../../functions/shared/kubernetes/reader.ts';
import { valueOf } from '../../../../functions/shared/kubernetes/records.ts';
import { edit } from '../../../../functions/shared/kubernetes/writes.ts';
import { pinsRecord } from '../../../../functions/shared/pins/record.ts';
import { readRoom } from '../../../../functions/shared/rollouts/room.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { readClaimAtRisk } from '../../../../functions/shared/storage/restart.ts';
import {
  readWorkload,
  templateOf,
  type Workload,
} from '../../../../functions/shared/workloads/workload.ts';
import { mayShowStaleRequest, teardownRecord } from '../../../../functions/teardown/index.ts';
import { changeWorkload, unpinning, type Change } from '../unpin.ts';
import { isBeingTornDown } from './remnants.ts';

/** The records that no pod template depends on. A Job's template cannot change, so all of its go. */
function dropRecords(workload: KubeObject): Action[] {
  const records = [
    ...(workload.kind === 'Job' ? [pinsRecord, placedRecord] : []),
    ...(isBeingTornDown(workload) || mayShowStaleRequest(workload) ? [] : [teardownRecord]),
  ].filter((record) => record.read(workload).state === 'present');
  const write = edit(workload, (draft) => {
    for (const record of records) record.write(draft, undefined);
  });
  const message = `Took kubetender's record off ${describe(workload)}.`;
  return actionsFor(write, { reason: 'Uninstalled', message });
}

/** What `place-pods` does after an opt-out, under the same rules against a harmful rollout. */
async function unplace(
  workload: Workload,
  reader: Reader,
  context: Context,
): Promise<Pick<Decision, 'actions' | 'findings'>> {
  const record = valueOf(placedRecord.read(workload));
  if (!record) return { actions: [handBack(workload, nothingPlaced) ?? []].flat(), findings: [] };
  const room = await readRoom(reader, workload, templateOf(withoutOurs(workload, record)));
  const claimAtRisk = await readClaimAtRisk(reader, workload, context);
  const { actions, findings } = changeFor(
    { workload, wishes: noWishes, record, room, claimAtRisk, written: 0 },
    context,
  );
  // The command waits for each rollout itself.
  return {
    actions: findings.length > 0 ? [] : actions.map((action) => ({ ...action, slot: undefined })),
    findings,
  };
}

function leaving(restarts: boolean): Task<Decision> {
  return {
    name: 'uninstall',
    async read(key, reader, context) {
      const object = await (key.kind === 'Namespace'
        ? reader.get('Namespace', '', key.name)
        : readWorkload(reader, key));
      const actions = object ? dropRecords(object) : [];
      const hasPods = restarts && object && object.kind !== 'Namespace';
      return hasPods && actions.length === 0
        ? unplace(object, reader, context)
        : { actions, findings: [] };
    },
    decide: (decision) => decision,
  };
}

/** Takes records off a workload or a namespace and, if it `restarts`, placement rules and pins. */
export async function leaveWorkload(target: Target, key: Key, restarts: boolean): Promise<Change> {
  const change = await changeWorkload(target, key, leaving(restarts));
  const isThere = restarts && (await readWorkload(target.cluster, key));
  const unpinned = isThere ? await changeWorkload(target, key, unpinning(false)) : { actions: [] };
  return {
    actions: [...change.actions, ...unpinned.actions],
    wasSettled: change.wasSettled === true || unpinned.wasSettled,
  };
}
