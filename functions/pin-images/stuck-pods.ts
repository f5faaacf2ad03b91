// A StatefulSet waits for a pod that cannot start before it rolls on, and a ReplicaSet or a set with
// OnDelete never replaces one. Moving the pin in their template therefore does not free such a pod.
import type { Action } from '../shared/chores/chore.ts';
import { tagKey } from '../shared/images/reference.ts';
import { describe, isActive, type Pod } from '../shared/kubernetes/objects.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { isMissing, type Image } from '../shared/pins/answers.ts';
import { shortened } from '../shared/pins/findings.ts';
import { referencesIn, type Group } from '../shared/pins/targets.ts';

/** The images that a pod cannot pull, and that were once kubetender's pins of this tag. */
function unpulled(pod: Pod, { tag }: Group, earlier: string[]): string[] {
  const { spec, status } = pod;
  const waiting = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
    .filter(({ state }) => /^(?:ErrImagePull|ImagePullBackOff)$/.test(state?.waiting?.reason ?? ''))
    .map(({ name }) => name);
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])]
    .flatMap(({ name, image = '' }) => (isActive(pod) && waiting.includes(name) ? image : []))
    .filter((image) => earlier.includes(image))
    .filter((image) => referencesIn([image]).some((one) => tagKey(one) === tagKey(tag)));
}

const digestIn = (image: string): string => image.slice(image.indexOf('@') + 1);

export function unpulledDigests(group: Group, pods: Pod[], earlier: string[] = []): string[] {
  return pods.flatMap((pod) => unpulled(pod, group, earlier)).map(digestIn);
}

/** Gives each container that waits for a lost digest the template's. It never ran, so nothing restarts. */
export function freeStuckPods(pods: Pod[], images: Image[]): Action[] {
  return pods.flatMap((pod): Action[] => {
    const moves = new Map<string, string>();
    for (const { group, answers, earlier = [] } of images) {
      const { held = '' } = group;
      if (!answers?.digests.get(held)?.found) continue;
      for (const image of unpulled(pod, group, earlier)) {
        if (isMissing(answers.digests.get(digestIn(image))))
          moves.set(image, image.replace(digestIn(image), held));
      }
    }
    if (moves.size === 0) return [];
    const write = edit(pod, ({ spec }) => {
      for (const container of [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])])
        container.image = moves.get(container.image ?? '') ?? container.image;
    });
    const message = `Pinned ${describe(pod)} to ${[...moves.values()].join(', ')}, because it was waiting for ${shortened([...moves.keys()].join(', '))}, which the registry has lost.`;
    return write ? [{ reason: 'ImagesPinned', message, write }] : [];
  });
}
