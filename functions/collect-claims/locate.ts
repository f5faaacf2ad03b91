import type { ObjectChanged } from '../../events/bus.ts';
import type { Key } from '../shared/chores/chore.ts';
import { isTerminating } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { claimNamesIn, claimNamesOf } from '../shared/storage/claim/mounts.ts';
import { originOf } from '../shared/storage/claim/origin.ts';
import { markOf } from '../shared/storage/claim/records.ts';
import { idleKey } from '../shared/storage/idle.ts';
import { claimKey, claimOfChangedVolume, locateClaims } from '../shared/storage/locate.ts';
import { readEach } from '../shared/storage/scope.ts';
import { readWorkload, templateOf } from '../shared/workloads/workload.ts';

/** What a workload mounted is not known once it is gone. The sweep finds the claims that it frees. */
async function claimsOfUser(
  { object, claims = [] }: ObjectChanged,
  reader: Reader,
): Promise<string[]> {
  const { kind, namespace, name = '' } = object;
  const pod = kind === 'Pod' ? await reader.get('Pod', namespace, name) : undefined;
  const workload = await readWorkload(reader, { kind, namespace, name });
  const mounted = pod ? claimNamesOf(pod) : claimNamesIn(workload && templateOf(workload)?.spec);
  const freed = pod && !isTerminating(pod) ? [] : claims.map((claim) => claim.name);
  // To any other claim, one more user changes nothing.
  const concerned = (await readEach(reader, 'PersistentVolumeClaim', namespace, mounted)).filter(
    (claim) => markOf(claim) ?? originOf(claim)?.leftover ?? originOf(claim)?.inherited,
  );
  return [...freed, ...concerned.map(({ metadata }) => metadata.name)];
}

function endsUse({ object, verb, claims = [] }: ObjectChanged): boolean {
  return object.kind === 'Pod' && verb === 'delete' && claims.length > 0;
}

export async function locate(change: ObjectChanged, reader: Reader): Promise<Key[]> {
  const { kind, namespace, name } = change.object;
  if (kind === 'PersistentVolume') {
    const claim = await claimOfChangedVolume(change, reader);
    return claim.namespace && claim.name ? [claimKey(claim.namespace, claim.name)] : [];
  }
  if (kind === 'Namespace' || kind === 'PersistentVolumeClaim' || !name)
    return locateClaims(change, reader);
  const own = kind === 'StatefulSet' ? await locateClaims(change, reader) : [];
  return [
    ...own,
    ...(endsUse(change) ? [idleKey(namespace)] : []),
    ...(await claimsOfUser(change, reader)).map((claim) => claimKey(namespace, claim)),
  ];
}
