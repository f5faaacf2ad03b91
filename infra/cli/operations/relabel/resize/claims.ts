import { membershipsAmong } from '../../../../../functions/shared/storage/claim/membership.ts';
import { makerOf } from '../../../../../functions/shared/storage/claim/origin.ts';
import {
  isTerminating,
  type Claim,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { edit, type Write } from '../../../../../functions/shared/kubernetes/writes.ts';
import { bytesOf } from '../../../../../functions/shared/storage/cost.ts';
import type { Sizes } from '../../../../../functions/relabel/index.ts';

/** A claim, and the size that it is to have. */
export interface Growth {
  claim: Claim;
  size: string;
}

export const requestOf = ({ spec }: Claim): string => spec?.resources?.requests?.storage ?? '0';
export const capacityOf = ({ status }: Claim): string => status?.capacity?.storage ?? '0';

/**
 * The claims of these templates, whatever their ordinal. Growing cannot be undone, so one that only
 * has a fitting name, such as the backup `data-db-20250131`, is set apart, as is one that is going.
 */
export function claimsToGrow(
  set: StatefulSet,
  sizes: Sizes,
  claims: Claim[],
): { growths: Growth[]; others: Claim[] } {
  const membershipsOf = membershipsAmong([set]);
  const named = claims.flatMap((claim) => {
    const [membership] = membershipsOf(claim.metadata.name);
    const size = membership && sizes.get(membership.template);
    if (!membership || !size) return [];
    return [{ claim, size, isOwn: makerOf(claim, membership) === 'set' && !isTerminating(claim) }];
  });
  return {
    growths: named.filter(({ isOwn }) => isOwn),
    others: named.filter(({ isOwn }) => !isOwn).map(({ claim }) => claim),
  };
}

/** What the driver or the kubelet says against a claim's resize, in its own words. */
export function failureOf({ status = {} }: Claim): string | undefined {
  const condition = status.conditions?.find(
    ({ type, status: holds }) => type.endsWith('ResizeError') && holds === 'True',
  );
  if (condition) return condition.message ?? condition.type;
  const stage = status.allocatedResourceStatuses?.storage ?? '';
  return /Infeasible|Failed/.test(stage) ? stage : undefined;
}

/** Asking for less is no shrinking if the driver could not grow the disk that far. */
export function wouldShrink({ claim, size }: Growth): boolean {
  const isRetreat = failureOf(claim) !== undefined && bytesOf(capacityOf(claim)) < bytesOf(size);
  return bytesOf(requestOf(claim)) > bytesOf(size) && !isRetreat;
}

export function growWrite(growth: Growth): Write | undefined {
  const { claim, size } = growth;
  if (bytesOf(requestOf(claim)) === bytesOf(size) || wouldShrink(growth)) return undefined;
  return edit(claim, ({ spec }) => {
    if (spec?.resources?.requests) spec.resources.requests.storage = size;
  });
}
