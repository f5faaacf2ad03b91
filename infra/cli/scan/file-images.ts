import type { FindingRaised } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import { hasPodSpec } from '../../../functions/admit/index.ts';
import { anyName, imageFields, setField } from '../../../functions/shared/pins/fields.ts';
import type { Resolver } from '../../../functions/shared/images/resolver.ts';
import type { KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import { podSpecOf } from '../../../functions/shared/workloads/admission.ts';
import { findingAbout, lookupFailedAt } from '../repository/findings.ts';
import { lookUpAll } from '../repository/pin-files.ts';
import type { Site } from '../repository/site.ts';

export const isJudged = ({ state }: Site): boolean =>
  ['pinned', 'unpinned', 'invalid'].includes(state);

/** Takes from a workload each image that must be neither reported nor sent to a registry. */
export function dropPlaceholders(object: KubeObject, sites: Site[] = []): void {
  const unjudged = sites.filter((site) => !isJudged(site));
  if (unjudged.length === 0 || !hasPodSpec(object)) return;
  for (const field of imageFields(podSpecOf(object), anyName)) {
    if (unjudged.some(({ label, image }) => label === field.label && image === field.value))
      setField(podSpecOf(object), field, '');
  }
}

/** The findings about images outside workloads. */
export async function imageFindings(
  sites: Site[],
  config: Config,
  images?: Resolver,
): Promise<FindingRaised[]> {
  const lookups = images && (await lookUpAll(sites, images));
  const origin = { name: 'files', config: { ...config, dryRun: true } };
  return sites.flatMap((site) => {
    const lookup = lookups?.get(site);
    const isPinnable = site.state === 'unpinned' && site.file !== '-';
    const fix = isPinnable ? ['kubetender', 'pin', '-f', site.file, '--write'] : undefined;
    return [
      ...(site.state === 'pinned' ? [] : [{ ...findingAbout(site), fix }]),
      ...(lookup?.found === false ? [lookupFailedAt(site, lookup)] : []),
    ].map((finding) => findingEntry(origin, 'pin-images', finding));
  });
}
