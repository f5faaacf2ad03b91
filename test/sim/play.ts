import { day, hour, parseDuration } from '../../events/duration.ts';
import { isRefusal } from '../../functions/shared/kubernetes/errors.ts';
import { movesOf } from './actions.ts';
import { Binding } from './admission.ts';
import { Api, isGoing, isLive, PV } from './api.ts';
import { describeStep, type History, type Step } from './history.ts';
import { Oracle } from './oracle.ts';
import * as product from './product.ts';
import { randomFrom } from './random.ts';
import { namespaces, setName, type Move } from './scene.ts';
import { isJournal, Scheduler, user, type Worker } from './scheduler.ts';
import { patchFor } from './twins.ts';
import { isPaused, momentOf, type World } from './wishes.ts';

const expandable = {
  kind: 'StorageClass',
  metadata: { name: 'standard' },
  allowVolumeExpansion: true,
};
const namespaceNamed = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

const otherDefaults = { none: {}, short: { 'undo-window': '1h', grace: '0s' } };
/** The actions that give work to a chore which a history can otherwise do without. */
const needing = { relabel: ['relabel', 'resize'], teardown: ['teardown', 'tear down'] };

const skewOf = (text = '0s') =>
  (text.startsWith('-') ? -1 : 1) * parseDuration(text.replace('-', ''));

/** Gives `Date` the time of the machine that kubetender runs on, which need not be the cluster's. */
async function withMachineTime<Result>(now: () => number, work: () => Promise<Result>) {
  const real = Date;
  globalThis.Date = new Proxy(real, {
    construct: (_, given) => (given.length > 0 ? new real(...given) : new real(now())),
    get: (_, name) => (name === 'now' ? now : real[name]),
  });
  try {
    return await work();
  } finally {
    globalThis.Date = real;
  }
}

/** Two clusters that get the same actions and the same controllers' turns. One has kubetender. */
export class Play {
  clock = { now: Date.parse('2030-01-01T00:00:00Z') };
  api = new Api(this.clock);
  oracle: Oracle;
  scheduler: Scheduler;
  private world: World;
  private history: History;
  /** Every step and write, if asked for. */
  private trace?: string[];
  private actedAt = 0;

  constructor(history: History, trace?: string[]) {
    Object.assign(this, { history, trace });
    this.world = {
      api: this.api,
      alone: new Api(this.clock),
      defaults: { grace: history.grace, 'undo-window': history.undoWindow },
      otherDefaults: [],
      tornDown: new Set(),
      pasts: new Map(),
      usedBy: new Map(),
      met: new Map(),
    };
    for (const api of [this.api, this.world.alone]) {
      for (const name of ['kubetender', ...namespaces]) api.create(namespaceNamed(name));
      api.create(expandable);
    }
    this.oracle = new Oracle(this.world, history.cap);
    this.scheduler = new Scheduler(this.world, this.oracle, trace);
    this.scheduler.mayStall = history.stalls ?? false;
    this.install();
  }

  configOf(other?: string) {
    const defaults = otherDefaults[other] ?? this.world.defaults;
    return product.configOf({ defaults, cap: this.history.cap });
  }

  private install() {
    const isUsed = (actions) => this.history.steps.some(({ action }) => actions.includes(action));
    const chores = product.choreNames.filter((name) => !needing[name] || isUsed(needing[name]));
    // A new configuration is a deployment, which the running functions do not outlast.
    Object.assign(this.scheduler, { chores, config: this.configOf(), workers: [] });
    if (!this.api.get('Namespace', '', 'kubetender')) this.api.create(namespaceNamed('kubetender'));
  }

  private get isRelabelling() {
    const isPlanning = this.scheduler.workers.some(({ request }) => request?.set);
    return isPlanning || this.api.all('ConfigMap').some(isJournal);
  }

  private get isClusterPaused() {
    return isPaused(momentOf(this.world, 'kubetender'));
  }

  /** Tells the oracle what the commands that are running ask for. */
  private noteCommands() {
    const commands = this.scheduler.workers.filter(({ request }) => request);
    this.world.otherDefaults = commands.flatMap(({ other }) => otherDefaults[other] ?? []);
    for (const command of commands) {
      const { name, request } = command;
      command.hasMetPause ||= this.isClusterPaused;
      if (name === 'release' || name === 'uninstall') this.oracle.onRelease(request.namespace);
      if (name === 'teardown') this.world.tornDown.add(request.namespace);
      if (request.purge) this.oracle.promises.endWindows();
    }
  }

  private runCommand(move, tries = 10) {
    const { run: name, request, refused, config: other } = move;
    const { scheduler, oracle } = this;
    const again = tries > 0 ? () => this.runCommand(move, tries - 1) : undefined;
    const config = this.configOf(other);
    const worker = { name, request, config, other, refused, again, skew: skewOf(move.skew) };
    const wasRestorable = request.as && !refused && oracle.isRestorable(request.volume);
    const { turn } = scheduler;
    const wasAlone = scheduler.workers.every((one) => !one.request);
    scheduler.start(worker, async (surroundings) => {
      const refusal = await product.commands[name](request, surroundings).catch((error) =>
        this.refusalIn(error, worker),
      );
      if (refusal) this.trace?.push(`      ${name}: refuses: ${refusal}`);
      if (this.actedAt > turn || !wasAlone) return;
      if (!refusal) this.afterCommand(worker);
      else if (wasRestorable && !this.isRelabelling && oracle.isRestorable(request.volume))
        oracle.fail('restorable', `${request.name} cannot be restored: ${refusal}`);
    });
  }

  /** In a paused cluster `uninstall` stops early, which it may do by throwing. */
  private refusalIn(error: Error, { name, hasMetPause }: Worker) {
    const mayStop = name === 'uninstall' && (hasMetPause || this.isClusterPaused);
    if (mayStop && error.message.includes('is paused')) return error.message;
    throw error;
  }

  /** What a command has promised by succeeding, with nothing else going on. */
  private afterCommand({ name, request, other }: Worker) {
    const { oracle, scheduler } = this;
    const isLook = name === 'protect' || name === 'sweep';
    if (isLook && !other && scheduler.workers.length === 1)
      oracle.promises.afterLook(request.namespace);
    if (name === 'uninstall' && this.api.all(Binding).length > 0)
      oracle.fail('hold', 'uninstall succeeds, and leaves a hold that nothing will end');
  }

  private write(api: Api, move) {
    const { kind, metadata } = move.create ?? move.patch ?? move.delete;
    const stored = api.get(kind, metadata.namespace, metadata.name);
    const call = { user: 'admin', fieldManager: move.by };
    if (move.create) {
      const isPossible =
        !metadata.namespace || isLive(api.get('Namespace', '', metadata.namespace));
      // The twin's volumes have other names.
      const spec =
        api === this.api ? move.create.spec : { ...move.create.spec, volumeName: undefined };
      if (!stored && isPossible) api.create({ ...move.create, spec });
    } else if (!isLive(stored)) return;
    else if (move.delete) api.delete(move.delete, move.cascade, call);
    else api.patch(move.patch, api === this.api ? move.with : patchFor(stored, move.with), call);
  }

  private writeVolume(move) {
    const { version } = this.api;
    try {
      this.write(this.api, move);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      this.oracle.seen.refusals++;
      this.trace?.push(`      ${error.message}`);
      return;
    }
    const policy = move.with?.spec?.persistentVolumeReclaimPolicy;
    const isIdle = version === this.api.version;
    if (policy)
      this.oracle.promises.onUsersPolicy(move.patch.metadata.name, policy, move.by, isIdle);
  }

  private async wait(time: number) {
    // No function runs for long, and no controller lags for long.
    await this.scheduler.drain();
    this.noteCommands();
    this.clock.now += time;
    this.oracle.afterAction();
    this.scheduler.sweepsDue = [...this.scheduler.chores];
  }

  private async make(move: Move) {
    const { scheduler, world } = this;
    scheduler.actor = user;
    if ('wait' in move) await this.wait(parseDuration(move.wait));
    else if ('install' in move) this.install();
    else if ('defaults' in move) {
      const entries = Object.entries({ ...world.defaults, ...move.defaults });
      world.defaults = Object.fromEntries(entries.filter(([, value]) => value));
      Object.assign(scheduler, { config: this.configOf(), workers: [] });
    } else if ('run' in move) {
      // Its first step takes the functions' rights away.
      if (move.run === 'uninstall')
        Object.assign(scheduler, { chores: [], workers: [], queues: new Map(), sweepsDue: [] });
      this.runCommand(move);
      this.noteCommands();
      await scheduler.afterTurn();
    } else if ((move.patch ?? move.delete)?.kind === PV) this.writeVolume(move);
    else for (const api of [world.alone, this.api]) this.write(api, move);
  }

  private movesFor(step: Step, namespace: string): Move[] {
    const { api, alone } = this.world;
    const [set, twin] = [api, alone].map((one) => one.get('StatefulSet', namespace, setName));
    // The user waits until the old set or namespace is gone from both clusters.
    const home = alone.get('Namespace', '', namespace);
    if (step.action === 'create set' && (twin || (home && isGoing(home)))) return [];
    const isStopping = set && twin && set.spec.replicas !== twin.spec.replicas;
    const moves = movesOf(step, { api, namespace, isStopping });
    // The manual says to hold deployments while a relabel is under way. Retain is always safe to set.
    const touchesSet = (move) =>
      (move.patch ?? move.delete ?? move.request?.set)?.metadata.name === setName ||
      move.run === 'teardown';
    return this.isRelabelling && step.action !== 'retain set' && moves.some(touchesSet)
      ? []
      : moves;
  }

  /** Does what the step's user does. False if that is not possible now. */
  async act(step: Step) {
    const { scheduler, oracle } = this;
    const { in: namespace = namespaces[0] } = step;
    scheduler.random = randomFrom(step.seed ?? 0);
    const moves = this.movesFor(step, namespace);
    if (moves.length === 0) return false;
    this.trace?.push(`  ${describeStep(step)}`);
    scheduler.turn++;
    this.noteCommands();
    if (scheduler.workers.length > 0) oracle.beforeAction(scheduler.turn++);
    this.actedAt = scheduler.turn;
    oracle.everKept ||= step.action === 'keep' && step.choice.value === 'enabled';
    if (step.action === 'undo-window' && step.choice.on !== 'defaults')
      oracle.promises.withOwnWindows.add(namespace);
    for (const move of moves) await this.make(move);
    oracle.afterAction(step.choice.cascade === 'Orphan' ? namespace : undefined);
    return true;
  }

  /** Sweeps until one writes nothing. */
  async sweep() {
    const { scheduler, api } = this;
    for (let round = 0; round < 12; round++) {
      const [{ version }, wasIdle] = [api, scheduler.workers.length === 0];
      scheduler.sweepsDue = [...scheduler.chores];
      await scheduler.runUntilIdle();
      if (version !== api.version || !wasIdle) continue;
      this.noteCommands();
      if (scheduler.chores.length > 0) this.oracle.afterSweep(this.isRelabelling);
      return;
    }
    this.oracle.fail('rest', 'Every sweep writes again');
  }

  private async pass({ pace }: Step) {
    const { scheduler } = this;
    if (pace === 'unseen') {
      scheduler.settleKubernetes();
      scheduler.queues.clear();
    } else if (pace === 'alone') {
      await scheduler.drain();
      scheduler.queues.clear();
    } else if (pace === 'handled') await scheduler.runUntilIdle();
    else if (pace === 'swept') await this.sweep();
    else if (pace !== 'at once') {
      const { writes, turns, lagging, then } = pace;
      const enough = scheduler.writes + writes;
      while (scheduler.writes < enough && (await scheduler.takeTurn(lagging)));
      scheduler.isMidway = true;
      for (let turn = 0; turn < turns && (await scheduler.takeTurn(lagging));) turn++;
      scheduler.isMidway = false;
      if (then === 'killed') scheduler.workers = [];
    }
  }

  /** Lets months go by, and requires that all that is due has happened and nothing more does. */
  private async finish() {
    const { scheduler, oracle, api } = this;
    await scheduler.runUntilIdle();
    if (scheduler.chores.length === 0)
      await this.act({ action: 'install', choice: {}, pace: 'handled' });
    // Each of the first two is just over one of the windows, and under the next.
    const waits = [2 * hour, 8 * day];
    for (
      let version, round = 0;
      (version !== api.version || round < 3) && !oracle.violation;
      round++
    ) {
      const time = waits[round] ?? 31 * day;
      this.trace?.push(`  ${round === 0 ? 'hours' : round === 1 ? 'a week' : 'a month'} later`);
      version = api.version;
      await this.wait(time);
      await scheduler.runUntilIdle();
      if (round > 20) oracle.fail('rest', 'kubetender still writes after a year');
    }
    oracle.requireNothingHeld('in the end');
    if (!this.isRelabelling) oracle.requireNothingOverdue();
  }

  run() {
    return withMachineTime(
      () => this.clock.now + this.scheduler.skew,
      async () => {
        for (const step of this.history.steps) {
          if (await this.act(step)) await this.pass(step);
          if (this.oracle.violation) return this.oracle;
        }
        await this.finish();
        return this.oracle;
      },
    );
  }
}
