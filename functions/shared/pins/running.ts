import { isDigest, tagKey } from '../images/reference.ts';
import { isActive, type Pod } from '../kubernetes/objects.ts';
import { referencesIn, type Group } from './targets.ts';

/** A bare `sha256:…` is the digest of an image's configuration, which cannot be pulled. */
export function digestInImageId(imageId: string | undefined): string | undefined {
  const digest = imageId?.split('@')[1];
  return digest !== undefined && isDigest(digest) ? digest : undefined;
}

/** The digests that pods say they run under a group's bare tag, sorted. */
export function runningDigests({ tag, targets }: Group, pods: Pod[]): string[] {
  const names = new Set(targets.map(({ field }) => field.container));
  const digests = pods.flatMap((pod) => {
    const { spec, status } = pod;
    if (!isActive(pod)) return [];
    const statuses = [
      ...(status?.initContainerStatuses ?? []),
      ...(status?.containerStatuses ?? []),
    ];
    return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].flatMap(
      ({ name, image = '' }) => {
        const [reference] = names.has(name) ? referencesIn([image]) : [];
        if (!reference || reference.digest || tagKey(reference) !== tagKey(tag)) return [];
        return digestInImageId(statuses.find((one) => one.name === name)?.imageID) ?? [];
      },
    );
  });
  return [...new Set(digests)].sort();
}
