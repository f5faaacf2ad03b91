import { nothingDue, type Chore } from '../../shared/chores/chore.ts';
import { readClaims, readVolumes } from '../../shared/storage/read.ts';
import { claimNamesIn, claimNamesOf } from '../../shared/storage/claim/mounts.ts';
import { describe, isTerminating, type Volume } from '../../shared/kubernetes/objects.ts';
import type { Reader } from '../../shared/kubernetes/reader.ts';
import { isClusterPaused } from '../../shared/runtime/holds.ts';
import { isBoundPair, recordOf } from '../../shared/storage/volume/record.ts';
import { collectClaims } from '../chore.ts';
import type { View } from '../read.ts';
import { recordOrStandIn, RestoreError } from './choose.ts';
import { restoreStep, type RestoreView } from './steps.ts';

export interface RestoreOrder {
  namespace: string;
  /** The name to restore under. */
  name: string;
  volume: string;
  /** Allows it to quarantine a claim that has the name, and takes the place under the cap for that. */
  replacingAs?: string;
  /** A second volume on its disk, which Delete on this one would take along. */
  onSameDisk?: Volume;
}

async function refuseIfBound(
  { spec, metadata }: Volume,
  reader: Reader,
  order: RestoreOrder,
): Promise<void> {
  const { namespace, name, uid } = spec?.claimRef ?? {};
  if (!namespace || !name || !uid || (namespace === order.namespace && name === order.name)) return;
  const other = await reader.get('PersistentVolumeClaim', namespace, name);
  if (other?.metadata.uid === uid)
    throw new RestoreError(
      `PersistentVolume ${metadata.name} is still bound to ${describe(other)}.`,
    );
}

/** The restore of one volume, as a chore on the key of its claim. It throws what it refuses. */
export function restoreChore(order: RestoreOrder): Chore<RestoreView | undefined> {
  const { namespace, name, replacingAs, onSameDisk } = order;
  return {
    ...collectClaims,
    isAttended: true,
    resolve: undefined,
    // The volume is read before the claim, as in the chore.
    async read(_, reader, context) {
      const volume = await reader.get('PersistentVolume', '', order.volume);
      const facts = (await readClaims(reader, { namespace, names: [name] }, context)).claims.get(
        name,
      );
      const isLiving = facts !== undefined && !isTerminating(facts.claim);
      // The last step may have been taken here, or by collect-claims.
      if (volume && isLiving && isBoundPair(volume, facts.claim) && !recordOf(volume)?.restore)
        return undefined;
      const record = volume && recordOrStandIn(volume, facts?.claim);
      if (!volume || !record)
        throw new RestoreError(
          `PersistentVolume ${order.volume} has just left quarantine, and may have been purged.`,
        );
      await refuseIfBound(volume, reader, order);
      if (!facts || (isLiving && facts.claim.spec?.volumeName === order.volume))
        return { volume, record, name, facts, pods: [], onSameDisk };

      await readVolumes(reader, [facts]);
      const all = await reader.list('Pod', { namespace, lean: true });
      // Only a pod that has a node keeps its claim from going.
      const pods = all.filter((pod) => pod.spec?.nodeName && claimNamesOf(pod).includes(name));
      const names = pods.flatMap(({ spec }) => claimNamesIn(spec)).filter((one) => one !== name);
      const others = await readClaims(reader, { namespace, names }, context);
      const alongside = [...others.claims.values()].filter(({ claim }) => isTerminating(claim));
      await readVolumes(reader, alongside);
      const replacing = replacingAs
        ? { holder: replacingAs, isClusterPaused: await isClusterPaused(reader) }
        : undefined;
      return { volume, record, name, facts, pods, alongside, replacing, onSameDisk };
    },
    decide(view, context) {
      if (!view) return nothingDue;
      const step = restoreStep(view, context);
      if ('refusal' in step) throw new RestoreError(step.refusal);
      return { ...step, findings: [], againAt: context.now, waitsFor: 'its volume to be bound' };
    },
  };
}

/** What collect-claims does next for a restored claim that is in use, where that may not be installed. */
export const endOfRestore: Chore<View> = {
  ...collectClaims,
  isAttended: true,
  decide: (view, context) => ({
    ...nothingDue,
    actions: collectClaims
      .decide(view, context)
      .actions.filter(({ reason }) => reason === 'VolumeUnprotected'),
  }),
};
