import { isGoing, isLive, PV, PVC } from './api.ts';
import { clientOf } from './client.ts';
import { claimsOf, controllers, everything } from './controllers.ts';
import type { Actor, Oracle } from './oracle.ts';
import * as product from './product.ts';
import { randomFrom } from './random.ts';
import { describeChange } from './trace.ts';
import { pair } from './twins.ts';
import type { World } from './wishes.ts';

/** One run of a function or a command, with the requests that it is waiting on. */
export interface Worker {
  name: string;
  config: object;
  /** What the user asked of a command. */
  request?: object;
  /** How far its machine's clock is ahead of the API server's. */
  skew?: number;
  refused?: string;
  /** The name of its configuration, unless that is the installed one. */
  other?: string;
  /** Starts a command again, as a user does whose command was interrupted. */
  again?: () => void;
  /** The whole cluster has been paused at some time while it ran. */
  hasMetPause?: boolean;
  requests?: (() => void)[];
  /** It gets no answer until kubetender has made so many writes, or has nothing else to do. */
  stalledUntil?: number;
  hasAnswer?: boolean;
  isDone?: boolean;
}

const controllerNames = Object.keys(controllers);
export const user = { name: 'user' };

/** Whether a write changes nothing that a controller looks at. */
const isBookkeeping = (before, after) =>
  before &&
  after &&
  after.kind !== PV &&
  before.spec === after.spec &&
  ['ownerReferences', 'finalizers', 'labels', 'deletionTimestamp'].every(
    (field) => before.metadata[field] === after.metadata[field],
  );

function eventFor(before, after) {
  const { kind, metadata, spec } = after ?? before;
  const { namespace = '', name } = metadata;
  const object = { kind, namespace, name };
  const ofVolume = kind === PV ? [spec.claimRef] : undefined;
  const isPatch = before && isGoing(before) && kind !== 'Pod';
  if (!before || isLive(after) || (isPatch && after))
    return { object, verb: before ? 'patch' : 'create', claims: ofVolume };
  const names = kind === 'Pod' ? claimsOf(spec) : kind === PVC ? [name] : [];
  const claims = ofVolume ?? names.map((one) => ({ namespace, name: one }));
  return { object, verb: isPatch ? 'patch' : 'delete', claims };
}

export const isJournal = ({ metadata }) => metadata.name.startsWith('relabel-');

/** Resolves once every worker has got as far as it can without an answer. */
const lull = () => new Promise((resolve) => process.nextTick(resolve));

/** Interleaves the passes of Kubernetes' controllers with the single requests of kubetender. */
export class Scheduler {
  random = randomFrom(0);
  turn = 0;
  actor: Actor = user;
  workers: Worker[] = [];
  /** The chores that are installed, and their configuration. */
  chores: string[] = [];
  config: object;
  /** By chore: the objects that undelivered events name. */
  queues = new Map<string, Map<string, object>>();
  sweepsDue: string[] = [];
  /** How many writes kubetender has made. */
  writes = 0;
  /** Whether the user may act after any turn. */
  isMidway = false;
  /** Whether a worker may stall. By even turns, none gets two decisions ahead of another. */
  mayStall = false;
  /** That of the worker whose code is running. */
  skew = 0;
  /** The controllers that may have something to do. */
  private awake = new Set<string>();
  private world: World;
  private oracle: Oracle;
  private trace?: string[];

  constructor(world: World, oracle: Oracle, trace?: string[]) {
    Object.assign(this, { world, oracle, trace });
    world.api.onChange = (before, after) => this.onChange(before, after);
    world.alone.onChange = () => this.wake();
  }

  private wake() {
    if (this.awake.size < controllerNames.length) this.awake = new Set(controllerNames);
  }

  private onChange(before, after) {
    const { actor } = this;
    const { kind, metadata } = after ?? before;
    const isOurs = actor.lookedAt !== undefined;
    if (kind === 'ConfigMap' && !isJournal(after ?? before)) return;
    if (!isOurs || !isBookkeeping(before, after)) this.wake();
    const line = this.trace && actor !== user && describeChange(before, after, isOurs);
    if (line) this.trace.push(`      ${actor.name}: ${line}`);
    if (!before && kind === PVC) this.oracle.births.set(metadata.uid, this.turn);
    this.oracle.onChange(before, after, actor);
    if (isOurs) this.writes++;
    if (before && after && before.status !== after.status && before.spec === after.spec) return;
    const writer = isOurs && !actor.request ? actor.name : 'external';
    const key = `${kind} ${metadata.namespace} ${metadata.name}`;
    for (const chore of this.chores.filter((name) => product.hears(name, kind, writer))) {
      if (!this.queues.has(chore)) this.queues.set(chore, new Map());
      const queue = this.queues.get(chore);
      queue.set(key, { ...queue.get(key), ...eventFor(before, after) });
    }
  }

  start(worker: Worker, work: (surroundings: product.Surroundings) => Promise<void>) {
    this.workers.push(Object.assign(worker, { requests: [] }));
    this.skew = worker.skew ?? 0;
    work({ config: worker.config, connect: () => this.connect(worker) }).then(
      () => (worker.isDone = true),
      (error) => {
        worker.isDone = true;
        this.trace?.push(`      ${worker.name}: fails: ${error.message}`);
        if (error.status !== 403) this.oracle.fail('error', `${worker.name} threw ${error.stack}`);
      },
    );
  }

  private connect(worker: Worker) {
    const actor: Actor = { name: worker.name, request: worker.request, lookedAt: this.turn };
    const send = (request, isWrite) =>
      new Promise((resolve, reject) => {
        // A write that has been sent cannot be called back.
        const sender = isWrite && { ...actor };
        const answer = () => {
          this.skew = worker.skew ?? 0;
          worker.hasAnswer = true;
          if (isWrite) this.actor = sender;
          actor.checkedAt = isWrite ? undefined : (actor.checkedAt ?? this.turn);
          try {
            resolve(request());
          } catch (error) {
            reject(error);
          }
        };
        // A read that nothing can overtake need not wait for a turn.
        const isAlone = this.workers.length === 1 && this.workers[0] === worker;
        const mayBeOvertaken = !isAlone || this.isMidway || this.mayStall || this.awake.size > 0;
        if (!isWrite && !mayBeOvertaken) answer();
        else worker.requests.push(answer);
      });
    const onLook = () => Object.assign(actor, { lookedAt: this.turn, checkedAt: undefined });
    return { cluster: clientOf(this.world.api, send, worker), onLook };
  }

  private runController(name: string, due = everything) {
    const { api, alone } = this.world;
    this.actor = { name };
    if (due === everything) this.awake.delete(name);
    const versions = alone.version + api.version;
    controllers[name](alone, due);
    controllers[name](api, due);
    if (versions !== alone.version + api.version) pair(this.world, this.oracle.promises);
  }

  settleKubernetes() {
    while (this.awake.size > 0) for (const name of controllerNames) this.runController(name);
  }

  private startChore() {
    const { random, config } = this;
    const [swept] = this.sweepsDue.splice(random.below(this.sweepsDue.length), 1);
    const name = swept ?? random.pick(...this.queues.keys());
    const objects = [...(this.queues.get(name)?.values() ?? [])];
    this.queues.delete(name);
    this.start({ name, config }, (surroundings) =>
      swept ? product.sweep(name, surroundings) : product.handle(name, objects, surroundings),
    );
  }

  /** The workers that may get an answer. */
  private unstalled(waiting: number) {
    const { workers, mayStall, writes } = this;
    if (!mayStall) return workers;
    const some = workers.filter(({ stalledUntil = 0 }) => stalledUntil <= writes);
    return some.length + waiting > 0 ? some : workers;
  }

  private answer(worker: Worker) {
    const { random } = this;
    // Requests that were sent side by side arrive in any order.
    worker.requests.splice(random.below(worker.requests.length), 1)[0]();
    if (this.mayStall && random.chance(0.05))
      worker.stalledUntil = this.writes + random.pick(1, 2, 2, 3);
  }

  /** Lets one controller or one worker move. False if none can. */
  async takeTurn(lagging?: string) {
    const { random } = this;
    const awake = [...this.awake].filter((name) => name !== lagging);
    const waiting = this.sweepsDue.length + this.queues.size;
    const workers = this.unstalled(waiting);
    this.turn++;
    if (awake.length > 0 && (workers.length + waiting === 0 || random.chance(0.4))) {
      const skipped = random.chance(0.3) && String(random.below(3));
      const due = skipped ? (name) => !name.endsWith(skipped) : everything;
      this.runController(random.pick(...awake), due);
      return true;
    }
    if (waiting > 0 && (workers.length === 0 || (workers.length < 2 && random.chance(0.1)))) {
      this.startChore();
    } else if (workers.length > 0) this.answer(random.pick(...workers));
    else return false;

    await this.afterTurn();
    return true;
  }

  async afterTurn() {
    await lull();
    for (let worker; (worker = this.workers.find(({ requests }) => requests.length === 0));) {
      this.workers.splice(this.workers.indexOf(worker), 1);
      if (worker.isDone || !worker.again) continue;
      // A command that sleeps on the real clock is interrupted there, and run again.
      if (this.random.chance(0.7)) this.settleKubernetes();
      worker.again();
      await lull();
    }
  }

  async runUntilIdle() {
    const limit = this.turn + 40_000;
    while (!this.oracle.violation && (await this.takeTurn())) {
      if (this.turn > limit) this.oracle.fail('rest', 'Controllers and chores never come to rest');
    }
  }

  /** Lets the workers that are running finish, and starts no others. */
  async drain() {
    const { queues, sweepsDue } = this;
    while (this.workers.length > 0 && !this.oracle.violation) {
      this.queues = new Map();
      this.sweepsDue = [];
      await this.takeTurn();
    }
    Object.assign(this, { queues, sweepsDue });
    this.settleKubernetes();
  }
}
