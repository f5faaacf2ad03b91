import { actionsFor, combine, type Context, type Finding } from '../../shared/chores/chore.ts';
import { unreadableRecord } from '../../shared/chores/findings.ts';
import { counted } from '../../shared/chores/words.ts';
import {
  controllerOf,
  describe,
  isTerminating,
  type Namespace,
} from '../../shared/kubernetes/objects.ts';
import { edit, setMetadata } from '../../shared/kubernetes/writes.ts';
import { isPaused, sourcesOf } from '../../shared/settings/effective.ts';
import { capSlot } from '../../shared/storage/cap.ts';
import { isTemporary } from '../../shared/storage/claim/owners.ts';
import { protectiveIn } from '../../shared/storage/danger.ts';
import type { ClaimFacts } from '../../shared/storage/facts.ts';
import { coverageOf } from '../../shared/storage/hold/list.ts';
import { termsOfNamespace } from '../../shared/storage/hold/plan.ts';
import { isInForce, listOf } from '../../shared/storage/hold/read.ts';
import { decideProtection } from '../../shared/storage/protection.ts';
import { isForUnreadableWindow } from '../../shared/storage/terms.ts';
import { managerOf } from '../../shared/workloads/managers.ts';
import type { Workload } from '../../shared/workloads/workload.ts';
import { awaitHold, objectionsTo } from '../belongings.ts';
import { decide, leaveToCommand } from '../decide.ts';
import {
  activeStop,
  ownRecord,
  requestAnnotation,
  teardownRecord,
  type Stop,
  type TeardownRecord,
} from '../record.ts';
import {
  dueNow,
  findingsOf,
  hasStaleWarning,
  judgeRequest,
  refusal,
  type Verdict,
} from '../request.ts';
import { mayExpire } from '../scope.ts';
import { report, take, waitFor, type Step } from '../step.ts';
import { bringDown } from '../stop.ts';
import type { Order } from '../view.ts';
import type { Contents, NamespaceView } from './view.ts';

/** Clients stop before the databases that they write to, and those before the agents on their nodes. */
const tiers: Workload['kind'][][] = [
  ['CronJob', 'Job', 'Deployment', 'ReplicaSet', 'ReplicationController'],
  ['StatefulSet'],
  ['DaemonSet'],
];

/** The workloads to stop, in turn. One that a controller owns would be started again. */
export function stopOrder({ members }: Contents): Contents['members'][] {
  const own = members.filter(({ workload }) => !controllerOf(workload) && !isTerminating(workload));
  return tiers.map((kinds) => own.filter(({ workload }) => kinds.includes(workload.kind)));
}

function together(steps: Step[]): Step | undefined {
  const waitsFor = steps.find((step) => step.waitsFor)?.waitsFor;
  return steps.length > 0 ? { ...combine(steps), waitsFor } : undefined;
}

function note(
  namespace: Namespace,
  record: TeardownRecord | undefined,
  reason: 'TeardownRecorded' | 'TeardownStarted' | 'TeardownCancelled',
  words: string,
): Step | undefined {
  const write = edit(namespace, (draft) => teardownRecord.write(draft, record));
  const message = `${words} the teardown of ${describe(namespace)}.`;
  return take(actionsFor(write, { reason, message, quiet: reason === 'TeardownRecorded' }));
}

function obstacles(
  namespace: Namespace,
  contents: Contents,
  by: Stop['by'],
  context: Context,
): Finding[] {
  const { config } = context;
  const { claims, cluster } = contents.disks;
  const terms = termsOfNamespace(namespace.metadata.name, namespace, cluster, context);
  if (terms?.keptBy && !isForUnreadableWindow(terms))
    return [refusal(namespace, 'it is marked keep.')];
  const ofWorkloads = contents.members.flatMap(({ workload }) => {
    const manager = managerOf(workload);
    if (isPaused(sourcesOf(workload, namespace, config))) return `${describe(workload)} is paused.`;
    return manager?.type === 'gitops' && by !== 'command'
      ? `${manager.name} manages ${describe(workload)} and would put it back. Remove it there.`
      : [];
  });
  return [
    ...ofWorkloads.map((why) => refusal(namespace, why)),
    ...objectionsTo(namespace, [...claims.values()], context),
  ];
}

/** Saves each claim on its volume, and has the namespace listed, so that a claim made at the last moment is held too. */
function secureAll(
  namespace: Namespace,
  { disks }: Contents,
  by: Stop['by'],
  context: Context,
): Step | undefined {
  const decision = decideProtection(disks, context);
  const protective = protectiveIn(decision);
  const { hold } = disks.cluster;
  const saving = take(protective.filter(({ reason }) => reason !== 'HoldUpdated'));
  if (saving ?? (isInForce(hold) && coverageOf(listOf(hold), namespace.metadata.name)))
    return saving;
  const findings = decision.findings.filter(({ reason }) => reason === 'ProtectionMissing');
  return awaitHold(namespace, { actions: protective, findings }, by, context.now);
}

export function claimsAtStake({ disks }: Contents): ClaimFacts[] {
  return [...disks.claims.values()].filter(
    ({ claim }) => claim.spec?.volumeName && !isTemporary(claim),
  );
}

function stopWorkloads(contents: Contents, context: Context): Step | undefined {
  const since = context.now.toISOString();
  for (const tier of stopOrder(contents)) {
    const steps = tier.flatMap((view) => {
      const { workload } = view;
      const reading = teardownRecord.read(workload);
      if (reading.state === 'unreadable')
        return report(unreadableRecord(workload, teardownRecord.annotation, reading.problem));
      const known = ownRecord(workload);
      const stop: Stop = activeStop(known) ?? { phase: 'preparing', by: 'namespace', since };
      const record = {
        version: 1 as const,
        uid: workload.metadata.uid,
        request: known?.request,
        stop,
      };
      return bringDown(workload, view, record, context) ?? [];
    });
    if (steps.length > 0) return together(steps);
  }
  return undefined;
}

function carryOut(
  namespace: Namespace,
  contents: Contents,
  record: TeardownRecord & { stop: Stop },
  by: Stop['by'],
  context: Context,
): Step {
  const held = obstacles(namespace, contents, by, context);
  const hasBegun = activeStop(ownRecord(namespace)) !== undefined;
  if (held.length > 0 && !hasBegun) return report(...held);
  const { request } = record;
  if (!hasBegun && by === 'setting' && request && hasStaleWarning(request, context)) {
    const unwarned = { ...record, stop: undefined, request: { ...request, warnedAt: undefined } };
    return note(namespace, unwarned, 'TeardownRecorded', 'Put off') ?? report();
  }
  // From this record on, no setting opts a claim of the namespace out of protection.
  const begin = hasBegun
    ? note(namespace, record, 'TeardownRecorded', 'Went on with')
    : note(namespace, record, 'TeardownStarted', 'Began');
  const claims = claimsAtStake(contents);
  const step =
    begin ??
    secureAll(namespace, contents, by, context) ??
    (held.length > 0 ? report(...held) : undefined) ??
    stopWorkloads(contents, context);
  if (step) return step;

  const { name } = namespace.metadata;
  const undo = ` "kubetender restore --all -n ${name}" brings back its ${counted(claims.length, 'claim')}.`;
  const message = `Deleted ${describe(namespace)}.${claims.length > 0 ? undo : ''}`;
  const write = { verb: 'delete' as const, object: namespace };
  const slot = capSlot('quarantine', namespace.metadata.uid, context.config);
  return { actions: [{ reason: 'NamespaceDeleted', message, write, slot }], findings: [] };
}

/** The record of the stop goes last, so the disks stay protected until every workload is back. */
function callOff(
  namespace: Namespace,
  contents: Contents | undefined,
  record: TeardownRecord,
  context: Context,
): Step | undefined {
  const stop = ownRecord(namespace)?.stop;
  const cancelled = stop && { ...record, stop: { ...stop, phase: 'cancelled' as const } };
  const resuming = (contents?.members ?? [])
    .filter(({ workload }) => ownRecord(workload)?.stop?.by === 'namespace')
    .map((view) => decide(view, { ...context, memory: undefined }))
    .filter(({ actions, waitsFor }) => actions.length > 0 || waitsFor);
  return (
    (cancelled && note(namespace, cancelled, 'TeardownCancelled', 'Cancelled')) ??
    together(resuming) ??
    note(namespace, record.request && record, 'TeardownRecorded', 'Recorded')
  );
}

/** Without this, the setting or a default would begin the teardown again. */
function withdraw(namespace: Namespace, { config }: Context): Step | undefined {
  const [, ...defaults] = sourcesOf(namespace, undefined, config);
  const hasDefault = defaults.some((source) => source.textOf('teardown') !== undefined);
  const write = edit(namespace, (draft) =>
    setMetadata(draft, 'annotations', requestAnnotation, hasDefault ? 'disabled' : undefined),
  );
  const message = `Turned ${requestAnnotation} off on ${describe(namespace)}.`;
  return take(actionsFor(write, { reason: 'TeardownCancelled', message }));
}

export function decideNamespace(view: NamespaceView, context: Context, order?: Order): Step {
  const { subject: namespace, contents } = view;
  const { config, now } = context;
  if (!namespace || (order && order.uid !== namespace.metadata.uid)) return report();
  const reading = teardownRecord.read(namespace);
  if (reading.state === 'unreadable')
    return report(unreadableRecord(namespace, teardownRecord.annotation, reading.problem));
  const known = ownRecord(namespace);
  const stop = activeStop(known);
  const isHalted = isPaused(sourcesOf(undefined, namespace, config));
  if (isTerminating(namespace))
    return order ? waitFor('Kubernetes to remove what is in it', now) : report();

  const ordered: Verdict = order?.cancel
    ? { wish: 'none' }
    : { wish: 'due', request: known?.request };
  const verdict = order ? ordered : judgeRequest(namespace, [], known?.request, context);
  if (verdict.wish === 'refused') return report(...verdict.findings);
  if (isHalted)
    return verdict.wish === 'none' ? report() : report(refusal(namespace, 'it is paused.'));

  const by: Stop['by'] = order ? 'command' : 'setting';
  const record = { version: 1 as const, uid: namespace.metadata.uid, request: verdict.request };
  if (verdict.wish === 'due') {
    const begun: Stop = stop ?? { phase: 'stopping', by, since: now.toISOString() };
    const taken = { ...record, stop: order ? { ...begun, by } : begun };
    const step = contents ? carryOut(namespace, contents, taken, by, context) : report();
    return context.survey && step.findings.length === 0
      ? { ...step, findings: [dueNow(namespace)] }
      : step;
  }
  const isOutOfReach = !mayExpire(namespace.metadata.name, config);
  if (!order && (stop?.by === 'command' || isOutOfReach))
    return known?.stop ? leaveToCommand(namespace, known.stop, now) : report();
  const step =
    (order && withdraw(namespace, context)) ?? callOff(namespace, contents, record, context);
  const againAt = verdict.wish === 'later' ? verdict.againAt : undefined;
  return { againAt, ...(step ?? report()), findings: findingsOf(verdict) };
}
