import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { ActionTaken, FindingRaised } from '../../events/bus.ts';
import { installNamespace } from '../../events/names.ts';
import type { Chore, Key } from '../../functions/shared/chores/chore.ts';
import { groupBy } from '../../functions/shared/kubernetes/group-by.ts';
import { describe, namespaceOf } from '../../functions/shared/kubernetes/objects.ts';
import { snapshotOf } from '../../functions/shared/kubernetes/snapshot.ts';
import { jobsFor, runJobs, type Result } from '../../functions/shared/runtime/batch.ts';
import { discover, type Piece } from '../../functions/shared/runtime/discover.ts';
import { openSession, type SessionOptions } from '../../functions/shared/runtime/session.ts';

export interface SweepReport {
  actions: ActionTaken[];
  /** Those that hold at the end, and those that were announced on the way. */
  findings: FindingRaised[];
  failures: { chore: string; key: Key; error: unknown }[];
  /** Keys that have a step ahead of them, and when. */
  waiting: { chore: string; key: Key; againAt: Date; waitsFor?: string }[];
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

/** What the rounds of one sweep have come to so far. */
interface Tally {
  actions: ActionTaken[];
  /** By identity: those that came with a write or a notice, which no later round repeats. */
  raised: Map<string, FindingRaised>;
  latest: Map<string, { chore: string; result: Result }>;
}

/** The namespaces in which a round has written, and when something is due soon in each. */
interface Round {
  changed: Set<string>;
  soon: Map<string, number>;
}

function note(tally: Tally, round: Round, chore: string, result: Result, soonBy: number): void {
  const { key } = result.job;
  tally.latest.set(`${chore} ${describe(key)}`, { chore, result });
  if (!('outcome' in result)) return;
  const { actions, announced = [], againAt } = result.outcome;
  const namespace = namespaceOf(key);
  for (const action of actions) tally.actions.push(action);
  for (const finding of announced) tally.raised.set(idOf(finding), finding);
  if (againAt && againAt.getTime() < soonBy)
    round.soon.set(namespace, Math.max(againAt.getTime(), round.soon.get(namespace) ?? 0));
  if (actions.length > 0) round.changed.add(namespace);
}

/** The cap has one finding for the cluster, whose count grows as the namespaces report. */
function idOf({ reason, object, message, details }: FindingRaised): string {
  return JSON.stringify([
    reason,
    object,
    reason === 'QuarantineCapReached' ? details?.pool : message,
  ]);
}

async function runRound(
  options: SweepOptions,
  pieces: Piece[],
  tally: Tally,
  patience: number,
  startedAt: Date,
): Promise<Round> {
  const session = openSession(options);
  const round: Round = { changed: new Set(), soon: new Map() };
  const sweptAt = new Date();
  let done = 0;

  // The chores of a namespace share one first look at it, which is dropped when they are done.
  async function sweepNamespace(own: Piece[]): Promise<void> {
    const shared = options.namespace ? undefined : snapshotOf(options.cluster, sweptAt, true);
    for (const { chore, keys } of own) {
      const jobs = jobsFor(chore, keys, session, shared && sweptAt).map((job) => ({
        ...job,
        snapshot: job.snapshot && (shared ?? job.snapshot),
      }));
      for (const result of await runJobs(chore, jobs, session, startedAt))
        note(tally, round, chore.name, result, session.now().getTime() + patience);
      options.onProgress?.(++done, pieces.length);
    }
  }

  const byNamespace = groupBy(pieces, ({ keys: [key] }) => key && namespaceOf(key));
  // What is one for the whole cluster is looked at there, and goes first.
  await sweepNamespace(byNamespace.get(installNamespace) ?? []);
  byNamespace.delete(installNamespace);
  await pMap(byNamespace.values(), sweepNamespace, { concurrency: piecesAtOnce });
  return round;
}

function reportOf({ actions, raised, latest }: Tally): SweepReport {
  const report: SweepReport = { actions, findings: [], failures: [], waiting: [] };
  const findings = new Map(raised);
  for (const { chore, result } of latest.values()) {
    const { key } = result.job;
    if ('error' in result) report.failures.push({ chore, key, error: result.error });
    if ('error' in result) continue;
    const { againAt, waitsFor } = result.outcome;
    for (const finding of result.outcome.findings) {
      const known = findings.get(idOf(finding));
      if (!(Number(known?.details?.waiting) > Number(finding.details?.waiting)))
        findings.set(idOf(finding), finding);
    }
    if (againAt) report.waiting.push({ chore, key, againAt, waitsFor });
  }
  return { ...report, findings: [...findings.values()] };
}

/**
 * Runs the chores in this process until nothing more is due now. One chore's write can give
 * another work, so a namespace in which anything was written is swept again.
 */
export async function sweepHere(options: SweepOptions): Promise<SweepReport> {
  const { chores, cluster, config } = options;
  const tally: Tally = { actions: [], raised: new Map(), latest: new Map() };
  const startedAt = new Date();
  let shortWaits = 0;
  let soon: Round['soon'] = new Map();
  let pieces = await discover(chores, cluster, config, options.namespace);
  for (
    let count = 0;
    count < roundsAllowed && pieces.length > 0 && !options.mustStop?.();
    count++
  ) {
    const round = await runRound(options, pieces, tally, count > 0 ? shortWait : moment, startedAt);
    if (config.dryRun) break;
    const { changed } = round;
    // What is soon due in a namespace that this round has left out still is.
    const swept = new Set(pieces.map(({ keys: [key] }) => key && namespaceOf(key)));
    soon = new Map([...[...soon].filter(([name]) => !swept.has(name)), ...round.soon]);
    if (changed.size === 0 && soon.size > 0 && shortWaits++ < shortWaitsAllowed) {
      await sleep(
        Math.max(0, Math.max(...soon.values()) - (options.now?.() ?? cluster.now()).getTime()) + 1,
      );
      for (const namespace of soon.keys()) changed.add(namespace);
    }
    // To look for one namespace's volumes costs the API server as much as to look for all.
    const [only = options.namespace] =
      changed.size === 1 && !changed.has(installNamespace) ? changed : [];
    const found = changed.size > 0 ? await discover(chores, cluster, config, only) : [];
    pieces = found.filter(({ keys: [key] }) => key && changed.has(namespaceOf(key)));
  }
  return reportOf(tally);
}
