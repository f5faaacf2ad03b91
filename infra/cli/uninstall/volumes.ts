import { settingPrefix } from '../../../events/names.ts';
import { collectClaims } from '../../../functions/collect-claims/chore.ts';
import type { View } from '../../../functions/collect-claims/read.ts';
import { volumeStateOf } from '../../../functions/collect-claims/volume-state.ts';
import {
  actionsFor,
  type Action,
  type Chore,
  type Context,
} from '../../../functions/shared/chores/chore.ts';
import { describe, type Volume } from '../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../functions/shared/kubernetes/reader.ts';
import { setMetadata } from '../../../functions/shared/kubernetes/writes.ts';
import { isPaused, sourcesOf } from '../../../functions/shared/settings/effective.ts';
import { recordOf } from '../../../functions/shared/storage/volume/record.ts';
import { settleVolume } from '../../../functions/shared/storage/volume/transition.ts';

/** Shows a volume as if it said `undo-window=0s`. Were that written, it would outlast a refusal. */
function withoutWindow(reader: Reader, volume: string): Reader {
  return {
    ...reader,
    async get(kind, namespace, name) {
      const object = await reader.get(kind, namespace, name);
      if (object && kind === 'PersistentVolume' && name === volume)
        setMetadata(object, 'annotations', `${settingPrefix}undo-window`, '0s');
      return object;
    },
  };
}

/** A volume that was Retain before is never purged, so only its record can go. */
function forget(volume: Volume, view: View, { config }: Context): Action[] {
  const record = recordOf(volume);
  if (record?.reclaimPolicy !== 'Retain' || isPaused(sourcesOf(volume, view.home, config)))
    return [];
  const state = volumeStateOf(volume, record, view, config);
  if (state.state !== 'quarantined' || !state.purgeAt || state.demand) return [];
  return actionsFor(settleVolume(volume, { state: 'left', reclaimPolicy: 'Retain' }), {
    reason: 'Uninstalled',
    message: `${describe(volume)} has no record any more. It was Retain before, so its disk stays.`,
  });
}

/**
 * `collect-claims` for one volume whose claim is gone, with only its writes to that volume. It purges
 * only with `purges`, and then past the same `keep`, demands, gate and cap as ever.
 */
export function leaveVolume(name: string, purges: boolean): Chore<View> {
  const allowed = ['PurgeRescheduled', 'VolumeRebound', ...(purges ? ['VolumePurged'] : [])];
  return {
    ...collectClaims,
    read: (key, reader, context) =>
      collectClaims.read(key, purges ? withoutWindow(reader, name) : reader, context),
    decide(view, context) {
      const decision = collectClaims.decide(view, context);
      const actions = decision.actions.filter(
        ({ reason, write }) => allowed.includes(reason) && write.object.metadata.name === name,
      );
      const volume = purges && actions.length === 0 ? view.volumes.get(name) : undefined;
      return {
        actions: volume ? forget(volume, view, context) : actions,
        findings: decision.findings.filter(({ reason }) => purges && reason === 'PurgeSuspended'),
      };
    },
  };
}
