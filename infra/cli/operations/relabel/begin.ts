import {
  differingSizes,
  functionKindOf,
  journalManifest,
  sizesOf,
  startOf,
  summaryOf,
  wayBack,
  workOf,
  type Journal,
  type Subject,
} from '../../../../functions/relabel/index.ts';
import { isConflict } from '../../../../functions/shared/kubernetes/errors.ts';
import { createInInstallNamespace } from '../../../../functions/shared/kubernetes/install-namespace.ts';
import { describe, kubectlTarget } from '../../../../functions/shared/kubernetes/objects.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { readInstallation } from '../../../cluster/installation.ts';
import { Failure } from '../../errors.ts';
import { progress } from '../../terminal.ts';
import { requestGrowth, showGrowths } from './claims.ts';
import { announce, announcePlan, type Job } from './job.ts';
import { planRelabel, type Planning } from './plan/plan.ts';
import { creationFaults, refusalsOf } from './plan/rehearsal.ts';
import { goalText, type Request } from './plan/request.ts';
import { planResize, type ResizePlan } from './resize/plan.ts';
import { sourceFindings } from './resize/source.ts';
import { readJournal } from './run.ts';

type Planned = ResizePlan & { workload: Subject };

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
async function requireWayBack({ object, target }: Job, journal: Journal): Promise<void> {
  const { plan } = journal;
  const workload = await target.cluster.get(object.kind, object.namespace, object.name);
  const isOriginal = workload?.metadata.uid === plan.workload.before.metadata.uid;
  if (journal.progress.side === 'before' || isOriginal) return;
  const [fault] = await creationFaults(target.cluster, plan, 'before');
  if (fault !== undefined)
    throw new Failure(
      `${describe(object)} cannot be rolled back: ${fault}. Leave out --abort to finish the ${workOf(plan)}.`,
    );
}

/** The plan for a request, with what a resize adds to it. Undefined if there is no such workload. */
export async function planFor(
  { object, target }: Job,
  request: Request,
): Promise<Planned | undefined> {
  const { cluster, config } = target;
  const { goal } = request;
  const workload = await cluster.get(object.kind, object.namespace, object.name);
  if (!workload) return undefined;
  if (goal.type === 'sizes' && workload.kind === 'StatefulSet')
    return { workload, ...(await planResize(cluster, workload, goal.sizes, request, config)) };
  const planning = await planRelabel(cluster, workload, request, config);
  return { workload, planning, growths: [], findings: [] };
}

/** The last checks before the first write. */
async function requireClearance(job: Job, planning: Planning): Promise<void> {
  if (job.flags.detach && planning.type === 'planned') await requireFunction(job, planning.plan);
  if (job.ending() === 'Interrupted') throw new Failure('Interrupted. Nothing was changed.');
  if (await isClusterPaused(job.target.cluster))
    throw new Failure('The namespace kubetender is paused, which stops all changes.');
}

/** Claims cannot shrink again, so the caller's right to write the journal is tried before they grow. */
async function beginResize(
  job: Job,
  { workload, planning, growths, findings }: Planned,
): Promise<void> {
  const { cluster, config } = job.target;
  if (!job.sizes || workload.kind !== 'StatefulSet') return;
  if (planning.type === 'planned') {
    const object = journalManifest(planning.plan, startOf(planning.plan, cluster.now()));
    const [refusal] = await refusalsOf(cluster, [{ verb: 'create', object }]);
    if (refusal)
      throw new Failure(`The journal cannot be written: ${refusal}. Nothing was changed.`);
  }
  await showGrowths(job, growths);
  announce(job, [...findings, ...(await sourceFindings(cluster, workload, job.sizes))]);
  if (!config.dryRun) await requestGrowth(job, workload, job.sizes);
}

async function writeJournal(job: Job, planning: Planning & { type: 'planned' }): Promise<void> {
  const { key, target, flags, holder, report } = job;
  const { plan, pods, findings } = planning;
  const start = startOf(plan, target.cluster.now(), flags.detach ? undefined : holder);
  if (target.config.dryRun || flags.detach) announcePlan(job, summaryOf(plan, start.steps, pods));
  announce(job, findings);
  if (target.config.dryRun) {
    report.journal = { plan, progress: start };
    return;
  }
  try {
    await createInInstallNamespace(target.cluster, journalManifest(plan, start));
  } catch (error) {
    if (!isConflict(error)) throw error;
    await resume(job);
  }
  progress(`The plan is in ${describe(key)}.`);
}

/** Plans the work and writes its journal. Returns whether the work needs one. */
export async function begin(job: Job, request: Request): Promise<boolean> {
  const name = describe(job.object);
  const planned = await planFor(job, request);
  // Another command may have begun meanwhile, and what was read is its work half done.
  if (planned?.planning.type !== 'planned' && (await resume(job))) return true;
  if (!planned) throw new Failure(`There is no ${name}.`);
  const { planning } = planned;
  if (planning.type === 'refused') {
    announce(job, planning.findings);
    throw new Failure('Refused. Nothing was changed.');
  }
  if (planning.type === 'nothing-to-do' && !job.sizes) {
    progress(`The pods and selector of ${name} have these labels already.`);
    announce(job, planning.findings);
    return false;
  }
  await requireClearance(job, planning);
  await beginResize(job, planned);
  if (planning.type === 'planned') await writeJournal(job, planning);
  else progress(`The claim templates of ${name} have these sizes already.`);
  return planning.type === 'planned';
}

async function resumeResize(job: Job, { plan, progress: { side } }: Journal): Promise<void> {
  const { before, after } = plan.workload;
  if (workOf(plan) !== 'resize' || before.kind !== 'StatefulSet' || side !== 'after') return;
  const sizes = differingSizes(before, sizesOf(after));
  job.sizes ??= sizes;
  announce(job, await sourceFindings(job.target.cluster, before, sizes));
}

function showRest(job: Job, { plan, progress: reached }: Journal): void {
  const { abort, forget } = job.flags;
  const next = { ...reached, ...(abort && reached.side === 'after' && wayBack(plan, reached)) };
  const steps = forget ? 'release' : next.steps.join(', ');
  const verb = next.side === 'after' ? 'Finish' : 'Roll back';
  job.report.journal = { plan, progress: reached };
  announcePlan(job, [`${verb} ${plan.request} on ${describe(job.object)}: ${steps}`]);
}

/** Whether a journal exists. It must be for the same request, if one is given. */
export async function resume(job: Job): Promise<boolean> {
  const { object, key, target, flags, request } = job;
  const journal = await readJournal(target.cluster, key);
  if (!journal) return false;
  const { plan } = journal;
  if (request && !flags.abort && goalText(request.goal) !== plan.request)
    throw new Failure(
      `${describe(object)} has another ${workOf(plan)} unfinished (${plan.request}). Finish it with "kubetender ${workOf(plan)} ${kubectlTarget(object).join(' ')}", or roll it back with --abort.`,
    );
  if (!flags.abort) await resumeResize(job, journal);
  if (flags.detach) await requireFunction(job, plan);
  if (flags.abort) await requireWayBack(job, journal);
  if (target.config.dryRun) showRest(job, journal);
  return true;
}
