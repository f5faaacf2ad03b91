import { second } from '../../../../../events/duration.ts';
import {
  actionsFor,
  type Finding,
  type Task,
} from '../../../../../functions/shared/chores/chore.ts';
import { counted } from '../../../../../functions/shared/chores/words.ts';
import { ignoreForbidden } from '../../../../../functions/shared/kubernetes/errors.ts';
import {
  describe,
  isActive,
  refOf,
  type Objects,
  type Pod,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { claimNamesOf } from '../../../../../functions/shared/storage/claim/mounts.ts';
import { bytesOf, sizeText } from '../../../../../functions/shared/storage/cost.ts';
import {
  capacityOf,
  claimsToGrow,
  failureOf,
  growWrite,
  requestOf,
  type Growth,
} from './claims.ts';
import type { Sizes } from '../../../../../functions/relabel/index.ts';

export interface GrowthState extends Growth {
  /** `unmounted`: the disk has grown, and its file system will when a pod next mounts it. */
  state: 'growing' | 'done' | 'unmounted' | 'failed';
  /** Completes "PersistentVolumeClaim shop/data-db-0 …". */
  text: string;
}

function isMountedBy(pod: Pod, name: string): boolean {
  return isActive(pod) && pod.spec?.nodeName !== undefined && claimNamesOf(pod).includes(name);
}

type Progress = Pick<GrowthState, 'state' | 'text'>;

/** What the claim's conditions say. Until the driver has taken up this request, they are about an earlier one. */
function byConditions({ claim, size }: Growth, pods: Pod[]): Progress | undefined {
  const { allocatedResources, conditions } = claim.status ?? {};
  if (bytesOf(allocatedResources?.storage ?? requestOf(claim)) !== bytesOf(size)) return undefined;
  const failure = failureOf(claim);
  if (failure)
    return { state: 'failed', text: `cannot grow to ${size}. Its driver says: ${failure}` };
  if (!conditions?.some(({ type }) => type === 'FileSystemResizePending')) return undefined;
  const has = `has a disk of ${size}`;
  return pods.some((pod) => isMountedBy(pod, claim.metadata.name))
    ? { state: 'growing', text: `${has}, and its node is growing the file system` }
    : { state: 'unmounted', text: `${has}. Its file system grows when a pod next mounts it` };
}

export function stateOf(growth: Growth, pods: Pod[], events: Objects['Event'][]): GrowthState {
  const { claim, size } = growth;
  const capacity = capacityOf(claim);
  if (bytesOf(capacity) >= bytesOf(size))
    return { claim, size, state: 'done', text: `has ${sizeText(capacity)}` };
  // Older resizers set no condition. Their Events may be about a try that has since succeeded.
  const event = events.findLast(
    ({ involvedObject, reason = '' }) =>
      involvedObject.uid === claim.metadata.uid && reason.endsWith('ResizeFailed'),
  );
  const warning = failureOf(claim) ?? event?.message;
  const said = warning ? `. Its driver last said: ${warning}` : '';
  const text = `is growing from ${sizeText(capacity)} to ${size}${said}`;
  return { claim, size, state: 'growing', text, ...byConditions(growth, pods) };
}

function failed({ claim, text }: GrowthState): Finding {
  const message = `${describe(claim)} ${text}`;
  return { reason: 'ResizeFailed', object: refOf(claim), message };
}

/**
 * Asks for the new size on each claim of a set. It needs no journal: each write stands alone, and a
 * claim that is larger than its template does no harm. With `onLook`, it also waits for the capacity.
 */
export function growClaims(
  set: StatefulSet,
  sizes: Sizes,
  onLook?: (states: GrowthState[]) => void,
): Task<GrowthState[]> {
  const { namespace } = set.metadata;
  const warnings = {
    namespace,
    fields: { 'involvedObject.kind': 'PersistentVolumeClaim', type: 'Warning' },
  };
  return {
    name: 'relabel',
    async read(_, cluster) {
      const [claims, pods, events = []] = await Promise.all([
        cluster.list('PersistentVolumeClaim', { namespace }),
        onLook ? cluster.list('Pod', { namespace, lean: true }) : [],
        onLook && cluster.list('Event', warnings).catch(ignoreForbidden),
      ]);
      return claimsToGrow(set, sizes, claims).growths.map((one) => stateOf(one, pods, events));
    },
    decide(states, { now }) {
      const actions = states.flatMap((growth) =>
        actionsFor(growth.claim.status?.phase === 'Bound' ? growWrite(growth) : undefined, {
          reason: 'ClaimResizeRequested',
          message: `${describe(growth.claim)} asks for ${growth.size} instead of ${sizeText(requestOf(growth.claim))}.`,
        }),
      );
      if (!onLook) return { actions, findings: [] };
      onLook(states);
      const growing = states.filter(({ state }) => state === 'growing').length;
      if (growing === 0)
        return { actions, findings: states.filter(({ state }) => state === 'failed').map(failed) };
      const againAt = new Date(now.getTime() + second);
      return { actions, findings: [], againAt, waitsFor: `${counted(growing, 'claim')} to grow` };
    },
  };
}
