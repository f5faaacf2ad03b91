import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import {
  differingSizes,
  journalKeyOf,
  sizesOf,
  type Journal,
  type Subject,
  type Work,
} from '../../../../functions/relabel/index.ts';
import { messageOf } from '../../../../functions/shared/kubernetes/errors.ts';
import { describe } from '../../../../functions/shared/kubernetes/objects.ts';
import type { Connected } from '../../connect.ts';
import { Failure, UsageError } from '../../errors.ts';
import { interruptSignal } from '../../interrupt.ts';
import { printReport } from '../../report.ts';
import { progress } from '../../terminal.ts';
import { begin, planFor, resume } from './begin.ts';
import type { Call, Flags } from './call.ts';
import { awaitGrowth } from './claims.ts';
import { announce, type Job } from './job.ts';
import { isFulfilled } from './plan/plan.ts';
import { giveUpLease, readJournal, runJournal } from './run.ts';

const words = {
  relabel: { changed: 'labels', example: 'labels, such as tier=front or tier-, or -f' },
  resize: { changed: 'sizes', example: 'a size, such as data=200Gi' },
};

function isAsPlanned(workload: Subject, manifest: Subject | undefined, { request }: Job): boolean {
  if (!manifest) return !request || isFulfilled(workload, request.goal);
  const isResized = differingSizes(workload, sizesOf(manifest)).size === 0;
  return isResized && isFulfilled(workload, { type: 'manifest', manifest });
}

/** Another worker may have done the work, or undone it, so the workload itself is checked. */
async function requireOutcome(job: Job, journal: Journal | undefined): Promise<void> {
  const { object, target, flags, request, work } = job;
  const isRollback = flags.abort ?? (!request && journal?.progress.side === 'before');
  const [side, age] = isRollback ? (['before', 'old'] as const) : (['after', 'new'] as const);
  const workload = await target.cluster.get(object.kind, object.namespace, object.name);
  if (!workload || !isAsPlanned(workload, journal?.plan.workload[side], job))
    throw new Failure(
      `${describe(object)} does not have its ${age} ${words[work].changed}: the work was called off or undone.`,
    );
}

async function follow(job: Job): Promise<void> {
  const { object, key, target, flags, holder, report } = job;
  const wayOn = `Run the command again to finish the ${job.work}, or with --abort to roll it back.`;
  const journal = await readJournal(target.cluster, key);
  const run = await runJournal(target, key, {
    holder,
    order: orderOf(flags),
    mustStop: () => job.ending() !== undefined,
    onProgress: progress,
  }).catch((cause: unknown) => {
    throw new Failure(`${messageOf(cause)}\n${wayOn}`, { cause });
  });
  const outcomes = run.actions.filter(({ reason }) => reason !== 'RelabelStep');
  report.actions.push(...(flags.output === 'json' ? run.actions : outcomes));
  report.findings.push(...run.findings);
  if (run.ending !== 'closed') {
    await giveUpLease(target.cluster, key, holder);
    throw new Failure(`${job.ending() ?? 'Stopped'}. ${wayOn}`);
  }
  if (!flags.forget) await requireOutcome(job, journal);
  if (outcomes.length === 0) progress(`The journal of ${describe(object)} is closed.`);
}

function orderOf(flags: Flags): 'abort' | 'forget' | undefined {
  return (['abort', 'forget'] as const).find((order) => flags[order]);
}

/** Returns whether there is a journal to work on. */
async function resumeOrBegin(job: Job): Promise<boolean> {
  if (await resume(job)) return true;
  const none = `${describe(job.object)} has no unfinished ${job.work}.`;
  if (orderOf(job.flags)) throw new Failure(none);
  if (!job.request) throw new UsageError(`${none} Give ${words[job.work].example}.`);
  return begin(job, job.request);
}

async function carryOutOne(job: Job): Promise<void> {
  const hasJournal = await resumeOrBegin(job);
  if (job.target.config.dryRun || job.flags.detach) return;
  if (hasJournal) await follow(job);
  if (job.sizes && !orderOf(job.flags)) await awaitGrowth(job, job.sizes);
}

/** Of a release's workloads, those that run. If one is refused, none is touched. */
async function checkTogether(jobs: Job[]): Promise<Job[]> {
  const running: Job[] = [];
  const refused: Job[] = [];
  for (const job of jobs) {
    const hasJournal = await readJournal(job.target.cluster, job.key);
    const planned = job.request && !hasJournal ? await planFor(job, job.request) : undefined;
    if (hasJournal ?? planned) running.push(job);
    else progress(`There is no ${describe(job.object)} yet, so it needs no relabel.`);
    if (planned?.planning.type !== 'refused') continue;
    announce(job, planned.planning.findings);
    refused.push(job);
  }
  if (refused.length > 0) throw new Failure('Refused. Nothing was changed.');
  if (running.length === 0) throw new Failure('None of these workloads exists. Is -n missing?');
  return running;
}

export async function carryOut(
  work: Work,
  calls: Call[],
  target: Connected,
  flags: Flags,
): Promise<void> {
  const holder = `the command on ${hostname()} (${randomUUID().slice(0, 8)})`;
  const signal = interruptSignal();
  const deadline = Date.now() + flags.timeout;
  const ending: Job['ending'] = () =>
    signal.aborted ? 'Interrupted' : Date.now() > deadline ? 'Timed out' : undefined;
  const report: Job['report'] = { actions: [], findings: [] };
  const jobs = calls.map(({ kind, namespace = target.namespace, name, request }): Job => {
    const object = { kind, namespace, name };
    const key = journalKeyOf(object);
    const sizes = request?.goal.type === 'sizes' ? request.goal.sizes : undefined;
    return { work, object, request, sizes, key, target, flags, holder, ending, report };
  });
  try {
    for (const job of jobs.length > 1 ? await checkTogether(jobs) : jobs) await carryOutOne(job);
  } finally {
    printReport(report, flags);
  }
}
