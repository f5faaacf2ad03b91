import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import {
  differingSizes,
  journalKeyOf,
  sizesOf,
  type Work,
} from '../../../../functions/relabel/index.ts';
import { isFulfilled } from './plan/plan.ts';
import { type Request } from './plan/request.ts';
import { giveUpLease, readJournal, runJournal } from './run.ts';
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

const wayOn = ({ work }: Job): string =>
  `Run the command again to finish the ${work}, or with --abort to roll it back.`;

async function follow(job: Job, request: Request | undefined): Promise<void> {
  const { object, key, target, flags, holder, report } = job;
  const journal = await readJournal(target.cluster, key);
  const run = await runJournal(target, key, {
    holder,
    order: flags.abort ? 'abort' : flags.forget ? 'forget' : undefined,
    mustStop: () => job.ending() !== undefined,
    onProgress: progress,
  }).catch((cause: unknown) => {
    throw new Failure(`${messageOf(cause)}\n${wayOn(job)}`, { cause });
  });
  report.actions.push(
    ...run.actions.filter(({ reason }) => flags.output === 'json' || reason !== 'RelabelStep'),
  );
  report.findings.push(...run.findings);
  if (run.ending !== 'closed') {
    await giveUpLease(target.cluster, key, holder);
    throw new Failure(`${job.ending() ?? 'Stopped'}. ${wayOn(job)}`);
  }

  // Another worker may have done the work, or undone it, so the workload has the last word.
  const side =
    flags.abort || (!request && journal?.progress.side === 'before') ? 'before' : 'after';
  const manifest = journal?.plan.workload[side];
  const wish = manifest ? { type: 'manifest' as const, manifest } : request?.wish;
  const workload = await target.cluster.get(object.kind, object.namespace, object.name);
  const isResized =
    !manifest || !workload || differingSizes(workload, sizesOf(manifest)).size === 0;
  if (!flags.forget && !(workload && isResized && (!wish || isFulfilled(workload, wish)))) {
    throw new Failure(
      `${describe(object)} does not have its ${side === 'after' ? 'new' : 'old'} ${job.work === 'resize' ? 'sizes' : 'labels'}: the work was called off or undone.`,
    );
  }
  if (!run.actions.some(({ reason }) => reason !== 'RelabelStep'))
    progress(`The journal of ${describe(object)} is closed.`);
}

async function carryOutOne(job: Job): Promise<void> {
  const { object, target, flags, request } = job;
  const isResumed = await resume(job, request);
  if (!isResumed && (flags.abort || flags.forget))
    throw new Failure(`${describe(object)} has no unfinished ${job.work}.`);
  if (!isResumed && !request) {
    const hint =
      job.work === 'resize'
        ? 'a size, such as data=200Gi'
        : 'labels, such as tier=front or tier-, or -f';
    throw new UsageError(`${describe(object)} has no unfinished ${job.work}. Give ${hint}.`);
  }
  const hasJournal = isResumed || (request !== undefined && (await begin(job, request)));
  if (target.config.dryRun || flags.detach) return;
  if (hasJournal) await follow(job, request);

  const sizes = request?.wish.type === 'sizes' ? request.wish.sizes : job.sizes;
  if (!sizes || flags.abort || flags.forget) return;
  const set = await target.cluster.get('StatefulSet', object.namespace, object.name);
  if (!set) throw new Failure(`${describe(object)} was deleted meanwhile.`);
  await awaitGrowth(job, set, sizes);
}

/** Of a release's workloads, those that run. If one is refused, none is touched. */
async function checkTogether(jobs: Job[]): Promise<Job[]> {
  const running: Job[] = [];
  let isRefused = false;
  for (const job of jobs) {
    const { object, key, target, request } = job;
    const hasJournal = (await readJournal(target.cluster, key)) !== undefined;
    const planning = request && !hasJournal ? (await planFor(job, request))?.planning : undefined;
    if (hasJournal || planning) running.push(job);
    else progress(`There is no ${describe(object)} yet, so it needs no relabel.`);
    if (planning?.type !== 'refused') continue;
    announce(job, [], planning.findings);
    isRefused = true;
  }
  if (isRefused) throw new Failure('Refused. Nothing was changed.');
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
    return { work, object, request, key, target, flags, holder, ending, report };
  });
  try {
    for (const job of jobs.length > 1 ? await checkTogether(jobs) : jobs) await carryOutOne(job);
  } finally {
    printReport(report, flags);
  }
}
