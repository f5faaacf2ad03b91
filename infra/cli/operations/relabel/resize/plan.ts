import type { Config } from '../../../../../events/config/config.ts';
import type { Finding } from '../../../../../functions/shared/chores/chore.ts';
import type { Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import {
  describe,
  isTerminating,
  refOf,
  type Claim,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { isPaused, sourcesOf } from '../../../../../functions/shared/settings/effective.ts';
import { pausedFault, planRelabel, refuse, type Planning } from '../plan/plan.ts';
import { standingFaults } from '../plan/refusals.ts';
import { refusalsOf } from '../plan/rehearsal.ts';
import type { Request } from '../plan/request.ts';
import { growthFaults } from './checks.ts';
import { claimsToGrow, growWrite, type Growth } from './claims.ts';
import { sizesOf, type Sizes } from '../../../../../functions/relabel/index.ts';

export interface ResizePlan {
  /** For the set itself. It has nothing to do if only claims are behind. */
  planning: Planning;
  growths: Growth[];
  findings: Finding[];
}

function leftAlone(claim: Claim, set: StatefulSet): Finding {
  const why = isTerminating(claim)
    ? 'it is being deleted'
    : `it is named like a claim of ${describe(set)}, but looks made by hand`;
  return {
    reason: 'ClaimNotResized',
    object: refOf(claim),
    message: `${describe(claim)} keeps its size: ${why}.`,
  };
}

/** Checks all that a resize will write, to the claims and to the set. It writes nothing. */
export async function planResize(
  cluster: Cluster,
  set: StatefulSet,
  sizes: Sizes,
  request: Request,
  config: Config,
): Promise<ResizePlan> {
  const query = { namespace: set.metadata.namespace ?? '' };
  const [claims, sets, storageClasses, quotas, namespace] = await Promise.all([
    cluster.list('PersistentVolumeClaim', query),
    cluster.list('StatefulSet', query),
    cluster.list('StorageClass'),
    cluster.list('ResourceQuota', query),
    cluster.get('Namespace', '', query.namespace),
  ]);
  const { growths, others } = claimsToGrow(set, sizes, claims);
  const findings = others.map((claim) => leftAlone(claim, set));
  const refused = (faults: string[]): ResizePlan => ({
    planning: refuse(set, request.goal, faults),
    growths,
    findings,
  });

  const templates = [...sizesOf(set).keys()];
  const unknown = [...sizes.keys()].filter((name) => !templates.includes(name));
  if (unknown.length > 0) {
    const known = templates.join(', ') || 'none';
    return refused([`it has no claim template ${unknown.join(' or ')}. It has: ${known}`]);
  }
  if (isPaused(sourcesOf(set, namespace, config))) return refused([pausedFault]);
  const otherSets = sets.filter(({ metadata }) => metadata.uid !== set.metadata.uid);
  const faults = [
    // Whether Argo CD or Flux is suspended matters only if the set has to be created again.
    ...standingFaults(set, true),
    ...growthFaults(growths, { namespace, otherSets, storageClasses, quotas, config }),
  ];
  if (faults.length > 0) return refused(faults);

  const refusals = await refusalsOf(cluster, growths.map(growWrite));
  if (refusals.length > 0) return refused(refusals);
  return { planning: await planRelabel(cluster, set, request, config), growths, findings };
}
