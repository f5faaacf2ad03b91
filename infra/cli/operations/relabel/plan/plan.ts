import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../../../../events/config/config.ts';
import type { Finding } from '../../../../../functions/shared/chores/chore.ts';
import { distinct } from '../../../../../functions/shared/chores/findings.ts';
import type { Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import {
  describe,
  isTerminating,
  refOf,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { isPaused, sourcesOf } from '../../../../../functions/shared/settings/effective.ts';
import {
  markLabel,
  type Plan,
  type Subject,
  type Work,
} from '../../../../../functions/relabel/index.ts';
import { belongingsOf, editsFrom } from './belongings.ts';
import { impactOf } from './dependents.ts';
import { monitorFindings } from './monitors.ts';
import { overlapFaults, recordFaults, rolloutFaults, standingFaults } from './refusals.ts';
import { creationFaults, writeFaults } from './rehearsal.ts';
import { faultsOf, targetOf, wishText, type Request, type Wish } from './request.ts';
import { recorded, rewriteRevisions, rewriteWorkload } from './rewrite.ts';
import { takeSurvey } from './survey.ts';
import { untakenChanges } from './untaken.ts';

export type Planning =
  | { type: 'planned'; plan: Plan; pods: number; findings: Finding[] }
  | { type: 'refused'; findings: Finding[] }
  | { type: 'nothing-to-do'; findings: Finding[] };

/** A ConfigMap holds 1 MiB, and the progress needs a little of it. */
const largestPlan = 1_000_000;

export function refuse(
  workload: Subject,
  work: Work,
  faults: string[],
  findings: Finding[] = [],
): Planning {
  const refusals = faults.map((fault): Finding => ({
    reason: work === 'resize' ? 'ResizeRefused' : 'RelabelRefused',
    object: refOf(workload),
    message: `${describe(workload)} cannot be ${work === 'resize' ? 'resized' : 'relabelled'}: ${fault}.`,
  }));
  return { type: 'refused', findings: distinct([...findings, ...refusals]) };
}

function mergedRevisions({ revisions }: Plan): Finding[] {
  return revisions
    .filter(({ after }) => !after)
    .map(({ before }) => ({
      reason: 'RevisionMerged',
      object: refOf(before),
      message: `${describe(before)} differs from the current revision only in these labels, and leaves the history.`,
    }));
}

/** Whether the workload has all that was wished for, so that creating it again would gain nothing. */
export function isFulfilled(workload: Subject, wish: Wish): boolean {
  const before = recorded(workload);
  return isDeepStrictEqual(before.spec, rewriteWorkload(before, targetOf(before, wish), wish).spec);
}

/** Works out a whole relabel, and has the cluster check it. It writes nothing. */
export async function planRelabel(
  cluster: Cluster,
  workload: Subject,
  request: Request,
  config: Config,
): Promise<Planning> {
  const { wish } = request;
  const work = wish.type === 'sizes' ? 'resize' : 'relabel';
  const target = targetOf(workload, wish);
  const named = wish.type === 'changes' ? wish.assignments.map(([key]) => key) : [];
  const invalid = faultsOf(target, workload, named);
  if (invalid.length > 0) return refuse(workload, work, invalid);
  const { manifest, release = [] } = wish.type === 'manifest' ? wish : {};
  const untaken =
    workload.kind === 'StatefulSet' && manifest?.kind === 'StatefulSet'
      ? untakenChanges(workload, manifest)
      : [];
  if (untaken.some(({ reason }) => reason === 'RelabelRefused'))
    return refuse(workload, work, [], untaken);
  if (isFulfilled(workload, wish)) return { type: 'nothing-to-do', findings: untaken };
  const barred = standingFaults(workload, request.gitOpsSuspended);
  if (barred.length > 0) return refuse(workload, work, barred);

  const survey = await takeSurvey(cluster, workload, work);
  const namespace = survey.namespaces.find(
    ({ metadata }) => metadata.name === workload.metadata.namespace,
  );
  if (!namespace || isTerminating(namespace))
    return refuse(workload, work, ['its namespace is being deleted']);
  if (isPaused(sourcesOf(workload, namespace, config)))
    return refuse(workload, work, [
      'it or its namespace is paused. Remove kubetender.io/paused first',
    ]);

  const id = randomBytes(4).toString('hex');
  const before = recorded(workload);
  const pair = { before, after: rewriteWorkload(before, target, wish) };
  const impact = impactOf(survey, target, request.dependents, { [markLabel]: id });
  const podEdits = survey.pods.map(
    ({ metadata }) => [metadata.uid, editsFrom(metadata.labels, target.edits)] as const,
  );
  const plan: Plan = {
    version: 1,
    id,
    request: wishText(wish),
    namespaceUid: namespace.metadata.uid,
    workload: pair,
    revisions: rewriteRevisions(survey.revisions, pair, target, wish),
    edits: target.edits,
    podEdits: Object.fromEntries(
      podEdits.filter(([, edits]) => !isDeepStrictEqual(edits, target.edits)),
    ),
    belongings: belongingsOf(survey, pair),
    dependents: impact.dependents,
    policyDelay: request.policyDelay,
  };
  const faults = [
    ...rolloutFaults(survey, work),
    ...overlapFaults(survey, plan),
    ...recordFaults(survey, plan),
    ...impact.faults,
  ];
  if (Buffer.byteLength(JSON.stringify(plan)) > largestPlan)
    faults.push('its journal would not fit into a ConfigMap. Lower its revisionHistoryLimit');
  const monitors =
    work === 'relabel' ? await monitorFindings(cluster, plan, survey.selecting, release) : [];
  const findings = [...untaken, ...impact.findings, ...monitors];
  if (faults.length > 0) return refuse(workload, work, faults, findings);

  const rehearsed = await Promise.all([
    creationFaults(cluster, plan, 'after'),
    writeFaults(cluster, plan, survey),
  ]);
  if (rehearsed.flat().length > 0) return refuse(workload, work, rehearsed.flat());
  return {
    type: 'planned',
    plan,
    pods: survey.pods.length,
    findings: distinct([...findings, ...mergedRevisions(plan)]),
  };
}
