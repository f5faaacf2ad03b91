import type { ObjectRef } from '../../events/bus.ts';
import type { Config } from '../../events/config/config.ts';
import { day, hour, parseDuration } from '../../events/duration.ts';
import { installNamespace, isSystemNamespace, settingPrefix } from '../../events/names.ts';
import type { TeardownRequest } from '../../events/settings.ts';
import type { Context, Finding } from '../shared/chores/chore.ts';
import { annotateCommand, invalidSettings } from '../shared/chores/findings.ts';
import { describe, namespaceOf, refOf, type KubeObject } from '../shared/kubernetes/objects.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { effective, sourcesOf } from '../shared/settings/effective.ts';
import { matchesGlob } from '../shared/settings/globs.ts';
import { managerOf } from '../shared/workloads/managers.ts';
import { teardownRecord, type Request } from './record.ts';
import { wasUndone } from './writers.ts';

/** What the command asks for, in place of the setting. It binds only the object with this UID. */
export interface Order {
  uid: string;
  cancel: boolean;
}

/** What the setting or the command asks for. */
export interface Verdict {
  /** A `refused` teardown neither goes on nor is cancelled, unless there is a request to record. */
  state: 'none' | 'due' | 'later' | 'refused';
  /** What the record should say. */
  request?: Request;
  findings?: Finding[];
  againAt?: Date;
}

/** Whatever the configuration or the caller says. */
export function isPermanent(namespace: string): boolean {
  return namespace === 'default' || namespace === installNamespace || isSystemNamespace(namespace);
}

/** Whether the setting is obeyed on the workloads of this namespace. */
function isListed(namespace: string, config: Config): boolean {
  return config.teardown.namespaces.some((glob) => matchesGlob(glob, namespace));
}

/** Whether it is obeyed on the Namespace itself. */
export function mayExpire(namespace: string, config: Config): boolean {
  return config.teardown.deleteNamespaces && isListed(namespace, config) && !isPermanent(namespace);
}

function dueTime(value: TeardownRequest, seenAt: string): Date {
  if (value.when === 'at') return value.time;
  return new Date(Date.parse(seenAt) + (value.when === 'after' ? value.milliseconds : 0));
}

export function refusal(subject: KubeObject, why: string): Finding {
  const message = `${describe(subject)} is not torn down: ${why}`;
  return { reason: 'TeardownRefused', object: refOf(subject), message };
}

function objectionTo(subject: KubeObject, config: Config): string | undefined {
  const isNamespace = subject.kind === 'Namespace';
  const namespace = namespaceOf(refOf(subject));
  if (isNamespace && isPermanent(namespace)) return 'kubetender never deletes this namespace.';
  const manager = managerOf(subject);
  if (manager) return `${manager.name} manages it and would put it back. Remove it there.`;
  const instead = 'or use the command kubetender teardown.';
  if (!isListed(namespace, config))
    return `the configuration does not list ${namespace} in teardown.namespaces. Add it there, ${instead}`;
  return isNamespace && !config.teardown.deleteNamespaces
    ? `the configuration does not have teardown.deleteNamespaces: true. Add it, ${instead}`
    : undefined;
}

/** Whether the request fell due before this object existed, and so was meant for another. */
function isInherited(subject: KubeObject, value: TeardownRequest, text: string): boolean {
  const created = new Date(subject.metadata.creationTimestamp ?? 0);
  if (value.when === 'at') return value.time < created;
  const record = valueOf(teardownRecord.read(subject));
  if (record?.request?.text !== text) return false;
  if (record.uid === subject.metadata.uid) return record.request.inherited === true;
  const hadBegun = record.stop !== undefined || value.when === 'now';
  return hadBegun || dueTime(value, record.request.seenAt) < created;
}

/** What a record that replaces another object's must go on showing. */
export function inheritedRequest(subject: KubeObject, { config }: Context): Request | undefined {
  const { value, text = '' } = effective('teardown', sourcesOf(subject, undefined, config));
  const request = valueOf(teardownRecord.read(subject))?.request;
  return request?.text === text && isInherited(subject, value, text)
    ? { ...request, inherited: true }
    : undefined;
}

function stale(subject: KubeObject, why: string): Finding {
  const object = refOf(subject);
  return {
    reason: 'StaleTeardown',
    object,
    message: `${describe(object)} is not torn down: ${why}. Remove the annotation; if you do mean it, give it a new value or use the command kubetender teardown.`,
    fix: annotateCommand(object, 'teardown'),
  };
}

/** A Namespace without the annotation may still have a default. */
function warning(object: ObjectRef, fate: string): Pick<Finding, 'message' | 'fix'> {
  const off = object.kind === 'Namespace' ? 'disabled' : undefined;
  const advice = off ? `Set ${settingPrefix}teardown=${off}` : 'Remove the annotation';
  return {
    message: `${describe(object)} ${fate}. ${advice} to keep it.`,
    fix: annotateCommand(object, 'teardown', off),
  };
}

/** For a survey, which shows findings and not the steps that are about to be taken. */
export function dueNow(subject: KubeObject): Finding {
  const object = refOf(subject);
  const words = warning(object, 'is due to be stopped and deleted');
  return { reason: 'TeardownImminent', object, ...words };
}

/** Two sweeps fall within the warning time, so that one warns even if the other is lost. */
function warningTimeOf({ sweepInterval }: Config): number {
  return Math.max(hour, 2 * (parseDuration(sweepInterval) ?? 0));
}

function later(subject: KubeObject, request: Request, due: Date, context: Context): Verdict {
  const warnAt = new Date(due.getTime() - warningTimeOf(context.config));
  const isNear = warnAt <= context.now;
  const object = refOf(subject);
  const finding: Finding = {
    reason: isNear ? 'TeardownImminent' : 'TeardownScheduled',
    object,
    ...warning(object, `will be stopped and deleted at ${due.toISOString()}`),
  };
  return { state: 'later', request, findings: [finding], againAt: isNear ? due : warnAt };
}

/** Nobody asked for this namespace to go, so it goes only some time after a warning, however late that is. */
function byDefault(subject: KubeObject, request: Request, ttl: number, context: Context): Verdict {
  const { config, now } = context;
  const end = Date.parse(request.seenAt) + ttl;
  if (now.getTime() < end - warningTimeOf(config))
    return later(subject, request, new Date(end), context);
  const warned = { ...request, warnedAt: request.warnedAt ?? now.toISOString() };
  const notice = Math.min(ttl, warningTimeOf(config) / 2);
  const due = new Date(Math.max(end, Date.parse(warned.warnedAt) + notice));
  return due <= now ? { state: 'due', request: warned } : later(subject, warned, due, context);
}

/** Nobody expects a delete long after its warning, as when expiry has been off or held up in between. */
export function hasStaleWarning({ warnedAt }: Request, { config, now }: Context): boolean {
  return !!warnedAt && now.getTime() - Date.parse(warnedAt) > warningTimeOf(config) + day;
}

function schedule(
  subject: KubeObject,
  value: TeardownRequest,
  request: Request,
  context: Context,
): Verdict {
  if (request.isDefault && value.when === 'after')
    return byDefault(subject, request, value.milliseconds, context);
  const due = dueTime(value, request.seenAt);
  // Another worker's clock may be ahead, which must not turn `now` into a time to come.
  const isDue = value.when === 'now' || due <= context.now;
  return isDue ? { state: 'due', request } : later(subject, request, due, context);
}

function refusalOf(
  subject: KubeObject,
  value: TeardownRequest,
  { text, isDefault }: Request,
  config: Config,
): Finding | undefined {
  const objection = objectionTo(subject, config);
  if (objection) return refusal(subject, objection);
  // Under a default, a restored namespace counts afresh.
  if (isDefault ?? !isInherited(subject, value, text)) return undefined;
  const why = 'its request fell due before it was created, as after a restore from a backup';
  return stale(subject, why);
}

interface History {
  /** What the subject's own record says of the request. */
  known: Request | undefined;
  replicaSets?: KubeObject[];
}

/** An unchanged request keeps its `seenAt`. One that a `rollout undo` brought back is marked. */
function toRecord(fresh: Request, subject: KubeObject, history: History): Request {
  const { known, replicaSets = [] } = history;
  const isSame = known?.text === fresh.text && known.isDefault === fresh.isDefault;
  const request = isSame ? known : fresh;
  if (wasUndone(subject, replicaSets, request.undone === true)) return { ...request, undone: true };
  return request.undone ? fresh : request;
}

export function judgeSetting(subject: KubeObject, history: History, context: Context): Verdict {
  const setting = effective('teardown', sourcesOf(subject, undefined, context.config));
  const { value, text = '' } = setting;
  if (setting.invalid) return { state: 'refused', findings: invalidSettings([setting]) };
  const isDefault = setting.source?.level === 'defaults' || undefined;
  if (value.when === 'never' || (isDefault && isPermanent(subject.metadata.name)))
    return { state: 'none' };

  const fresh = { text, seenAt: context.now.toISOString(), isDefault };
  const finding = refusalOf(subject, value, fresh, context.config);
  if (finding) return { state: 'refused', findings: [finding] };
  const request = toRecord(fresh, subject, history);
  if (!request.undone) return schedule(subject, value, request, context);
  const findings = [stale(subject, 'a rollout undo brought its request back')];
  return { state: 'refused', request, findings };
}

export function judgeOrder({ cancel }: Order, known: Request | undefined): Verdict {
  return cancel ? { state: 'none' } : { state: 'due', request: known };
}

export function isForAnother(order: Order | undefined, subject: KubeObject): boolean {
  return order !== undefined && order.uid !== subject.metadata.uid;
}
