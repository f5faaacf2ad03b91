import * as z from 'zod';
import { statePrefix } from '../../events/names.ts';
import { actionsFor, type Action } from '../shared/chores/chore.ts';
import { describe, isObserved, type Objects } from '../shared/kubernetes/objects.ts';
import { defineRecord } from '../shared/kubernetes/records.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { replicasOf, type Workload } from '../shared/workloads/workload.ts';
import type { Stop } from './record.ts';

// How each kind is made to run no pod, in a way that a cancel can undo.

type Job = Objects['Job'];

/** A DaemonSet has no replicas. No node has this label, so its controller removes every pod. */
const noNodeLabel = `${statePrefix}torn-down`;

/** On a CronJob's Job that the teardown of the CronJob has suspended. */
export const suspendedRecord = defineRecord(
  'teardown-suspended',
  z.object({ version: z.literal(1) }),
);

function hasCondition({ status }: Job, ...types: string[]): boolean {
  return (
    status?.conditions?.some((one) => types.includes(one.type) && one.status === 'True') ?? false
  );
}

const isFinished = (job: Job): boolean => hasCondition(job, 'Complete', 'Failed');

/** Whether its spec asks for no pods. */
export function isBraked(workload: Workload): boolean {
  if (workload.kind === 'Job' && isFinished(workload)) return true;
  if (workload.kind === 'Job' || workload.kind === 'CronJob')
    return workload.spec?.suspend === true;
  if (workload.kind !== 'DaemonSet') return replicasOf(workload) === 0;
  return workload.spec?.template.spec?.nodeSelector?.[noNodeLabel] !== undefined;
}

/** Whether its controller has acted on that. A Deployment has once it has told its ReplicaSets. */
export function isIdle(workload: Workload): boolean {
  if (!isBraked(workload)) return false;
  if (workload.kind === 'CronJob') return true;
  if (workload.kind === 'Job') return hasCondition(workload, 'Complete', 'Failed', 'Suspended');
  if (workload.kind === 'DaemonSet') return isObserved(workload);
  return isObserved(workload) && !workload.status?.replicas;
}

/** Makes a draft ask for no pods, and returns what a cancel must know. */
export function brake(draft: Workload): Pick<Stop, 'replicas' | 'suspended'> {
  if (!draft.spec) return {};
  if (draft.kind === 'DaemonSet') {
    const { spec } = draft.spec.template;
    if (spec) spec.nodeSelector = { ...spec.nodeSelector, [noNodeLabel]: 'true' };
    return {};
  }
  if (draft.kind === 'Job' || draft.kind === 'CronJob') {
    if (isBraked(draft)) return {};
    draft.spec.suspend = true;
    return { suspended: true };
  }
  const replicas = replicasOf(draft);
  draft.spec.replicas = 0;
  return { replicas };
}

/** What someone else has set since then stays. */
export function unbrake(draft: Workload, stop: Pick<Stop, 'replicas' | 'suspended'>): void {
  if (!draft.spec) return;
  if (draft.kind === 'DaemonSet')
    Reflect.deleteProperty(draft.spec.template.spec?.nodeSelector ?? {}, noNodeLabel);
  else if (draft.kind === 'Job' || draft.kind === 'CronJob') {
    if (stop.suspended) draft.spec.suspend = false;
  } else draft.spec.replicas = replicasOf(draft) || (stop.replicas ?? 0);
}

/** Suspending a CronJob leaves the Jobs that it has started running. */
export function suspendJobs(jobs: Job[]): Action[] {
  return jobs.flatMap((job) => {
    const write = edit(job, (draft) => {
      if (brake(draft).suspended) suspendedRecord.write(draft, { version: 1 });
    });
    return actionsFor(write, { reason: 'WorkloadStopped', message: `Suspended ${describe(job)}.` });
  });
}

export function resumeJobs(jobs: Job[]): Action[] {
  return jobs.flatMap((job) => {
    const write = edit(job, (draft) => {
      if (suspendedRecord.read(job).state === 'present') unbrake(draft, { suspended: true });
      suspendedRecord.write(draft, undefined);
    });
    return actionsFor(write, { reason: 'TeardownCancelled', message: `Resumed ${describe(job)}.` });
  });
}

/** Completes "It is …". */
export function brakeWords({ kind }: Workload): string {
  if (kind === 'Job' || kind === 'CronJob') return 'suspended';
  return kind === 'DaemonSet' ? 'taken off every node' : 'scaled to 0';
}
