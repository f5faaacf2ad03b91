import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { ActionTaken, FindingRaised } from '../../events/bus.ts';
import type { Chore, Key } from '../../functions/shared/chores/chore.ts';
import { groupBy } from '../../functions/shared/kubernetes/group-by.ts';
import { describe, namespaceOf } from '../../functions/shared/kubernetes/objects.ts';
import { snapshotOf, type Snapshot } from '../../functions/shared/kubernetes/snapshot.ts';
import { runTasks, tasksFor, type Result } from '../../functions/shared/runtime/batch.ts';
import { discover, type Piece } from '../../functions/shared/runtime/discover.ts';
import { openSession, type SessionOptions } from '../../functions/shared/runtime/session.ts';

export interface SweepReport {
  actions: ActionTaken[];
  /** Those that hold at the end. */
  findings: FindingRaised[];
  failures: { chore: string; key: Key; error: unknown }[];
  /** Keys that have a step ahead of them, and when. */
  waiting: { chore: string; key: Key; againAt: Date }[];
}

export interface SweepOptions extends SessionOptions {
  chores: Chore[];
  namespace?: string;
  onProgress?: (done: number, total: number) => void;
}

const piecesAtOnce = 3;
const roundsAllowed = 20;

/** A step that follows this soon after one of the sweep's own writes is waited for. */
const shortWait = 6000;
/** So is any that is as near as this, such as the release of a volume whose claim has just gone. */
const moment = 1000;
const shortWaitsAllowed = 3;

/**
 * Runs the chores in this process until nothing more is due now. One chore's write can give
 * another work, so a namespace in which anything was written is swept again.
 */
export async function sweepHere(options: SweepOptions): Promise<SweepReport> {
  const { chores, cluster, config } = options;
  const actions: ActionTaken[] = [];
  const latest = new Map<string, { chore: string; result: Result }>();
  const startedAt = options.now?.() ?? new Date();
  let shortWaits = 0;
  let pieces = await discover(chores, cluster, config, options.namespace);

  for (
    let round = 0;
    round < roundsAllowed && pieces.length > 0 && !options.mustStop?.();
    round++
  ) {
    const session = openSession(options);
    const sweptAt = new Date();
    const changed = new Set<string>();
    const soon = new Map<string, number>();
    const total = pieces.length;
    let done = 0;

    async function run({ chore, keys }: Piece, shared: Snapshot | undefined): Promise<void> {
      const tasks = tasksFor(chore, keys, session, shared && sweptAt).map((task) => ({
        ...task,
        snapshot: task.snapshot && (shared ?? task.snapshot),
      }));
      for (const result of await runTasks(chore, tasks, session, startedAt)) {
        const { key } = result.task;
        latest.set(`${chore.name} ${describe(key)}`, { chore: chore.name, result });
        if (!('outcome' in result)) continue;
        for (const action of result.outcome.actions) actions.push(action);
        const due = result.outcome.againAt?.getTime() ?? Infinity;
        if (due < Date.now() + (round > 0 ? shortWait : moment))
          soon.set(namespaceOf(key), Math.max(due, soon.get(namespaceOf(key)) ?? 0));
        if (result.outcome.actions.length > 0 && !config.dryRun) changed.add(namespaceOf(key));
      }
      options.onProgress?.(++done, total);
    }

    // The chores of a namespace share one first look at it, which is dropped when they are done.
    async function sweepNamespace(own: Piece[]): Promise<void> {
      const snapshot = options.namespace ? undefined : snapshotOf(cluster, sweptAt, true);
      for (const piece of own) await run(piece, snapshot);
    }

    const byNamespace = groupBy(pieces, ({ keys: [key] }) => key && namespaceOf(key));
    await pMap(byNamespace.values(), sweepNamespace, { concurrency: piecesAtOnce });
    if (changed.size === 0 && soon.size > 0 && shortWaits++ < shortWaitsAllowed) {
      await sleep(Math.max(0, Math.max(...soon.values()) - Date.now()) + 1);
      for (const namespace of soon.keys()) changed.add(namespace);
    }
    // To look for one namespace's volumes costs the API server as much as to look for all.
    const [only] = changed.size === 1 ? changed : [];
    const found = changed.size > 0 ? await discover(chores, cluster, config, only) : [];
    pieces = found.filter(({ keys: [key] }) => key && changed.has(namespaceOf(key)));
  }

  const report: SweepReport = { actions, findings: [], failures: [], waiting: [] };
  for (const { chore, result } of latest.values()) {
    const { key } = result.task;
    if ('error' in result) {
      report.failures.push({ chore, key, error: result.error });
      continue;
    }
    const { findings, againAt } = result.outcome;
    for (const finding of findings) report.findings.push(finding);
    if (againAt) report.waiting.push({ chore, key, againAt });
  }
  return report;
}
