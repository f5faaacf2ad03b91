// The one path by which a cluster, listed or tagged, is enrolled, mended and taken out again.
import { isDeepStrictEqual } from 'node:util';
import type { Cluster as Described } from '@aws-sdk/client-eks';
import { configForCluster } from '../../events/config/config.ts';
import { accessTo, describeCluster } from '../shared/aws/clients/eks.ts';
import type { Enrolment } from '../shared/aws/clients/enrolments.ts';
import { ignoring } from '../shared/aws/clients/options.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { hasTags, isInstalled, listedAs } from '../shared/aws/membership.ts';
import { enqueue } from '../shared/aws/platform.ts';
import { UnreachableError } from '../shared/kubernetes/errors.ts';
import { shortHash } from '../shared/kubernetes/records.ts';
import { tendsHold } from '../shared/runtime/end-holds.ts';
import { deleteEntry, eks, onceKnown, roleNames } from './access-entries.ts';
import { withLock } from './lock.ts';
import { announceAction, announceProblem, lackOf, log, type Problem } from './outcomes.ts';
import { endpointLack, type Lack } from './readiness.ts';
import { readRecord, withRecord, type ClusterRecord } from './record.ts';
import { settings } from './settings.ts';
import { isRollback, isStackGoing } from './stack-status.ts';
import { disconnect, planEnrolment, removeManifests, type Reading } from './steps.ts';

export interface Occasion extends Reading {
  /** CloudFormation waits for the result, so a lock is waited for and not left to the next run. */
  waits: boolean;
  /** The cluster must go whatever its tags say, and there may be no later run. */
  isRemoval?: boolean;
  /** A run may have been killed here. */
  isLocked?: boolean;
  /** Why the cluster counts as silent, if it does. */
  silence?: Lack;
}

export interface Result {
  problem?: Problem;
  /** What ended the work. The problem has it in words. */
  error?: unknown;
}

const hashOf = (problem?: Problem): string | undefined =>
  problem && shortHash(JSON.stringify(problem));

async function report(name: string, record: ClusterRecord, result: Result): Promise<Result> {
  const announced = hashOf(result.problem);
  if (record.current()?.announced === announced) return result;
  if (result.problem) await announceProblem(name, result.problem);
  await record.update({ announced });
  return result;
}

function resultOf(lacks: Lack[], { silence }: Occasion): Result {
  if (lacks.length > 0) return { problem: { reason: 'ClusterNotReady', lacks } };
  return silence ? { problem: { reason: 'AuditSilent', lacks: [silence] } } : {};
}

function failure(error: unknown, described?: Described): Result {
  const shutOut = error instanceof UnreachableError && described && endpointLack(described);
  const lacks = shutOut ? [lackOf(error), shutOut] : [lackOf(error)];
  return { error, problem: { reason: 'ClusterNotReady', lacks } };
}

/** What it takes to undo an enrolment. A cluster's certificate authority changes with a rotation. */
function factsToRecord(
  name: string,
  described: Described,
): Pick<Enrolment, 'access' | 'roles' | 'isDryRun'> {
  const isDryRun = configForCluster(installedConfig(), name).dryRun || undefined;
  return { access: accessTo(described), roles: roleNames(), isDryRun };
}

async function enrol(
  name: string,
  described: Described,
  record: ClusterRecord,
  occasion: Occasion,
): Promise<Result> {
  const { roles = [], access, enrolledAt } = record.current() ?? {};
  const { steps, lacks, isBarred } = await planEnrolment(name, described, roles, occasion);
  if (isBarred) return resultOf(lacks, occasion);
  const facts = factsToRecord(name, described);
  // Where nothing is missing and nothing installed, the entries are those that release 0.1 declared.
  // If its upgrade is rolled back, they must stay.
  const isOurs = steps.length > 0 || access !== undefined || isInstalled(installedConfig(), name);
  if (isOurs) await record.update({ ...facts, roles: [...new Set([...roleNames(), ...roles])] });
  const made = new Set<string>();
  for (const step of steps) {
    occasion.signal.throwIfAborted();
    const lack = await step.run(occasion.signal);
    if (lack) lacks.push(lack);
    else made.add(step.part);
  }
  if (isOurs) await record.update(facts);
  if (made.size > 0 || !enrolledAt) await announceEnrolment(name, made, record);
  return resultOf(lacks, occasion);
}

async function announceEnrolment(
  name: string,
  made: Set<string>,
  record: ClusterRecord,
): Promise<void> {
  // Makes up for what was missed meanwhile, once the new entries work.
  const body = JSON.stringify({ cluster: name });
  await enqueue('sweep', [{ body, group: name, delaySeconds: 60 }]);
  const parts = made.size > 0 ? `: made or mended its ${[...made].join(', ')}` : '';
  await announceAction(name, 'ClusterEnrolled', `Enrolled the cluster ${name}${parts}.`);
  await record.update({ enrolledAt: new Date().toISOString(), keepsHold: undefined });
}

/** Only a withdrawal that someone meant ends a hold, and only if the stack was tending it. */
async function mustKeepHold(name: string, { isDryRun, keepsHold }: Enrolment): Promise<boolean> {
  const config = installedConfig();
  if (keepsHold ?? !tendsHold({ ...config, dryRun: isDryRun ?? false })) return true;
  return listedAs(config, name)?.external === true || isRollback();
}

async function unenrol(
  name: string,
  described: Described | undefined,
  record: ClusterRecord,
  { signal, isRemoval }: Occasion,
): Promise<Result> {
  const enrolment = record.current();
  let result: Result = {};
  if (enrolment?.access) {
    const access = described?.endpoint ? accessTo(described) : enrolment.access;
    const keepsHold = await mustKeepHold(name, enrolment);
    await record.update({ enrolledAt: undefined, keepsHold: keepsHold || undefined });
    await disconnect(name, enrolment.roles ?? []);
    await record.update({ roles: undefined });
    let rest = '';
    try {
      if (await removeManifests(name, access, { signal, keepsHold }))
        rest = ' Its hold stays: kubetender uninstall ends it.';
    } catch (error) {
      // The installer keeps its entry, so that a later run can finish.
      if (!isRemoval || !(error instanceof UnreachableError)) throw error;
      result = failure(error);
      rest =
        ' It does not answer, so its manifests and hold stay: run kubetender uninstall --stack-is-gone.';
    }
    await deleteEntry(name, settings().roleArn);
    await announceAction(name, 'ClusterUnenrolled', `Took the cluster ${name} out.${rest}`);
  }
  await record.remove();
  return result;
}

/**
 * What EKS says of a cluster that is, or may be, served. A refusal is an error for one that is
 * enrolled: taken for a missing tag, it would end the protection of the cluster's disks.
 */
async function describe(
  name: string,
  enrolment: Enrolment | undefined,
  { signal }: Reading,
): Promise<Described | undefined> {
  const config = installedConfig();
  const listed = listedAs(config, name);
  if (listed ? listed.external : !config.aws.discover) return undefined;
  if (listed) return onceKnown(signal, () => describeCluster(name, eks));
  return describeCluster(name, eks).catch((error: unknown) => {
    if (enrolment) throw error;
    ignoring('AccessDeniedException')(error);
    log.warn('A policy hides the tags of a cluster', { cluster: name });
    return undefined;
  });
}

function isWanted(name: string, { tags }: Described, { isRemoval }: Occasion): boolean {
  const config = installedConfig();
  return !isRemoval && (listedAs(config, name) !== undefined || hasTags(config, tags));
}

function isUpToDate(name: string, described: Described, enrolment?: Enrolment): boolean {
  if (!enrolment?.enrolledAt) return false;
  const { access, roles, isDryRun } = enrolment;
  return !access || isDeepStrictEqual({ access, roles, isDryRun }, factsToRecord(name, described));
}

/** The result, if nothing is to be written. A fleet at rest thus takes no lock. */
async function atRest(name: string, occasion: Occasion): Promise<Result | undefined> {
  const enrolment = await readRecord(name);
  const described = await describe(name, enrolment, occasion);
  if (!described || !isWanted(name, described, occasion)) return enrolment ? undefined : {};
  if (described.status === 'CREATING') return {};
  let result: Result;
  try {
    const plan = await planEnrolment(name, described, enrolment?.roles ?? [], occasion);
    const isInOrder = plan.steps.length === 0 && isUpToDate(name, described, enrolment);
    if (!plan.isBarred && !isInOrder) return undefined;
    result = resultOf(plan.lacks, occasion);
  } catch (error) {
    result = failure(error, described);
  }
  return enrolment?.announced === hashOf(result.problem) ? result : undefined;
}

/** Brings one cluster to the wanted state, from whatever state it is in. */
export async function reconcile(name: string, occasion: Occasion): Promise<Result> {
  const settled = !occasion.waits && !occasion.isLocked && (await atRest(name, occasion));
  if (settled) return settled;
  async function change(record: ClusterRecord, locked: Occasion): Promise<Result> {
    const described = await describe(name, record.current(), locked);
    const wanted = described && isWanted(name, described, locked) ? described : undefined;
    if (wanted && (await isStackGoing())) return {};
    try {
      if (!wanted) return await unenrol(name, described, record, locked);
      return await report(name, record, await enrol(name, wanted, record, locked));
    } catch (error) {
      // The run is out of time, which says nothing about this cluster.
      occasion.signal.throwIfAborted();
      return report(name, record, failure(error, wanted));
    }
  }
  const result = await withLock(name, occasion, (signal) =>
    withRecord(name, (record) => change(record, { ...occasion, signal })),
  );
  return result ?? {};
}
