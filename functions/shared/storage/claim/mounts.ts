import {
  isTerminating,
  type KubeObject,
  type Pod,
  type PodSpec,
} from '../../kubernetes/objects.ts';

export function claimNamesIn(spec: PodSpec | undefined): string[] {
  return (spec?.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
}

/** A generic ephemeral volume's claim is named `<pod>-<volume>`. */
export function claimNamesOf(pod: Pod): string[] {
  const ephemeral = (pod.spec?.volumes ?? []).filter((volume) => volume.ephemeral);
  return [
    ...claimNamesIn(pod.spec),
    ...ephemeral.map(({ name }) => `${pod.metadata.name}-${name}`),
  ];
}

/** The pods that still hold one of `claims` that has been deleted. */
export function holdersOfDeleted(claims: KubeObject[], pods: Pod[]): Pod[] {
  const deleted = new Set(claims.filter(isTerminating).map(({ metadata }) => metadata.name));
  return pods.filter((pod) => claimNamesOf(pod).some((name) => deleted.has(name)));
}
