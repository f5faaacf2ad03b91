import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../events/config/config.ts';
import { settingPrefix } from '../../events/names.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { ignoreCompacted, ignoreForbidden } from '../shared/kubernetes/errors.ts';
import { statesSince } from '../shared/kubernetes/past.ts';
import { copyOf } from '../shared/kubernetes/writes.ts';
import { firstOrdinalOf, retentionOf } from '../shared/storage/claim/membership.ts';
import { deletingFieldsOf, disarm, removalsOf, type Disarming } from '../shared/storage/disarm.ts';
import { strongestTerms, wordsAgainst } from '../shared/storage/loosening.ts';
import { replicasOf } from '../shared/workloads/workload.ts';
import type { Journal } from './journal.ts';
import type { Side } from './labels.ts';
import type { Subject } from './objects.ts';
import type { View } from './view.ts';

// While nobody holds a journal, someone may change its workload and then delete it. So what could cost
// a disk is made again only if the API server's history shows that the journal has the last word.

/** The workload as it is to be made on one side. */
export function workloadFor({ plan, progress }: Journal, side: Side): Subject {
  const draft = copyOf(plan.workload[side]);
  if (progress.disarming) disarm(draft, progress.disarming);
  return draft;
}

export function settingsOn({ metadata }: Subject): Record<string, string> {
  const all = Object.entries({ ...metadata.labels, ...metadata.annotations });
  return Object.fromEntries(all.filter(([key]) => key.startsWith(settingPrefix)));
}

/** All that it has to say about disks. */
function sayOf(workload: Subject): unknown {
  return [
    settingsOn(workload),
    workload.kind === 'StatefulSet' && [
      retentionOf(workload),
      firstOrdinalOf(workload),
      replicasOf(workload),
    ],
  ];
}

/** An owner keeps a set's claims from collection. So a set that comes back without one is doubted too. */
export function isOrphanedSet({ plan, workload, hasLostOwner }: View): boolean {
  return !workload && hasLostOwner === true && plan.workload.before.kind === 'StatefulSet';
}

async function hasLastWord(cluster: Cluster, { plan, stored, workload }: View): Promise<boolean> {
  const { before } = plan.workload;
  const ref = { kind: before.kind, ...before.metadata };
  const states = workload
    ? [workload]
    : await statesSince(cluster, ref, stored.metadata.resourceVersion)
        .catch(ignoreCompacted)
        .catch(ignoreForbidden);
  return !!states && isDeepStrictEqual(sayOf(states.at(-1) ?? before), sayOf(before));
}

/** For a workload that is gone or going: what to switch off in its successor, if that is not yet in the journal. */
export async function readDoubt(
  cluster: Cluster,
  view: View,
  config: Config,
): Promise<Disarming | undefined> {
  if (view.progress.disarming) return undefined;
  const { before } = view.plan.workload;
  const words = before.kind === 'StatefulSet' ? wordsAgainst(before, [strongestTerms]) : [];
  const retained = deletingFieldsOf(before);
  const doubted = [...removalsOf(before, view.namespace, config), ...words];
  if (retained.length + doubted.length === 0) return undefined;
  return isOrphanedSet(view) || !(await hasLastWord(cluster, view))
    ? { retained, doubted }
    : undefined;
}
