import type { Config } from '../../../../../events/config/config.ts';
import { membershipsAmong } from '../../../../../functions/shared/storage/claim/membership.ts';
import {
  describe,
  type Claim,
  type Namespace,
  type Objects,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { matchesSelector } from '../../../../../functions/shared/kubernetes/selectors.ts';
import { isPaused, sourcesOf } from '../../../../../functions/shared/settings/effective.ts';
import {
  bytesOf,
  gibIn,
  sizeAtLeast,
  sizeText,
} from '../../../../../functions/shared/storage/cost.ts';
import { growWrite, requestOf, wouldShrink, type Growth } from './claims.ts';

// Each fault completes the sentence "StatefulSet shop/db cannot be resized: …".

export interface Surroundings {
  namespace?: Namespace;
  /** The namespace's other sets. */
  otherSets: StatefulSet[];
  storageClasses: Objects['StorageClass'][];
  quotas: Objects['ResourceQuota'][];
  config: Config;
}

function classNameOf({ metadata, spec }: Claim): string {
  const annotated = metadata.annotations?.['volume.beta.kubernetes.io/storage-class'];
  return annotated ?? spec?.storageClassName ?? '';
}

function claimFault(growth: Growth, around: Surroundings): string | undefined {
  const { claim, size } = growth;
  const name = describe(claim);
  if (wouldShrink(growth))
    return `${name} asks for ${sizeText(requestOf(claim))}, and a volume cannot shrink to ${size}. Ask for ${sizeAtLeast(requestOf(claim))} or more`;
  if (!growWrite(growth)) return undefined;
  const [other] = membershipsAmong(around.otherSets)(claim.metadata.name);
  if (other) return `${name} could also belong to ${describe(other.set)}`;
  if (isPaused(sourcesOf(claim, around.namespace, around.config)))
    return `${name} is paused. Remove kubetender.io/paused first`;
  if (claim.status?.phase !== 'Bound')
    return `${name} has no volume to grow. Wait until it is Bound, or delete it`;
  const className = classNameOf(claim);
  const storageClass = around.storageClasses.find(({ metadata }) => metadata.name === className);
  if (!storageClass) return `${name} has no StorageClass that exists, so no driver would grow it`;
  return storageClass.allowVolumeExpansion
    ? undefined
    : `the StorageClass ${className} does not allow expansion. If its driver can expand volumes, set allowVolumeExpansion: true on it`;
}

/** A quota charges a claim for the larger of its request and what its driver was last asked for. */
function extraBytes({ claim, size }: Growth): number {
  const charged = [requestOf(claim), claim.status?.allocatedResources?.storage].map(bytesOf);
  return Math.max(0, bytesOf(size) - Math.max(...charged));
}

function isInScope({ spec }: Objects['ResourceQuota'], claim: Claim): boolean {
  const matchExpressions = (spec?.scopeSelector?.matchExpressions ?? []).map(
    ({ scopeName, ...requirement }) => ({ ...requirement, key: scopeName }),
  );
  const modifier = claim.spec?.volumeAttributesClassName;
  return matchesSelector({ matchExpressions }, modifier ? { VolumeAttributesClass: modifier } : {});
}

/** The API server judges one claim at a time, and would let the first few through. */
function quotaFaults(growths: Growth[], quota: Objects['ResourceQuota']): string[] {
  return Object.entries(quota.spec?.hard ?? {}).flatMap(([resource, hard]) => {
    const isCharged = ({ claim }: Growth): boolean =>
      isInScope(quota, claim) &&
      ['', `${classNameOf(claim)}.storageclass.storage.k8s.io/`].some(
        (prefix) => resource === `${prefix}requests.storage`,
      );
    const needed = growths.filter(isCharged).reduce((sum, one) => sum + extraBytes(one), 0);
    const left = Math.max(0, bytesOf(hard) - bytesOf(quota.status?.used?.[resource]));
    return needed > left
      ? `its claims need ${gibIn(needed)} GiB more, and ${describe(quota)} has ${gibIn(left)} GiB of ${resource} left. Raise the quota`
      : [];
  });
}

export function growthFaults(growths: Growth[], around: Surroundings): string[] {
  return [
    ...growths.flatMap((growth) => claimFault(growth, around) ?? []),
    ...around.quotas.flatMap((quota) => quotaFaults(growths, quota)),
  ];
}
