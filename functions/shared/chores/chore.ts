import type { ObjectChanged, ObjectRef } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import type { Kind } from '../../../events/kinds.ts';
import { holdProbeNamespace, isSystemNamespace } from '../../../events/names.ts';
import type { Severity } from '../../../events/reasons/reason.ts';
import type { Reason } from '../../../events/reasons/reasons.ts';
import type { ChoreName } from '../../../events/routing.ts';
import type { SettingKey } from '../../../events/settings.ts';
import type { Resolver } from '../images/resolver.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { ignoreForbidden } from '../kubernetes/errors.ts';
import type { KubeObject, PolicyRule } from '../kubernetes/objects.ts';
import type { Query, Reader } from '../kubernetes/reader.ts';
import type { Write } from '../kubernetes/writes.ts';

/** What a chore works on at one time: an object, or a Namespace standing for all that is in it. */
export interface Key extends ObjectRef {
  /** Of a Namespace: only these claims and volumes of it, which then share their reads. */
  parts?: ObjectRef[];
}

/** The kind of a key whose memory is large, and on a ledger page of its own, which other looks do not read. */
export const apartKind = 'Memory';

export interface Context {
  config: Config;
  /** The API server's time. */
  now: Date;
  /** When the event or sweep behind this run arose. A registry's answer since then is fresh. */
  askedAt?: Date;

  /** Set by `scan` and `explain`: raise findings also for what has not opted in. */
  survey?: boolean;
  /** Set by the one decision whose findings announce a notice. No other starts one. */
  givesNotice?: boolean;
  /** What an earlier decision on this key left in `Decision.memory`. Validate it before use. */
  memory?: unknown;
  /** Set while the runner confirms some actions of a wider look. What only words need can stay unread. */
  confirming?: boolean;
  /** Set if only an edit of the Namespace itself has led to this look, and so no claim has gone. */
  isNamespaceEdit?: boolean;
  /** If changes have led to this look: the deletes among them. */
  deletes?: ObjectChanged[];
  /** In a sweep: its lists, from which to learn what there is without listing the cluster again. */
  overview?: Reader;
  /** Whether any of these would be granted now. If none would, what their writes need can stay unread. */
  hasRoomFor?: (slots: Slot[]) => Promise<boolean>;
}

/** Something that a person should know. It is announced once, and again if its message changes. */
export interface Finding {
  reason: Reason;
  object: ObjectRef;
  /** Names the object, what is wrong and what to do. Holds nothing that changes by itself. */
  message: string;
  /** Is added to the message. That it changes or comes late is no reason to announce the finding again. */
  remark?: string;
  /** A command that mends it or opts in, word by word and unquoted. */
  fix?: string[];
  details?: Record<string, string | number>;
  /** Where it differs from the reason's own. */
  severity?: Severity;
}

/** A place in a limited pool. The runner reserves it in the cluster's ledger before the write. */
export interface Slot {
  pool: 'rollout' | 'quarantine' | 'purge';
  /** Asking again under the same name takes no second place. */
  holder: string;
  /** Milliseconds until the place is free again, unless it is released sooner. */
  lifetime: number;
  limit: number;
  namespaceLimit?: number;
  /** Milliseconds to wait when the pool is full. If left out, until the next place expires. */
  retryAfter?: number;
  whenFull?: Finding;
  /** Since when it is due. With this, the oldest in the cluster gets the next free place. */
  dueSince?: Date;
}

/** What can cost a disk. Each is a column in the table of blockers. */
export type Operation = 'collect' | 'purge' | 'teardown' | 'release' | 'replace' | 'restart';

export interface Action {
  reason: Reason;
  message: string;
  write: Write;
  details?: Finding['details'];
  slot?: Slot;
  /** It makes a disk safer, so it goes first: in a pause too, and whatever state the ledger is in. */
  protects?: boolean;
  /** The claim or the volume that leads to this action. The runner confirms it from a fresh read of that. */
  focus?: ObjectRef;
  /** What the write is a part of, where it does not show which claims it puts at stake. */
  stake?: { operation: 'teardown' | 'replace'; claims: string[] };
  /** A person has asked for it, which is the proof that an `unproven` blocker lacks. */
  onRequest?: boolean;
  /** What to raise in place of `WriteRefused`, given the API server's answer: perhaps nothing. */
  whenRefused?: (answer: string) => Finding | undefined;
  /** Announced with the write: what was wrong, although the write mends it. */
  findings?: Finding[];
  /** Bookkeeping: it is logged, but gets neither a bus event nor a Kubernetes Event. */
  quiet?: boolean;
  /**
   * The workload whose relabel this write must wait for. By default that is the key or, for a
   * Namespace key, any workload in the namespace. With `none`, it is safe during every relabel.
   */
  workload?: ObjectRef | 'none';
}

export interface Decision {
  /** The next step only: independent writes, at most one for each object. */
  actions: Action[];
  /** Announced when a decision has no action left to take. */
  findings: Finding[];
  /** Findings about what has left no trace but in the memory, announced before that is saved. */
  notices?: Finding[];
  /** Every purge in the cluster that needs a slot. They queue for it. */
  queue?: Slot[];
  /** A sweep's lists show that something is due, but not what. */
  needsLiveLook?: true;
  /** What `againAt` waits for, in words. A command shows it. */
  waitsFor?: string;
  /** When to decide again even if no event comes. Waits over 15 minutes are left to the sweep. */
  againAt?: Date;
  /** Holders whose slots are no longer needed. Naming one that holds none costs no write. */
  release?: string[];
  /**
   * JSON to keep in the ledger, where a rollback cannot rewind it; `null` forgets it. It is saved
   * before the actions are tried, so it must be right even if they never happen.
   */
  memory?: unknown;
  /** The same for a memory that several keys share: it changes the one that is there by then. */
  remember?: (current: unknown) => unknown;
  /** That memory keeps disks, so it is saved in a pause of the cluster too. */
  remembersInPause?: boolean;
}

export const nothingDue: Decision = { actions: [], findings: [] };

/** Objects among which a sweep looks for a chore's work. */
export interface Subject extends Pick<Query, 'namespace' | 'labels'> {
  kind: Kind;
}

/** A read and a decision. A command runs one with the caller's rights, and only the gate can stop it. */
export interface Task<View = unknown> {
  /** The chore that its actions and findings are announced under. */
  name: string;
  /** It follows a journal, which every other chore waits for, and leaves all owners as it found them. */
  followsJournal?: boolean;
  read(key: Key, cluster: Reader, context: Context): Promise<View>;
  /** Adds what registries say. Skipped offline. */
  resolve?(view: View, images: Resolver, context: Context): Promise<View>;
  /** Pure. The runner writes the actions, reads again and repeats until there are none. */
  decide(view: View, context: Context): Decision;
}

/** A task that runs by itself, as its own user, with a ledger of what it has announced. */
export interface Chore<View = unknown> extends Task<View> {
  name: ChoreName;
  /** What it needs across the cluster, beyond what the runtime needs for every chore. */
  rules(config: Config): PolicyRule[];
  /** The same in the namespace `kubetender`. */
  installNamespaceRules?: PolicyRule[];
  /** The settings that turn it on. */
  optIns: SettingKey[];
  /**
   * With `namespace`, a sweep asks about a whole Namespace at once, and the claims and volumes that
   * a batch of events leads to are the parts of one key. All of them share one memory.
   */
  scope: 'object' | 'namespace';
  /** The chore under whose name its memory is kept, if the two share one. */
  sharesMemoryWith?: ChoreName;
  /** It announces its findings in a pause of the cluster too. */
  speaksInPause?: boolean;
  /** The keys that some changes of one namespace concern, if those are not simply their objects. */
  locate?(changes: ObjectChanged[], cluster: Reader): Promise<Key[]>;
  /** What a sweep is to look at besides, which its subjects' metadata does not show. */
  discover?: { rules: PolicyRule[]; keys(cluster: Cluster, only?: string): Promise<Key[]> };
  subjects: Subject[];
  /** If left out, it has nothing to say about what has not opted in, and `scan` skips that. */
  survey?: {
    /** Kinds beyond its subjects that it cannot change, but reports on. */
    kinds?: Kind[];
    /** Rules an object out at a glance. */
    mayHaveFinding?(object: KubeObject): boolean;
  };
  /** The kind on which it answers an unreadable opt-in with a finding. `doctor` uses that as a probe. */
  probe?: 'Deployment' | 'PersistentVolumeClaim';
  /**
   * The key to sweep for a subject, judged by its metadata alone; undefined unless it has opted in
   * or has unfinished work.
   */
  sweepKey(object: KubeObject, namespace: KubeObject | undefined, config: Config): Key | undefined;
}

export function isChore(task: Task): task is Chore {
  return 'rules' in task;
}

/** Whether a task may work in this namespace. In `kube-*`, only protection and its undo do. */
export function worksIn(namespace: string, { name }: Pick<Task, 'name'>): boolean {
  return (
    namespace !== holdProbeNamespace && (!isSystemNamespace(namespace) || name === 'protect-claims')
  );
}

/** One look at a key, without any write: what the runner, a dry run and `scan` all start from. */
export async function evaluate(
  chore: Task,
  key: Key,
  reader: Reader,
  context: Context,
  images?: Resolver,
): Promise<Decision> {
  const view = await chore.read(key, reader, context);
  const resolved = images && chore.resolve ? await chore.resolve(view, images, context) : view;
  return chore.decide(resolved, context);
}

/** A survey with narrow rights reports what it can without this read; its reader notes the gap. */
export function optionalInSurvey<Value>(
  reading: Promise<Value>,
  { survey }: Context,
): Promise<Value | undefined> {
  return survey ? reading.catch(ignoreForbidden) : reading;
}

/** The action, unless its write would change nothing. */
export function actionsFor(write: Write | undefined, action: Omit<Action, 'write'>): Action[] {
  return write ? [{ ...action, write }] : [];
}

/** The earliest of some times, if there is one. */
export function earliest(times: (Date | undefined)[]): Date | undefined {
  return times.reduce((best, time) => (time && (!best || time < best) ? time : best), undefined);
}

/** The decisions about several objects as one. */
export function combine(
  decisions: Partial<Pick<Decision, 'actions' | 'findings' | 'againAt'>>[],
): Decision {
  const all: Decision = { actions: [], findings: [], againAt: undefined };
  for (const { actions = [], findings = [], againAt } of decisions) {
    for (const action of actions) all.actions.push(action);
    for (const finding of findings) all.findings.push(finding);
    if (againAt) all.againAt = earliest([all.againAt, againAt]);
  }
  return all;
}

/** The ReplicaSets that are workloads of their own, and no Deployment's revisions. */
export const withoutRevisions: Subject = {
  kind: 'ReplicaSet',
  labels: { matchExpressions: [{ key: 'pod-template-hash', operator: 'DoesNotExist' }] },
};
