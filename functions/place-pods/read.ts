import { optionalInSurvey, type Context, type Key } from '../shared/chores/chore.ts';
import {
  controllerOf,
  isTerminating,
  type Claim,
  type Namespace,
  type Pod,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { readRoom, type Room } from '../shared/rollouts/room.ts';
import { readClaimAtRisk } from '../shared/storage/restart.ts';
import { podSpecOf } from '../shared/workloads/admission.ts';
import {
  isRevision,
  readWorkload,
  selectorOf,
  templateOf,
  type Workload,
} from '../shared/workloads/workload.ts';
import { placed, wasDropped } from './place.ts';
import { nothingPlaced, placedRecord } from './record.ts';
import { usesLabelKeys } from './stale.ts';
import { placementSettings } from './wishes.ts';

export interface View {
  key: Key;
  /** Undefined if it is gone, going, or only a revision of a Deployment. */
  workload?: Workload;
  namespace?: Namespace;
  /** Read when the template is due to change, and for every Deployment in a survey. */
  room?: Room;
  claimAtRisk?: Claim;
  /** In a survey: the pods whose rules name label keys. */
  pods: Pod[];
}

export async function read(key: Key, reader: Reader, context: Context): Promise<View> {
  const { survey = false, config } = context;
  if (key.kind === 'Pod') {
    const pod = survey ? await reader.get('Pod', key.namespace, key.name) : undefined;
    return { key, pods: pod && !controllerOf(pod) ? [pod] : [] };
  }
  const [workload, namespace] = await Promise.all([
    readWorkload(reader, key),
    reader.get('Namespace', '', key.namespace),
  ]);
  if (!workload || isRevision(workload) || isTerminating(workload)) return { key, pods: [] };

  const { wishes, isOn } = placementSettings(workload, namespace, config);
  const record = valueOf(placedRecord.read(workload));
  const next = isOn || record ? placed(workload, wishes, record ?? nothingPlaced) : undefined;
  const needsRoom = next?.changesSpec === true || (survey && workload.kind === 'Deployment');
  const labels = selectorOf(workload);
  const needsPods = survey && labels !== undefined && usesLabelKeys(podSpecOf(workload));
  const mayRoll = next?.changesSpec === true || (record && wasDropped(workload, record));
  const [claimAtRisk, room, pods] = await Promise.all([
    mayRoll ? optionalInSurvey(readClaimAtRisk(reader, workload, context), context) : undefined,
    needsRoom
      ? optionalInSurvey(readRoom(reader, workload, templateOf(next?.object ?? workload)), context)
      : undefined,
    needsPods
      ? optionalInSurvey(
          reader.list('Pod', { namespace: key.namespace, labels, lean: true }),
          context,
        )
      : [],
  ]);
  return { key, workload, namespace, room, claimAtRisk, pods: pods ?? [] };
}
