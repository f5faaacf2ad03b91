import {
  differingSizes,
  functionKindOf,
  journalManifest,
  parseJournal,
  sizesOf,
  startOf,
  summaryOf,
  wayBack,
  workOf,
  type Journal,
  type Subject,
} from '../../../../functions/relabel/index.ts';
import { planRelabel } from './plan/plan.ts';
import { creationFaults, dryRun } from './plan/rehearsal.ts';
import { wishText, type Request } from './plan/request.ts';
import { planResize, type ResizePlan } from './resize/plan.ts';
import { sourceFindings } from './resize/source.ts';
import { isConflict } from '../../../../functions/shared/kubernetes/errors.ts';
import { createInInstallNamespace } from '../../../../functions/shared/kubernetes/install-namespace.ts';
import { describe, kubectlTarget } from '../../../../functions/shared/kubernetes/objects.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { readInstallation } from '../../../cluster/installation.ts';
import { Failure } from '../../errors.ts';
import { progress } from '../../terminal.ts';
import { requestGrowth, showGrowths } from './claims.ts';
import { announce, type Job } from './job.ts';

async function requireFunction({ target }: Job, { belongings }: Journal['plan']): Promise<void> {
  const installation = await readInstallation(target.cluster);
  if (!installation?.config.chores.includes('relabel') || installation.config.dryRun) {
    throw new Failure(
      'No relabel function is at work in this cluster, so nothing would finish the journal. Leave out --detach.',
    );
  }
  const barred = belongings.find((belonging) => !functionKindOf(belonging));
  if (barred)
    throw new Failure(
      `The workload owns ${describe(barred.object)}, which the relabel function may not touch. Leave out --detach.`,
    );
}

/** A rollback cannot be turned round, so it must not begin if the old objects would be turned away. */
async function requireWayBack(
  { object, target }: Job,
  { plan, progress: reached }: Journal,
): Promise<void> {
  const workload = await target.cluster.get(object.kind, object.namespace, object.name);
  if (reached.side === 'before' || workload?.metadata.uid === plan.workload.before.metadata.uid)
    return;
  const [fault] = await creationFaults(target.cluster, plan, 'before');
  if (fault !== undefined)
    throw new Failure(
      `${describe(object)} cannot be rolled back: ${fault}. Leave out --abort to finish the ${workOf(plan)}.`,
    );
}

/** Claims cannot shrink again, so the caller's right to write the journal is tried before they grow. */
async function rehearseJournal({ target }: Job, plan: Journal['plan']): Promise<void> {
  const object = journalManifest(plan, startOf(plan, target.cluster.now()));
  const answer = await dryRun(target.cluster, { verb: 'create', object });
  if (typeof answer === 'string')
    throw new Failure(`The journal cannot be written: ${answer}. Nothing was changed.`);
}

/** The plan for a request, with what a resize adds to it. Undefined if there is no such workload. */
export async function planFor(
  { object, target: { cluster, config } }: Job,
  request: Request,
): Promise<(ResizePlan & { workload: Subject }) | undefined> {
  const workload = await cluster.get(object.kind, object.namespace, object.name);
  if (!workload) return undefined;
  if (request.wish.type === 'sizes' && workload.kind === 'StatefulSet')
    return {
      workload,
      ...(await planResize(cluster, workload, request.wish.sizes, request, config)),
    };
  const planning = await planRelabel(cluster, workload, request, config);
  return { workload, planning, growths: [], findings: [] };
}

/** Plans the work and writes its journal. Returns whether there is a journal to work on. */
export async function begin(job: Job, request: Request): Promise<boolean> {
  const { object, key, target, flags, holder, report } = job;
  const { cluster, config } = target;
  const { wish } = request;
  const planned = await planFor(job, request);
  // Another command may have begun meanwhile, and what was read is its work half done.
  if (planned?.planning.type !== 'planned' && (await resume(job, request))) return true;
  if (!planned) throw new Failure(`There is no ${describe(object)}.`);
  const { workload, planning } = planned;
  if (planning.type === 'refused') {
    announce(job, [], planning.findings);
    throw new Failure('Refused. Nothing was changed.');
  }
  if (planning.type === 'nothing-to-do' && wish.type !== 'sizes') {
    progress(`The pods and selector of ${describe(object)} have these labels already.`);
    announce(job, [], planning.findings);
    return false;
  }

  if (flags.detach && planning.type === 'planned') await requireFunction(job, planning.plan);
  if (job.ending() === 'Interrupted') throw new Failure('Interrupted. Nothing was changed.');
  if (await isClusterPaused(cluster))
    throw new Failure('The namespace kubetender is paused, which stops all changes.');
  if (wish.type === 'sizes' && workload.kind === 'StatefulSet') {
    if (planning.type === 'planned') await rehearseJournal(job, planning.plan);
    await showGrowths(job, planned.growths);
    announce(
      job,
      [],
      [...planned.findings, ...(await sourceFindings(cluster, workload, wish.sizes))],
    );
    if (!config.dryRun) await requestGrowth(job, workload, wish.sizes);
  }
  if (planning.type === 'nothing-to-do') {
    progress(`The claim templates of ${describe(object)} have these sizes already.`);
    return false;
  }

  const { plan, pods, findings } = planning;
  const start = startOf(plan, target.cluster.now(), flags.detach ? undefined : holder);
  const summary = config.dryRun || flags.detach ? summaryOf(plan, start.steps, pods) : [];
  announce(job, summary, findings);
  if (config.dryRun) {
    report.journal = { plan, progress: start };
    return false;
  }
  try {
    await createInInstallNamespace(cluster, journalManifest(plan, start));
  } catch (error) {
    if (!isConflict(error)) throw error;
    await resume(job, request);
  }
  progress(`The plan is in ${describe(key)}.`);
  return true;
}

/** Whether a journal exists. It must be for the same request, if one is given. */
export async function resume(job: Job, request: Request | undefined): Promise<boolean> {
  const { object, key, target, flags, report } = job;
  const reading = parseJournal(await target.cluster.get('ConfigMap', key.namespace, key.name));
  if (reading.state === 'absent') return false;
  if (reading.state === 'unreadable')
    throw new Failure(
      `The journal ${describe(key)} ${reading.problem}. Finish it with the kubetender that wrote it.`,
    );
  const { plan, progress: reached } = reading.value;
  if (request && !flags.abort && wishText(request.wish) !== plan.request) {
    throw new Failure(
      `${describe(object)} has another ${workOf(plan)} unfinished (${plan.request}). Finish it with "kubetender ${workOf(plan)} ${kubectlTarget(object).join(' ')}", or roll it back with --abort.`,
    );
  }
  if (
    workOf(plan) === 'resize' &&
    plan.workload.before.kind === 'StatefulSet' &&
    reached.side === 'after' &&
    !flags.abort
  ) {
    job.sizes = differingSizes(plan.workload.before, sizesOf(plan.workload.after));
    announce(job, [], await sourceFindings(target.cluster, plan.workload.before, job.sizes));
  }
  if (flags.detach) await requireFunction(job, plan);
  if (flags.abort) await requireWayBack(job, reading.value);
  if (target.config.dryRun) {
    const next =
      flags.abort && reached.side === 'after' ? { ...reached, ...wayBack(plan, reached) } : reached;
    const steps = flags.forget ? ['release'] : next.steps;
    report.journal = { plan, progress: reached };
    announce(job, [
      `${next.side === 'after' ? 'Finish' : 'Roll back'} ${plan.request} on ${describe(object)}: ${steps.join(', ')}`,
    ]);
  }
  return true;
}
