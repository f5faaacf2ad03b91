import type { Context, Decision } from '../shared/chores/chore.ts';
import { unreadableRecord } from '../shared/chores/findings.ts';
import { describe, isObserved, isTerminating } from '../shared/kubernetes/objects.ts';
import { readStored, valueOf } from '../shared/kubernetes/records.ts';
import { setMetadata } from '../shared/kubernetes/writes.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { isSafestChoice } from '../shared/settings/safety.ts';
import { isRevision, replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { finalize, keepLeftovers } from './aftermath.ts';
import { objectionsTo, unknownsAmong } from './belongings.ts';
import { putBack, tidyUp } from './cancel.ts';
import { claimsOf, heldClaims } from './claims.ts';
import { pausesAmong } from './heirs.ts';
import {
  activeStop,
  hasFinalizer,
  ownRecord,
  recordOn,
  requestAnnotation,
  stopOf,
  teardownRecord,
  teardownSchema,
  unreadableOn,
  type Stop,
  type TeardownRecord,
} from './record.ts';
import {
  dueNow,
  isForAnother,
  judgeOrder,
  judgeSetting,
  type Order,
  type Verdict,
} from './request.ts';
import { editing, report, stopFor, waitFor, type Step } from './step.ts';
import { bringDown, leaveToCommand, remove } from './stop.ts';
import { deletesClaims, isConcerned, isOfSet, type Found, type View } from './view.ts';
import { isRewound } from './writers.ts';

/**
 * The workload's own record. A `rollout undo` during the stop takes it off a Deployment, so the
 * ledger has a copy for as long as there are replicas to put back.
 */
export function recall(workload: Workload, memory: unknown): TeardownRecord | undefined {
  const stored = isRewound(workload) ? undefined : valueOf(teardownRecord.read(workload));
  const copy = replicasOf(workload) === 0 ? teardownSchema.safeParse(memory).data : undefined;
  return [stored, copy].find((record) => record?.uid === workload.metadata.uid);
}

function toRemember({ workload }: View, context: Context): TeardownRecord | null {
  const record = workload?.kind === 'Deployment' && recall(workload, context.memory);
  return record && record.stop?.phase === 'stopping' && record.stop.replicas ? record : null;
}

function tearDown(view: Found, { request }: Verdict, by: Stop['by'], context: Context): Step {
  const { workload } = view;
  const objections = [
    ...objectionsTo(workload, view.belongings, context),
    ...pausesAmong(workload, view.ownedSets),
    ...unknownsAmong(workload, deletesClaims(workload) ? claimsOf(view) : [], context),
  ];
  if (objections.length > 0) return report(...objections);
  const fresh: Stop = { phase: 'preparing', by, since: context.now.toISOString() };
  const stop = stopOf(recall(workload, context.memory), fresh);
  const step =
    bringDown(view, { ...recordOn(workload, request), stop }, context) ?? remove(view, context);
  return context.survey ? { ...step, findings: [...step.findings, dueNow(workload)] } : step;
}

function obey(view: Found, verdict: Verdict, by: Stop['by'], context: Context): Step {
  const { state, request, findings = [], againAt } = verdict;
  if (state === 'due') return tearDown(view, verdict, by, context);
  const known = recall(view.workload, context.memory);
  const stop = activeStop(known);
  if (stop?.by === 'command' && by !== 'command')
    return leaveToCommand(view.workload, stop, context.now);
  if (state === 'refused' && !request) return report(...findings);

  const record = recordOn(view.workload, request);
  const step = stop
    ? putBack(view.workload, record, stop)
    : tidyUp(view, record, known?.stop !== undefined, context.now);
  return { actions: [], againAt, ...step, findings };
}

function followOrder(view: Found, order: Order, context: Context): Step {
  const { workload } = view;
  const message = `Removed ${requestAnnotation} from ${describe(workload)}.`;
  // Or the setting would begin the teardown again. An opt-out stays.
  const isOff = isSafestChoice('teardown', workload.metadata.annotations?.[requestAnnotation]);
  const withdrawal = editing(workload, { reason: 'TeardownCancelled', message }, (draft) => {
    if (order.cancel && !isOff) setMetadata(draft, 'annotations', requestAnnotation, undefined);
  });
  const verdict = judgeOrder(order, recall(workload, context.memory)?.request);
  return withdrawal ?? obey(view, verdict, 'command', context);
}

/** An undo shows in a Deployment's history only once its controller has seen it. */
function awaitHistory(workload: Workload, verdict: Verdict, { memory, now }: Context): Step {
  if (workload.kind !== 'Deployment' || isObserved(workload) || !verdict.request) return undefined;
  const { stop, request } = recall(workload, memory) ?? {};
  if (stop?.phase === 'stopping') return undefined;
  const wasJudged = request?.text === verdict.request.text;
  return waitFor('its controller to catch up', now, wasJudged ? verdict.findings : []);
}

function followSetting(view: Found, context: Context): Step {
  const { workload, namespace, replicaSets } = view;
  const { stop, request } = recall(workload, context.memory) ?? {};
  if (stop?.by === 'namespace') {
    const goesOn = namespace && activeStop(ownRecord(namespace));
    return goesOn ? undefined : obey(view, { state: 'none', request }, 'setting', context);
  }
  const verdict = judgeSetting(workload, { known: request, replicaSets }, context);
  return awaitHistory(workload, verdict, context) ?? obey(view, verdict, 'setting', context);
}

function afterDelete(view: Found, isBusy: boolean, context: Context): Step {
  if (isOfSet(view) && hasFinalizer(view.workload)) return finalize(view, context);
  const finalizers = view.workload.metadata.finalizers?.join(', ') ?? '';
  return isBusy ? waitFor(`its finalizers (${finalizers})`, context.now) : undefined;
}

function stepFor(view: Found, context: Context, order: Order | undefined): Step {
  const { workload } = view;
  if (isRevision(workload) || isForAnother(order, workload)) return undefined;
  const isBusy = Boolean(order ?? context.memory ?? heldClaims(view)[0]);
  if (!isBusy && !isConcerned(workload)) return undefined;
  if (isTerminating(workload)) return afterDelete(view, isBusy, context);
  return (
    stopFor(unreadableOn(workload)) ??
    (order ? followOrder(view, order, context) : followSetting(view, context))
  );
}

export function decide(view: View, context: Context, order?: Order): Decision {
  const { workload, namespace } = view;
  const copy = readStored(context.memory, teardownSchema);
  if (copy.state === 'unreadable' && workload)
    return report(unreadableRecord(workload, 'in the ledger', copy.problem));
  const step = isPaused(sourcesOf(workload, namespace, context.config))
    ? undefined
    : (keepLeftovers(view, context.now) ??
      (workload && stepFor({ ...view, workload }, context, order)));
  return { ...(step ?? report()), memory: toRemember(view, context) };
}
