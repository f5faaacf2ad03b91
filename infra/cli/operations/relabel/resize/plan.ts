import pMap from 'p-map';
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
import { planRelabel, refuse, type Planning } from '../plan/plan.ts';
import { standingFaults } from '../plan/refusals.ts';
import { dryRun } from '../plan/rehearsal.ts';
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
  const { namespace: home = '', uid } = set.metadata;
  const [claims, sets, storageClasses, quotas, namespace] = await Promise.all([
    cluster.list('PersistentVolumeClaim', { namespace: home }),
    cluster.list('StatefulSet', { namespace: home }),
    cluster.list('StorageClass'),
    cluster.list('ResourceQuota', { namespace: home }),
    cluster.get('Namespace', '', home),
  ]);
  const { growths, others } = claimsToGrow(set, sizes, claims);
  const findings = others.map((claim) => leftAlone(claim, set));
  const refused = (faults: string[]): ResizePlan => ({
    planning: refuse(set, 'resize', faults),
    growths,
    findings,
  });

  const templates = [...sizesOf(set).keys()];
  const unknown = [...sizes.keys()].filter((name) => !templates.includes(name));
  if (unknown.length > 0) {
    const known = templates.join(', ') || 'none';
    return refused([`it has no claim template ${unknown.join(' or ')}. It has: ${known}`]);
  }
  if (isPaused(sourcesOf(set, namespace, config)))
    return refused(['it or its namespace is paused. Remove kubetender.io/paused first']);
  const otherSets = sets.filter(({ metadata }) => metadata.uid !== uid);
  const faults = [
    // Whether Argo CD or Flux is suspended matters only if the set has to be created again.
    ...standingFaults(set, true),
    ...growthFaults(growths, { namespace, otherSets, storageClasses, quotas, config }),
  ];
  if (faults.length > 0) return refused(faults);

  const writes = growths.flatMap((growth) => growWrite(growth) ?? []);
  const answers = await pMap(writes, (write) => dryRun(cluster, write), { concurrency: 4 });
  const refusals = answers.filter((answer) => typeof answer === 'string');
  if (refusals.length > 0) return refused(refusals);
  return { planning: await planRelabel(cluster, set, request, config), growths, findings };
}
