import type { Finding } from '../../../../../functions/shared/chores/chore.ts';
import {
  describe,
  refOf,
  type KubeObject,
  type Labels,
  type LabelSelector,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  matchesSelector,
  selectorText,
} from '../../../../../functions/shared/kubernetes/selectors.ts';
import {
  dependentKinds,
  dependentSites,
  labelsAt,
  placementSites,
  templateIn,
  tidy,
  type Dependent,
  type Site,
} from '../../../../../functions/relabel/index.ts';
import { moveFor, type Move, type PodStages } from './moves.ts';
import type { Request, Target } from './request.ts';
import type { Survey } from './survey.ts';

export interface Impact {
  dependents: Dependent[];
  findings: Finding[];
  faults: string[];
}

type Effect = 'lose' | 'gain' | 'briefly lose' | 'briefly gain';

function effectOn(selector: LabelSelector, stages: PodStages[]): Effect | undefined {
  const states = stages.map((pod) =>
    [pod.before, pod.both, pod.after].map((labels) => matchesSelector(selector, labels)),
  );
  if (states.some(([before, , after]) => before && !after)) return 'lose';
  if (states.some(([before, , after]) => !before && after)) return 'gain';
  const brief = states.find(([before, both]) => before !== both);
  return brief && (brief[0] ? 'briefly lose' : 'briefly gain');
}

type Affected = Site & { effect: Effect; text: string };

/** What is known of a relabel, with its impact so far. */
interface Assessment extends Impact {
  survey: Survey;
  target: Target;
  mode: Request['dependents'];
  mark: Labels;
  stages: PodStages[];
}

const isBrief = ({ effect }: Affected): boolean => effect.startsWith('briefly');

function affectedAmong(sites: Site[], { survey: { namespace }, stages }: Assessment): Affected[] {
  return sites.flatMap((site) => {
    const effect = namespace && site.reaches(namespace) && effectOn(site.selector, stages);
    return effect ? { ...site, effect, text: `(${selectorText(site.selector)})` } : [];
  });
}

function warn({ findings }: Impact, object: KubeObject, message: string, isStale = false): void {
  const reason = isStale ? 'StalePlacementRule' : 'DependentAffected';
  findings.push({ reason, object: refOf(object), message });
}

/** How a selector moves along, if it is to. One that cannot is a fault. */
function move(name: string, site: Affected, assessment: Assessment): Move | undefined {
  const { survey, target, mode, mark, stages, faults } = assessment;
  if (mode !== 'update' || site.effect !== 'lose') return undefined;
  const reached = new Set(survey.namespaces.filter(site.reaches).map((one) => one.metadata.name));
  const others = survey.neighbours.filter(({ namespace }) => reached.has(namespace));
  const result = moveFor(site.selector, target, mark, stages, others);
  if (typeof result !== 'string') return result;
  faults.push(
    `${name} ${site.text} cannot move along: ${result}. Change it by hand first, or use --leave-dependents`,
  );
  return undefined;
}

function assessDependent(object: KubeObject, assessment: Assessment): void {
  const { survey, mode, faults, dependents } = assessment;
  const moves = affectedAmong(dependentSites(object), assessment).flatMap((site) => {
    // Pods have old and new labels at once only while dependents are moved.
    if (isBrief(site) && mode !== 'update') return [];
    const would = `${describe(object)} ${site.text} would ${site.effect} the pods`;
    if (isBrief(site)) faults.push(`${would}, while they have old and new labels`);
    const moved = move(describe(object), site, assessment);
    if (!moved) warn(assessment, object, `${would} of ${describe(survey.workload)}.`);
    return moved ? { path: site.path, before: tidy(site.selector), ...moved } : [];
  });
  const kind = dependentKinds.find((one) => one === object.kind);
  const { managedFields = [] } = object.metadata;
  if (kind && moves.length > 0)
    dependents.push({ object: { ...refOf(object), kind }, managedFields, moves });
}

function assessOwnPlacement(assessment: Assessment): void {
  const { mode, survey } = assessment;
  const { workload } = survey;
  const name = `A placement rule of ${describe(workload)}`;
  const sites = placementSites(workload.metadata.namespace, templateIn(workload).spec);
  for (const site of affectedAmong(sites, assessment).filter((one) => !isBrief(one))) {
    if (mode === 'refuse' || site.effect === 'gain')
      warn(assessment, workload, `${name} ${site.text} would ${site.effect} its own pods.`);
    else move(name, site, assessment);
  }
}

/** The rules of running pods and of other workloads, which no relabel changes. */
function assessOtherPlacement(assessment: Assessment): void {
  const { workload, pods, neighbours } = assessment.survey;
  const sites = pods.flatMap((pod) => placementSites(workload.metadata.namespace, pod.spec));
  for (const one of [{ name: describe(workload), isPod: true, sites }, ...neighbours]) {
    for (const site of affectedAmong(one.sites, assessment).filter((each) => !isBrief(each))) {
      const would = `${one.name} ${site.text} would ${site.effect} the pods of ${describe(workload)}.`;
      const message = one.isPod
        ? `A placement rule in the running pods of ${would} It stays as it is until they are replaced.`
        : `A placement rule of ${would} Change it yourself, for that restarts its pods.`;
      warn(assessment, workload, message, one.isPod);
    }
  }
}

/** Which Services, budgets, policies and placement rules gain or lose the pods, and which of them move. */
export function impactOf(
  survey: Survey,
  target: Target,
  mode: Request['dependents'],
  mark: Labels,
): Impact {
  const stages = [templateIn(survey.workload), ...survey.pods].map(({ metadata }) => ({
    before: metadata?.labels ?? {},
    both: labelsAt('both', metadata?.labels, target.edits),
    after: labelsAt('after', metadata?.labels, target.edits),
  }));
  const impact: Impact = { dependents: [], findings: [], faults: [] };
  const assessment = { ...impact, survey, target, mode, mark, stages };
  for (const object of survey.selecting) assessDependent(object, assessment);
  assessOwnPlacement(assessment);
  assessOtherPlacement(assessment);
  if (mode === 'refuse' && impact.findings.length > 0)
    impact.faults.push(
      'others select its pods by these labels. Move them along with --update-dependents, or accept the change with --leave-dependents',
    );
  return impact;
}
