import { claim } from '../support/manifests.ts';
import { Binding } from './admission.ts';
import {
  anOrdinal,
  claimName,
  create,
  formerVolumeIn,
  patch,
  remove,
  volumesIn,
  type Action,
  type Move,
} from './scene.ts';

const reclaimBy = (policy: string) => ({ spec: { persistentVolumeReclaimPolicy: policy } });
const nulled = (fields = {}, part: string) =>
  Object.fromEntries(
    Object.keys(fields).flatMap((key) => (key.includes(part) ? [[key, null]] : [])),
  );

/** An action on each volume that has or had one claim, whether or not it changes anything. */
const onVolumes = (weight: number, move: (volume) => Move | false): Action => ({
  weight,
  choose: (random) => ({ ordinal: anOrdinal(random) }),
  moves: ({ ordinal }, scene) => volumesIn(scene, ordinal).map((volume) => move(volume)),
});

/** What the user does with kubectl to volumes, and to the policy that holds them. */
export const volumeActions: Record<string, Action> = {
  'retain volume': onVolumes(3, (volume) => patch(volume, reclaimBy('Retain'))),
  'give up volume': onVolumes(1, (volume) => patch(volume, reclaimBy('Delete'))),
  'apply old volume': onVolumes(1, (volume) =>
    patch(volume, reclaimBy('Delete'), 'kubectl-client-side-apply'),
  ),
  // It drops every label and annotation that the old manifest lacks.
  'replace old volume': onVolumes(1, (volume) => {
    const metadata = {
      labels: nulled(volume.metadata.labels, ''),
      annotations: nulled(volume.metadata.annotations, 'kubetender.io/'),
    };
    const isQuarantined = volume.status.phase === 'Released';
    return isQuarantined && patch(volume, { metadata, ...reclaimBy('Delete') }, 'kubectl-replace');
  }),
  'delete volume': onVolumes(2, (volume) => remove(volume)),
  'restore by hand': {
    weight: 1,
    choose: (random) => ({ ordinal: anOrdinal(random) }),
    moves({ ordinal }, scene) {
      const volume = formerVolumeIn(scene, ordinal);
      const spec = {
        volumeName: volume?.metadata.name,
        resources: { requests: volume?.spec.capacity },
      };
      const made = create(scene, claim(scene.namespace, claimName(ordinal), { spec }));
      const reserved = patch(volume, { spec: { claimRef: { uid: null, resourceVersion: null } } });
      const isRetained = volume?.spec.persistentVolumeReclaimPolicy === 'Retain';
      return made && reserved && isRetained ? [reserved, made] : [];
    },
  },
  'remove policy': {
    weight: 1,
    choose: () => ({}),
    moves: (_, { api }) => api.all(Binding).map((binding) => remove(binding)),
  },
};
