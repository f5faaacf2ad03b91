import pMap from 'p-map';
import type { Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import {
  isConflict,
  isNotFound,
  isRefusal,
} from '../../../../../functions/shared/kubernetes/errors.ts';
import { isRecord } from '../../../../../functions/shared/kubernetes/json.ts';
import {
  describe,
  refOf,
  type KubeObject,
  type Manifest,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  edit,
  mergePatchOf,
  setMetadata,
  type Write,
} from '../../../../../functions/shared/kubernetes/writes.ts';
import {
  contentOf,
  guardWrite,
  manifestOf,
  markLabel,
  moveWrite,
  orphanDelete,
  podWrite,
  type Plan,
  type Side,
} from '../../../../../functions/relabel/index.ts';
import type { Survey } from './survey.ts';

/** The server's answer to a dry run, or its refusal as a fault. A conflict says nothing either way. */
async function dryRun(
  cluster: Cluster,
  write: Write,
  subject = write.object,
): Promise<KubeObject | string | undefined> {
  try {
    return await cluster.write(write, { dryRun: true });
  } catch (error) {
    if (isConflict(error) || isNotFound(error)) return undefined;
    if (!isRefusal(error)) throw error;
    return `the cluster would refuse to ${write.verb} ${describe(refOf(subject))}: ${error.message}`;
  }
}

export async function refusalsOf(
  cluster: Cluster,
  writes: (Write | undefined)[],
): Promise<string[]> {
  const answers = await pMap(writes, async (one) => one && dryRun(cluster, one), {
    concurrency: 4,
  });
  return answers.filter((answer) => typeof answer === 'string');
}

function pathsIn(patch: Record<string, unknown>): string[] {
  return Object.entries(patch).flatMap(([key, value]) =>
    isRecord(value) ? pathsIn(value).map((path) => `${key}.${path}`) : key,
  );
}

/**
 * Under its own name an object passes admission and then fails as a duplicate, which hides what was
 * changed in it. So it is also tried under another name of the same length.
 */
async function creationFault(
  cluster: Cluster,
  object: Manifest,
  id: string,
): Promise<string | undefined> {
  const refusal = await dryRun(cluster, { verb: 'create', object });
  if (typeof refusal === 'string') return refusal;
  const { name } = object.metadata;
  const alias = `${name.slice(0, 1)}${name.slice(1, -id.length)}${id}`;
  const renamed = { ...object, metadata: { ...object.metadata, name: alias } };
  const answer = await dryRun(cluster, { verb: 'create', object: renamed }, object);
  if (answer === undefined)
    return `the creation of ${describe(refOf(object))} could not be rehearsed. Try again`;
  if (typeof answer === 'string') return answer;
  const created = JSON.parse(JSON.stringify(answer).replaceAll(alias, name)) as KubeObject;
  const changed = pathsIn(mergePatchOf(contentOf(object), contentOf(created)));
  if (changed.length === 0) return undefined;
  return `the cluster would change ${changed.join(', ')} in ${describe(refOf(object))} on creation, which can replace every pod. Make that change first, or exempt it from the webhook or policy`;
}

export async function creationFaults(cluster: Cluster, plan: Plan, side: Side): Promise<string[]> {
  const objects = [plan.workload, ...plan.revisions].flatMap((pair) => pair[side] ?? []);
  const faults = await pMap(
    objects,
    (object) => creationFault(cluster, manifestOf(object, plan, side), plan.id),
    { concurrency: 4 },
  );
  return faults.filter((fault) => fault !== undefined);
}

/** Tries each kind of patch and delete with the caller's rights, so that none is refused half-way. */
export async function writeFaults(cluster: Cluster, plan: Plan, survey: Survey): Promise<string[]> {
  const { workload, revisions, pods, namespace, everything, selecting } = survey;
  const held = new Set(plan.belongings.map(({ object }) => object.uid));
  const belongings = everything
    .map(({ object }) => object)
    .filter(({ metadata }) => held.has(metadata.uid));
  const writes = [
    edit(workload, (draft) => setMetadata(draft, 'labels', markLabel, plan.id)),
    ...[workload, ...revisions].map(orphanDelete),
    // Pods are alike, and there can be thousands.
    ...pods.slice(0, 1).map((pod) => podWrite(pod, plan, 'after')),
    ...[...revisions.slice(0, 1), ...belongings].map((object) =>
      guardWrite(object, plan, namespace),
    ),
    ...plan.dependents.flatMap((planned) =>
      selecting
        .filter(({ metadata }) => metadata.uid === planned.object.uid)
        .flatMap((live) => [
          moveWrite(live, planned, 'during', plan),
          moveWrite(live, planned, 'after', plan),
        ]),
    ),
  ];
  return refusalsOf(cluster, writes);
}
