import type { Finding } from '../../../functions/shared/chores/chore.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import { groupBy } from '../../../functions/shared/kubernetes/group-by.ts';
import { describe, isTerminating, refOf } from '../../../functions/shared/kubernetes/objects.ts';
import { isInRange } from '../../../functions/shared/storage/claim/membership.ts';
import { bytesOf, sizeAtLeast, sizeText } from '../../../functions/shared/storage/cost.ts';
import type { Disks } from '../../../functions/shared/storage/read.ts';

/** StatefulSets whose claims ask for another size than their template, which Kubernetes never mends. */
export function templateSizeFindings({ claims, scope }: Disks): Finding[] {
  const members = [...claims.values()].flatMap(({ claim, membership }) =>
    membership && isInRange(membership) && !isTerminating(claim)
      ? { ...membership, size: claim.spec?.resources?.requests?.storage ?? '' }
      : [],
  );
  const groups = groupBy(members, ({ set, template }) => `${set.metadata.name} ${template}`);
  return [...groups.values()].flatMap((group): Finding[] => {
    const [first] = group;
    if (!first) return [];
    const { set, template } = first;
    const wanted = set.spec?.volumeClaimTemplates?.find(
      ({ metadata }) => metadata?.name === template,
    )?.spec?.resources?.requests?.storage;
    const others = group
      .map(({ size }) => size)
      .filter((size) => bytesOf(size) !== bytesOf(wanted));
    if (!wanted || others.length === 0) return [];
    const largest = others.reduce(
      (one, other) => (bytesOf(other) > bytesOf(one) ? other : one),
      wanted,
    );
    const message = `${describe(set)} gives a new replica ${sizeText(wanted)} for ${template}, but has ${counted(others.length, 'claim')} of ${[...new Set(others.map(sizeText))].join(' or ')}. Resize it, so that they agree.`;
    const resize = [
      'kubetender',
      'resize',
      `sts/${set.metadata.name}`,
      `${template}=${sizeAtLeast(largest)}`,
    ];
    const fix = [...resize, '-n', scope.namespace];
    return [{ reason: 'ClaimSizeMismatch', object: refOf(set), message, fix }];
  });
}
