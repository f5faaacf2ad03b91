import type { Pod, PodSpec } from '../../kubernetes/objects.ts';

export function claimNamesIn(spec: PodSpec | undefined): string[] {
  return (spec?.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
}

/** A generic ephemeral volume's claim is named `<pod>-<volume>`. */
export function ephemeralClaimNamesOf(pod: Pod): string[] {
  const ephemeral = (pod.spec?.volumes ?? []).filter((volume) => volume.ephemeral);
  return ephemeral.map(({ name }) => `${pod.metadata.name}-${name}`);
}

export function claimNamesOf(pod: Pod): string[] {
  return [...claimNamesIn(pod.spec), ...ephemeralClaimNamesOf(pod)];
}
