import { combine, type Context, type Decision, type Finding } from '../../shared/chores/chore.ts';
import { counted } from '../../shared/chores/words.ts';
import {
  controllerOf,
  describe,
  isTerminating,
  type Namespace,
} from '../../shared/kubernetes/objects.ts';
import { setMetadata } from '../../shared/kubernetes/writes.ts';
import { effective, isPaused, sourcesOf } from '../../shared/settings/effective.ts';
import { capSlot } from '../../shared/storage/cap.ts';
import { isScratch } from '../../shared/storage/claim/terms.ts';
import { protectiveIn } from '../../shared/storage/danger.ts';
import type { ClaimFacts } from '../../shared/storage/facts.ts';
import { coverageOf } from '../../shared/storage/hold/list.ts';
import { termsOfNamespace } from '../../shared/storage/hold/plan.ts';
import { isInForce, listOf } from '../../shared/storage/hold/read.ts';
import { whyOwnedHinders } from '../../shared/storage/owned-outside.ts';
import { decideProtection } from '../../shared/storage/protection.ts';
import { isForUnreadableWindow } from '../../shared/storage/terms.ts';
import { managerOf } from '../../shared/workloads/managers.ts';
import type { Workload } from '../../shared/workloads/workload.ts';
import { awaitHold, objectionsTo } from '../belongings.ts';
import { decide } from '../decide.ts';
import {
  activeStop,
  ownRecord,
  recordOn,
  requestAnnotation,
  stopOf,
  teardownRecord,
  unreadableOn,
  type Stop,
  type TeardownRecord,
} from '../record.ts';
import {
  dueNow,
  hasStaleWarning,
  inheritedRequest,
  isForAnother,
  judgeOrder,
  judgeSetting,
  mayExpire,
  refusal,
  type Order,
  type Verdict,
} from '../request.ts';
import { editing, report, stopFor, take, waitFor, type Step } from '../step.ts';
import { bringDown, leaveToCommand } from '../stop.ts';
import type { Contents, NamespaceView } from './view.ts';

/** A Namespace that exists, with what is asked of it and by whom. */
interface Case extends Verdict {
  namespace: Namespace;
  by: Stop['by'];
}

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

function together(steps: Decision[]): Step {
  const waitsFor = steps.find((step) => step.waitsFor)?.waitsFor;
  return steps.length > 0 ? { ...combine(steps), waitsFor } : undefined;
}

function note(
  namespace: Namespace,
  record: TeardownRecord | undefined,
  reason: 'TeardownRecorded' | 'TeardownStarted' | 'TeardownCancelled',
  words: string,
): Step {
  const message = `${words} the teardown of ${describe(namespace)}.`;
  const action = { reason, message, quiet: reason === 'TeardownRecorded' };
  return editing(namespace, action, (draft) => teardownRecord.write(draft, record));
}

function obstacles({ namespace, by }: Case, contents: Contents, context: Context): Finding[] {
  const { config } = context;
  const { claims, cluster } = contents.disks;
  const terms = termsOfNamespace(namespace.metadata.name, namespace, cluster, context);
  if (terms?.keptBy && !isForUnreadableWindow(terms))
    return [refusal(namespace, 'it is marked keep.')];
  const ofWorkloads = contents.members.flatMap(({ workload }) => {
    const manager = managerOf(workload);
    if (isPaused(sourcesOf(workload, namespace, config))) return `${describe(workload)} is paused.`;
    if (by === 'command') return [];
    const { source, value } = effective('teardown', sourcesOf(workload, undefined, config));
    if (source && value.when === 'never') return `${describe(workload)} has opted out of teardown.`;
    return manager?.type === 'gitops'
      ? `${manager.name} manages ${describe(workload)} and would put it back. Remove it there.`
      : [];
  });
  return [
    ...ofWorkloads.map((why) => refusal(namespace, why)),
    ...contents.children.map((child) => refusal(namespace, `${whyOwnedHinders(child)}.`)),
    ...objectionsTo(namespace, [...claims.values()], context),
  ];
}

/** Saves each claim on its volume, and has the namespace listed, so that a claim made at the last moment is held too. */
function secureAll({ namespace, by }: Case, { disks }: Contents, context: Context): Step {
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
    (facts) => facts.claim.spec?.volumeName && !isScratch(facts),
  );
}

function stopWorkloads(contents: Contents, context: Context): Step {
  const fresh: Stop = { phase: 'preparing', by: 'namespace', since: context.now.toISOString() };
  for (const tier of stopOrder(contents)) {
    const steps = tier.flatMap((view) => {
      const known = ownRecord(view.workload);
      const request = known?.request ?? inheritedRequest(view.workload, context);
      const record = { ...recordOn(view.workload, request), stop: stopOf(known, fresh) };
      return stopFor(unreadableOn(view.workload)) ?? bringDown(view, record, context) ?? [];
    });
    if (steps.length > 0) return together(steps);
  }
  return undefined;
}

/** From this record on, no setting opts a claim of the namespace out of protection. */
function begin({ namespace, by, request }: Case, objections: Finding[], context: Context): Step {
  const known = ownRecord(namespace);
  const stop = stopOf(known, { phase: 'stopping', by, since: context.now.toISOString() });
  const record = { ...recordOn(namespace, request), stop };
  if (activeStop(known)) return note(namespace, record, 'TeardownRecorded', 'Went on with');
  if (objections.length > 0) return report(...objections);
  if (by !== 'setting' || !request || !hasStaleWarning(request, context))
    return note(namespace, record, 'TeardownStarted', 'Began');
  const unwarned = recordOn(namespace, { ...request, warnedAt: undefined });
  return note(namespace, unwarned, 'TeardownRecorded', 'Put off') ?? report();
}

function remove({ namespace }: Case, contents: Contents, { config }: Context): Decision {
  const { name, uid } = namespace.metadata;
  const claims = claimsAtStake(contents);
  const undo = ` "kubetender restore --all -n ${name}" brings back its ${counted(claims.length, 'claim')}.`;
  const message = `Deleted ${describe(namespace)}.${claims.length > 0 ? undo : ''}`;
  const write = { verb: 'delete' as const, object: namespace };
  const slot = capSlot('quarantine', uid, config);
  return { actions: [{ reason: 'NamespaceDeleted', message, write, slot }], findings: [] };
}

function tearDown(asked: Case, contents: Contents | undefined, context: Context): Decision {
  const objections = contents ? obstacles(asked, contents, context) : [];
  const step = contents
    ? (begin(asked, objections, context) ??
      secureAll(asked, contents, context) ??
      stopFor(objections) ??
      stopWorkloads(contents, context) ??
      remove(asked, contents, context))
    : report();
  const isUnsaid = context.survey && step.findings.length === 0;
  return isUnsaid ? { ...step, findings: [dueNow(asked.namespace)] } : step;
}

/** The record of the stop goes last, so the disks stay protected until every workload is back. */
function resume(
  { namespace, request }: Case,
  contents: Contents | undefined,
  context: Context,
): Step {
  const record = recordOn(namespace, request);
  const stop = ownRecord(namespace)?.stop;
  const cancelled = stop && { ...record, stop: { ...stop, phase: 'cancelled' as const } };
  const resuming = (contents?.members ?? [])
    .filter(({ workload }) => ownRecord(workload)?.stop?.by === 'namespace')
    .map((view) => decide(view, { ...context, memory: undefined }))
    .filter(({ actions, waitsFor }) => actions.length > 0 || waitsFor);
  return (
    (cancelled && note(namespace, cancelled, 'TeardownCancelled', 'Cancelled')) ??
    together(resuming) ??
    note(namespace, request && record, 'TeardownRecorded', 'Recorded')
  );
}

/** Without this, the setting would begin the teardown again, or a default that this configuration does not know. */
function withdraw(namespace: Namespace): Step {
  const message = `Turned ${requestAnnotation} off on ${describe(namespace)}.`;
  return editing(namespace, { reason: 'TeardownCancelled', message }, (draft) =>
    setMetadata(draft, 'annotations', requestAnnotation, 'disabled'),
  );
}

function callOff(asked: Case, contents: Contents | undefined, context: Context): Step {
  const { namespace, by, againAt, findings = [] } = asked;
  if (by === 'command') return withdraw(namespace) ?? resume(asked, contents, context);
  const known = ownRecord(namespace);
  if (activeStop(known)?.by === 'command' || !mayExpire(namespace.metadata.name, context.config))
    return known?.stop && leaveToCommand(namespace, known.stop, context.now);
  return { actions: [], againAt, ...resume(asked, contents, context), findings };
}

function obey(asked: Case, contents: Contents | undefined, context: Context): Step {
  const { namespace, state, findings = [] } = asked;
  if (state === 'refused') return report(...findings);
  if (isPaused(sourcesOf(undefined, namespace, context.config)))
    return state === 'none' ? undefined : report(refusal(namespace, 'it is paused.'));
  return (state === 'due' ? tearDown : callOff)(asked, contents, context);
}

export function decideNamespace(view: NamespaceView, context: Context, order?: Order): Decision {
  const { namespace, contents } = view;
  if (!namespace || isForAnother(order, namespace)) return report();
  const unreadable = unreadableOn(namespace);
  if (unreadable.length > 0) return report(...unreadable);
  if (isTerminating(namespace))
    return order ? waitFor('Kubernetes to remove what is in it', context.now) : report();
  const known = ownRecord(namespace)?.request;
  const asked: Case = order
    ? { namespace, by: 'command', ...judgeOrder(order, known) }
    : { namespace, by: 'setting', ...judgeSetting(namespace, { known }, context) };
  return obey(asked, contents, context) ?? report();
}
