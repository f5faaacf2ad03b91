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
import { moveFor, type Move, type Passage } from './moves.ts';
import type { Request, Target } from './request.ts';
import type { Survey } from './survey.ts';

export interface Impact {
  dependents: Dependent[];
  findings: Finding[];
  faults: string[];
}

type Effect = 'lose' | 'gain' | 'briefly lose' | 'briefly gain';

function effectOn(selector: LabelSelector, passages: Passage[]): Effect | undefined {
  const states = passages.map((pod) =>
    [pod.before, pod.both, pod.after].map((labels) => matchesSelector(selector, labels)),
  );
  if (states.some(([before, , after]) => before && !after)) return 'lose';
  if (states.some(([before, , after]) => !before && after)) return 'gain';
  const brief = states.find(([before, both]) => before !== both);
  return brief && (brief[0] ? 'briefly lose' : 'briefly gain');
}

/** Which Services, budgets, policies and placement rules gain or lose the pods, and which of them move. */
export function impactOf(
  survey: Survey,
  target: Target,
  mode: Request['dependents'],
  mark: Labels,
): Impact {
  const { workload, pods, namespaces, neighbours } = survey;
  const { namespace } = workload.metadata;
  const template = templateIn(workload);
  const passages = [template, ...pods].map(({ metadata }) => ({
    before: metadata?.labels ?? {},
    both: labelsAt('both', metadata?.labels, target.edits),
    after: labelsAt('after', metadata?.labels, target.edits),
  }));
  const impact: Impact = { dependents: [], findings: [], faults: [] };
  const warn = (reason: Finding['reason'], object: KubeObject, message: string): void => {
    impact.findings.push({ reason, object: refOf(object), message });
  };

  function affected(sites: Site[]): (Site & { effect: Effect; text: string })[] {
    const home = namespaces.find(({ metadata }) => metadata.name === namespace);
    return sites.flatMap((site) => {
      const effect = home && site.reaches(home) ? effectOn(site.selector, passages) : undefined;
      // Pods have old and new labels at once only while dependents are moved.
      if (!effect || (mode !== 'update' && effect.startsWith('briefly'))) return [];
      return [{ ...site, effect, text: `(${selectorText(site.selector)})` }];
    });
  }

  function move(
    name: string,
    { selector, reaches, text }: Site & { text: string },
  ): Move | undefined {
    const reached = new Set(namespaces.filter(reaches).map(({ metadata }) => metadata.name));
    const result = moveFor(
      selector,
      target,
      mark,
      passages,
      neighbours.filter((one) => reached.has(one.namespace)),
    );
    if (typeof result !== 'string') return result;
    impact.faults.push(
      `${name} ${text} cannot move along: ${result}. Change it by hand first, or use --leave-dependents`,
    );
    return undefined;
  }

  for (const object of survey.selecting) {
    const name = describe(object);
    const moves = affected(dependentSites(object)).flatMap((site) => {
      if (site.effect.startsWith('briefly'))
        impact.faults.push(
          `${name} ${site.text} would ${site.effect} the pods, while they have old and new labels`,
        );
      const moved = mode === 'update' && site.effect === 'lose' ? move(name, site) : undefined;
      if (!moved)
        warn(
          'DependentAffected',
          object,
          `${name} ${site.text} would ${site.effect} the pods of ${describe(workload)}.`,
        );
      return moved ? [{ path: site.path, before: tidy(site.selector), ...moved }] : [];
    });
    const kind = dependentKinds.find((one) => one === object.kind);
    if (kind && moves.length > 0) {
      impact.dependents.push({
        object: { ...refOf(object), kind },
        managedFields: object.metadata.managedFields ?? [],
        moves,
      });
    }
  }

  const lasting = (sites: Site[]): ReturnType<typeof affected> =>
    affected(sites).filter(({ effect }) => !effect.startsWith('briefly'));
  for (const site of lasting(placementSites(namespace, template.spec))) {
    const name = `A placement rule of ${describe(workload)}`;
    if (mode === 'update' && site.effect === 'lose') move(name, site);
    else if (mode === 'refuse' || site.effect === 'gain')
      warn(
        'DependentAffected',
        workload,
        `${name} ${site.text} would ${site.effect} its own pods.`,
      );
  }
  const own = {
    name: describe(workload),
    isPod: true,
    sites: pods.flatMap((pod) => placementSites(namespace, pod.spec)),
  };
  for (const { name, isPod, sites } of [own, ...neighbours]) {
    for (const { effect, text } of lasting(sites)) {
      const consequence = `would ${effect} the pods of ${describe(workload)}.`;
      if (isPod)
        warn(
          'StalePlacementRule',
          workload,
          `A placement rule in the running pods of ${name} ${text} ${consequence} It stays as it is until they are replaced.`,
        );
      else
        warn(
          'DependentAffected',
          workload,
          `A placement rule of ${name} ${text} ${consequence} Change it yourself, for that restarts its pods.`,
        );
    }
  }
  if (mode === 'refuse' && impact.findings.length > 0) {
    impact.faults.push(
      'others select its pods by these labels. Move them along with --update-dependents, or accept the change with --leave-dependents',
    );
  }
  return impact;
}
