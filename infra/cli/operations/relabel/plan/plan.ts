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
import { markLabel, type Plan, type Subject } from '../../../../../functions/relabel/index.ts';
import { belongingsOf, editsFrom } from './belongings.ts';
import { impactOf, type Impact } from './dependents.ts';
import { monitorFindings } from './monitors.ts';
import {
  handMadeFaults,
  overlapFaults,
  recordFaults,
  rolloutFaults,
  sharingFaults,
  standingFaults,
} from './refusals.ts';
import { creationFaults, writeFaults } from './rehearsal.ts';
import { faultsOf, targetOf, goalText, type Request, type Goal } from './request.ts';
import { recorded, rewriteRevisions, rewriteWorkload } from './rewrite.ts';
import { takeSurvey, type Survey } from './survey.ts';
import { untakenChanges } from './untaken.ts';

export type Planning =
  | { type: 'planned'; plan: Plan; pods: number; findings: Finding[] }
  | { type: 'refused'; findings: Finding[] }
  | { type: 'nothing-to-do'; findings: Finding[] };

/** A ConfigMap holds 1 MiB, and the progress needs a little of it. */
const largestPlan = 1_000_000;

export const pausedFault = 'it or its namespace is paused. Remove kubetender.io/paused first';

export function refuse(
  workload: Subject,
  goal: Goal,
  faults: string[],
  more: Finding[] = [],
): Planning {
  const isResize = goal.type === 'sizes';
  const refusals = faults.map((fault): Finding => ({
    reason: isResize ? 'ResizeRefused' : 'RelabelRefused',
    object: refOf(workload),
    message: `${describe(workload)} cannot be ${isResize ? 'resized' : 'relabelled'}: ${fault}.`,
  }));
  return { type: 'refused', findings: distinct([...more, ...refusals]) };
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

/** Whether the workload has all that was asked for, so that creating it again would gain nothing. */
export function isFulfilled(workload: Subject, goal: Goal): boolean {
  const before = recorded(workload);
  return isDeepStrictEqual(before.spec, rewriteWorkload(before, targetOf(before, goal), goal).spec);
}

/** The answer, if the workload and the request alone give one. */
function answerAtOnce(workload: Subject, { goal, gitOpsSuspended }: Request): Planning | undefined {
  const invalid = faultsOf(targetOf(workload, goal), workload, goal);
  if (invalid.length > 0) return refuse(workload, goal, invalid);
  const untaken = untakenChanges(workload, goal);
  if (untaken.some(({ reason }) => reason === 'RelabelRefused'))
    return refuse(workload, goal, [], untaken);
  if (isFulfilled(workload, goal)) return { type: 'nothing-to-do', findings: untaken };
  const barred = standingFaults(workload, gitOpsSuspended);
  return barred.length > 0 ? refuse(workload, goal, barred) : undefined;
}

function draftPlan(
  survey: Survey,
  request: Request,
  namespaceUid: string,
  config: Config,
): Impact & { plan: Plan } {
  const { goal, policyDelay } = request;
  const id = randomBytes(4).toString('hex');
  const before = recorded(survey.workload);
  const target = targetOf(before, goal);
  const workload = { before, after: rewriteWorkload(before, target, goal) };
  const impact = impactOf(survey, target, request.dependents, { [markLabel]: id });
  const podEdits = survey.pods
    .map(({ metadata }) => [metadata.uid, editsFrom(metadata.labels, target.edits)] as const)
    .filter(([, edits]) => !isDeepStrictEqual(edits, target.edits));
  const plan: Plan = {
    version: 1,
    id,
    request: goalText(goal),
    namespaceUid,
    workload,
    revisions: rewriteRevisions(survey.revisions, workload, target, goal),
    edits: target.edits,
    podEdits: Object.fromEntries(podEdits),
    belongings: belongingsOf(survey, workload, config),
    dependents: impact.dependents,
    policyDelay,
  };
  if (Buffer.byteLength(JSON.stringify(plan)) > largestPlan)
    impact.faults.push(
      'its journal would not fit into a ConfigMap. Lower its revisionHistoryLimit',
    );
  return { ...impact, plan };
}

/** Works out a whole relabel, and has the cluster check it. It writes nothing. */
export async function planRelabel(
  cluster: Cluster,
  workload: Subject,
  request: Request,
  config: Config,
): Promise<Planning> {
  const answer = answerAtOnce(workload, request);
  if (answer) return answer;
  const { goal } = request;
  const work = goal.type === 'sizes' ? 'resize' : 'relabel';
  const survey = await takeSurvey(cluster, workload, work);
  const { namespace } = survey;
  if (!namespace || isTerminating(namespace))
    return refuse(workload, goal, ['its namespace is being deleted']);
  if (isPaused(sourcesOf(workload, namespace, config)))
    return refuse(workload, goal, [pausedFault]);

  const { plan, ...impact } = draftPlan(survey, request, namespace.metadata.uid, config);
  const faults = [
    ...rolloutFaults(survey, work),
    ...overlapFaults(survey, plan),
    ...recordFaults(survey, plan),
    ...handMadeFaults(survey, plan),
    ...sharingFaults(survey, plan),
    ...impact.faults,
  ];
  const monitors = await monitorFindings(cluster, plan, survey.selecting, goal);
  const findings = [...untakenChanges(workload, goal), ...impact.findings, ...monitors];
  if (faults.length > 0) return refuse(workload, goal, faults, findings);

  const rehearsals = [creationFaults(cluster, plan, 'after'), writeFaults(cluster, plan, survey)];
  const refusals = (await Promise.all(rehearsals)).flat();
  if (refusals.length > 0) return refuse(workload, goal, refusals);
  const all = distinct([...findings, ...mergedRevisions(plan)]);
  return { type: 'planned', plan, pods: survey.pods.length, findings: all };
}
