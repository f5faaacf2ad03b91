import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import {
  isConflict,
  isNotFound,
  isRefusal,
  messageOf,
} from '../../../../functions/shared/kubernetes/errors.ts';
import { groupBy } from '../../../../functions/shared/kubernetes/group-by.ts';
import { valueAt } from '../../../../functions/shared/kubernetes/json.ts';
import { isKnown, unlessForbidden } from '../../../../functions/shared/kubernetes/known.ts';
import {
  isTerminating,
  type Claim,
  type Manifest,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { bytesOf } from '../../../../functions/shared/storage/cost.ts';
import type { Candidate, Restorable } from './choose.ts';
import { claimManifest, requestOf } from './claim.ts';

// `--replace` deletes a live claim and its pods. Whatever could refuse the old claim must show before that.

/** What a claim takes of each limit that a quota can set for storage. */
function usageOf(spec: unknown): Map<string, number> {
  const storageClass = valueAt(spec, 'storageClassName');
  const scopes =
    typeof storageClass === 'string' ? ['', `${storageClass}.storageclass.storage.k8s.io/`] : [''];
  return new Map([
    ['count/persistentvolumeclaims', 1],
    ...scopes.flatMap((scope): [string, number][] => [
      [`${scope}requests.storage`, requestOf(spec)],
      [`${scope}persistentvolumeclaims`, 1],
    ]),
  ]);
}

/** By limit: what each quota that sets it has left. */
type Room = Map<string, { left: number; quota: string }[]>;

/** Takes the swap out of `room`, or says which limit it does not fit. */
function takeRoom(room: Room, old: Manifest, live: Claim | undefined): string | undefined {
  const freed = usageOf(live?.spec);
  const needs = [...usageOf(old.spec)].map(
    ([limit, amount]) => [limit, amount - (live ? (freed.get(limit) ?? 0) : 0)] as const,
  );
  for (const [limit, amount] of needs) {
    const tight = room.get(limit)?.find(({ left }) => amount > left);
    if (tight) return `the ResourceQuota ${tight.quota} has no room for it under ${limit}`;
  }
  for (const [limit, amount] of needs)
    for (const one of room.get(limit) ?? []) one.left -= Math.max(0, amount);
  return undefined;
}

async function readRoom(cluster: Cluster, namespace: string): Promise<Room> {
  const limits = (await cluster.list('ResourceQuota', { namespace })).flatMap(
    ({ metadata, spec, status }) =>
      Object.entries(spec?.hard ?? {}).map(([limit, hard]) => ({
        limit,
        quota: metadata.name,
        left: bytesOf(hard) - bytesOf(status?.used?.[limit]),
      })),
  );
  return groupBy(limits, ({ limit }) => limit);
}

/** The API server's objection to a claim. A taken name shows only after admission, and quotas are asked last. */
async function objectionTo(cluster: Cluster, object: Manifest): Promise<string | undefined> {
  try {
    await cluster.write({ verb: 'create', object }, { dryRun: true });
    return undefined;
  } catch (error) {
    if (!isRefusal(error) && !isConflict(error) && !isNotFound(error)) throw error;
    // The quota would count the claim that is to be replaced too.
    return isConflict(error) || messageOf(error).includes('exceeded quota')
      ? undefined
      : messageOf(error);
  }
}

/** By name: why the old claim could not be made. */
export async function refusalsOf(
  cluster: Cluster,
  { namespace, claims }: Restorable,
  chosen: [name: string, Candidate][],
): Promise<Map<string, string>> {
  const room = await unlessForbidden(readRoom(cluster, namespace));
  const refusals = new Map<string, string>();
  for (const [name, { volume, record }] of chosen) {
    const live = claims.get(name);
    if (live && !isTerminating(live) && live.spec?.volumeName === volume.metadata.name) continue;
    const object = claimManifest(volume, record, name, cluster.now());
    const why = isKnown(room)
      ? ((await objectionTo(cluster, object)) ?? takeRoom(room, object, live))
      : `its quotas are not known, because ${room.why}`;
    const refusal = `${namespace}/${name} is left as it is, for the old claim would be refused`;
    if (why) refusals.set(name, `${refusal}: ${why}.`);
  }
  return refusals;
}
