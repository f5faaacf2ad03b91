import { actionsFor, type Context } from '../shared/chores/chore.ts';
import { unreadableRecord } from '../shared/chores/findings.ts';
import {
  describe,
  isObserved,
  isTerminating,
  refOf,
  type KubeObject,
} from '../shared/kubernetes/objects.ts';
import { readStored, valueOf } from '../shared/kubernetes/records.ts';
import { edit, setMetadata } from '../shared/kubernetes/writes.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { isRevision, replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { finalize, keepLeftovers } from './aftermath.ts';
import { objectionsTo } from './belongings.ts';
import { putBack, tidyUp } from './cancel.ts';
import { claimsOf, heldClaims } from './claims.ts';
import {
  activeStop,
  hasFinalizer,
  ownRecord,
  requestAnnotation,
  teardownRecord,
  teardownSchema,
  type Stop,
  type TeardownRecord,
} from './record.ts';
import { commandFor, dueNow, findingsOf, judgeRequest, type Verdict } from './request.ts';
import { report, take, waitFor, type Step } from './step.ts';
import { bringDown, patience, remove } from './stop.ts';
import { deletesClaims, isConcerned, type Order, type View } from './view.ts';
import { isRewound } from './writers.ts';

/**
 * The workload's own record. A `rollout undo` during the stop takes it off a Deployment, so the
 * ledger has a copy for as long as there are replicas to put back.
 */
function recall(workload: Workload, memory: unknown): TeardownRecord | undefined {
  const stored = isRewound(workload) ? undefined : valueOf(teardownRecord.read(workload));
  const copy = replicasOf(workload) === 0 ? teardownSchema.safeParse(memory).data : undefined;
  return [stored, copy].find((record) => record?.uid === workload.metadata.uid);
}

/** Whether a stop has begun and is not cancelled. A deleted workload is past cancelling. */
export function isUnderWay({ workload }: View, { memory }: Context): boolean {
  if (!workload || isTerminating(workload)) return true;
  return (recall(workload, memory)?.stop?.phase ?? 'cancelled') !== 'cancelled';
}

function toRemember(view: View, context: Context): TeardownRecord | null {
  const record = view.workload?.kind === 'Deployment' && recall(view.workload, context.memory);
  return record && record.stop?.phase === 'stopping' && record.stop.replicas ? record : null;
}

export function leaveToCommand(workload: KubeObject, stop: Stop, now: Date): Step {
  if (now.getTime() < Date.parse(stop.since) + patience) return report();
  return report({
    reason: 'TeardownStalled',
    object: refOf(workload),
    message: `The teardown of ${describe(workload)} has begun, and only the command kubetender teardown can finish it. Run that, or add --cancel to put it back.`,
    fix: commandFor(workload),
  });
}

function obey(
  workload: Workload,
  view: View,
  known: TeardownRecord | undefined,
  verdict: Verdict,
  context: Context,
  by: Stop['by'],
): Step {
  const { now } = context;
  const record = { version: 1 as const, uid: workload.metadata.uid, request: verdict.request };
  const stop = activeStop(known);
  if (verdict.wish === 'due') {
    const objections = [
      ...objectionsTo(workload, view.belongings, context),
      // A set's own claims are guarded, and stay if anything speaks for them.
      ...objectionsTo(workload, deletesClaims(workload) ? claimsOf(workload, view) : [], context, [
        'unknown',
      ]),
    ];
    if (objections.length > 0) return report(...objections);
    const begun: Stop = stop ?? { phase: 'preparing', by, since: now.toISOString() };
    const taken = by === 'command' ? { ...begun, by } : begun;
    const step =
      bringDown(workload, view, { ...record, stop: taken }, context) ??
      remove(workload, view, context);
    return context.survey ? { ...step, findings: [...step.findings, dueNow(workload)] } : step;
  }
  if (stop?.by === 'command' && by !== 'command') return leaveToCommand(workload, stop, now);
  if (verdict.wish === 'refused' && !verdict.request) return report(...verdict.findings);

  const wasCancelled = known?.stop !== undefined;
  const step = stop
    ? take(putBack(workload, record, stop))
    : tidyUp(workload, view, verdict.request && record, { now, wasCancelled });
  const againAt = verdict.wish === 'later' ? verdict.againAt : undefined;
  return { againAt, ...(step ?? report()), findings: findingsOf(verdict) };
}

/** Without this, the setting would begin the teardown again. */
function withdrawRequest(workload: Workload): Step | undefined {
  const write = edit(workload, (draft) =>
    setMetadata(draft, 'annotations', requestAnnotation, undefined),
  );
  const message = `Removed ${requestAnnotation} from ${describe(workload)}.`;
  return take(actionsFor(write, { reason: 'TeardownCancelled', message }));
}

function nextStep(view: View, context: Context, order: Order | undefined): Step {
  const { workload, namespace } = view;
  const { config, now } = context;
  if (isPaused(sourcesOf(workload, namespace, config))) return report();
  const leftovers = keepLeftovers(view, now);
  if (leftovers) return leftovers;
  if (!workload || isRevision(workload) || (order && order.uid !== workload.metadata.uid))
    return report();

  const isBusy = order ?? context.memory ?? heldClaims(view)[0];
  if (!isBusy && !isConcerned(workload)) return report();
  if (isTerminating(workload)) {
    if (workload.kind === 'StatefulSet' && hasFinalizer(workload))
      return finalize(workload, view, context);
    const finalizers = workload.metadata.finalizers?.join(', ') ?? '';
    return isBusy ? waitFor(`its finalizers (${finalizers})`, now) : report();
  }
  const reading = teardownRecord.read(workload);
  if (reading.state === 'unreadable')
    return report(unreadableRecord(workload, teardownRecord.annotation, reading.problem));

  const known = recall(workload, context.memory);
  if (order?.cancel) {
    const cancel = (): Step => obey(workload, view, known, { wish: 'none' }, context, 'command');
    return withdrawRequest(workload) ?? cancel();
  }
  if (order)
    return obey(
      workload,
      view,
      known,
      { wish: 'due', request: known?.request },
      context,
      'command',
    );
  if (known?.stop?.by === 'namespace') {
    if (namespace && activeStop(ownRecord(namespace))) return report();
    return obey(
      workload,
      view,
      known,
      { wish: 'none', request: known.request },
      context,
      'setting',
    );
  }
  const verdict = judgeRequest(workload, view.replicaSets, known?.request, context);
  // An undo shows in the history only once the controller has seen it.
  const mayBeUndo = workload.kind === 'Deployment' && !isObserved(workload);
  if (mayBeUndo && verdict.request && known?.stop?.phase !== 'stopping') {
    const wasJudged = known?.request?.text === verdict.request.text;
    return waitFor('its controller to catch up', now, wasJudged ? findingsOf(verdict) : []);
  }
  return obey(workload, view, known, verdict, context, 'setting');
}

export function decide(view: View, context: Context, order?: Order): Step {
  const copy = readStored(context.memory, teardownSchema);
  if (copy.state === 'unreadable' && view.workload)
    return report(unreadableRecord(view.workload, 'in the ledger', copy.problem));
  return { ...nextStep(view, context, order), memory: toRemember(view, context) };
}
