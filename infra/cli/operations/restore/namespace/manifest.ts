import { settingPrefix } from '../../../../../events/names.ts';
import { settings } from '../../../../../events/settings.ts';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { releaseOf } from '../../../../../functions/shared/copies/helm.ts';
import {
  is,
  type KubeObject,
  type Manifest,
  type Objects,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { valueAt } from '../../../../../functions/shared/kubernetes/json.ts';
import { writersOf } from '../../../../../functions/shared/kubernetes/writers.ts';
import { copyOf, setMetadata } from '../../../../../functions/shared/kubernetes/writes.ts';
import { copyOfClaim } from '../../../../../functions/shared/storage/volume/record.ts';
import { isWorkload, replicasOf } from '../../../../../functions/shared/workloads/workload.ts';
import {
  activeStop,
  ownRecord,
  teardownRecord,
  unbrake,
} from '../../../../../functions/teardown/index.ts';
import { markDeployed } from '../../helm.ts';
import { isToken } from './kinds.ts';

// What is created for a saved object: what its author asked for, without what the cluster gave it.

/** A set that a teardown has stopped gets its replicas back. */
export function sizeOf(set: StatefulSet): number {
  return replicasOf(set) || (ownRecord(set)?.stop?.replicas ?? 0);
}

/** An address or a port may be another Service's by now. `managedFields` show those that were asked for. */
function releaseAddresses(draft: Objects['Service']): void {
  const { spec = {} } = draft;
  const wasAsked = (field: string): boolean => writersOf(draft, 'spec', field).length > 0;
  if (spec.clusterIP !== 'None' && !wasAsked('clusterIP') && !wasAsked('clusterIPs'))
    Object.assign(spec, { clusterIP: undefined, clusterIPs: undefined });
  if (!wasAsked('healthCheckNodePort')) spec.healthCheckNodePort = undefined;
  for (const port of spec.ports ?? []) {
    const key = `k:${JSON.stringify({ port: port.port, protocol: port.protocol })}`;
    const isAsked = draft.metadata.managedFields?.some(({ fieldsV1 }) =>
      valueAt(fieldsV1, 'f:spec', 'f:ports', key, 'f:nodePort'),
    );
    if (!isAsked) port.nodePort = undefined;
  }
}

/** The API server generates a Job's selector from its UID. */
function dropSelector({ spec, metadata }: Objects['Job']): void {
  if (!spec || spec.manualSelector) return;
  spec.selector = undefined;
  for (const labels of [metadata.labels, spec.template.metadata?.labels]) {
    for (const key of ['controller-uid', 'batch.kubernetes.io/controller-uid'])
      Reflect.deleteProperty(labels ?? {}, key);
  }
}

/** Whether the setting has begun a teardown, or is due. */
function isSpent(text: string | undefined, hasBegun: boolean, now: Date): boolean {
  const request = settings.teardown.parse(text ?? '');
  if (hasBegun) return request?.when !== 'never';
  return request?.when === 'now' || (request?.when === 'at' && request.time <= now);
}

/** Undoes a teardown's stop, and forgets a request that is due. A time to live starts afresh. */
function cancelTeardown(draft: KubeObject, now: Date): void {
  const stop = activeStop(ownRecord(draft));
  if (stop && isWorkload(draft)) unbrake(draft, stop);
  teardownRecord.write(draft, undefined);
  const key = `${settingPrefix}teardown`;
  // A Namespace's own value may be what keeps a default from counting.
  const hasBegun = is('Namespace', draft) ? stop?.by === 'setting' : stop !== undefined;
  if (isSpent(draft.metadata.annotations?.[key], hasBegun, now))
    setMetadata(draft, 'annotations', key, undefined);
}

function dropWhatWasGiven(draft: Saved): void {
  if (is('Service', draft)) releaseAddresses(draft);
  if (is('Job', draft)) dropSelector(draft);
  if (is('Pod', draft))
    Object.assign(draft.spec ?? {}, { nodeName: undefined, ephemeralContainers: undefined });
  if (is('PersistentVolumeClaim', draft))
    draft.metadata.annotations = copyOfClaim(draft).annotations;
  if (releaseOf(draft)) markDeployed(draft);
  if (isToken(draft)) {
    draft.data = undefined;
    setMetadata(draft, 'annotations', 'kubernetes.io/service-account.uid', undefined);
  }
}

/** It has no owners yet, for the garbage collector would delete what names a UID that is gone. */
export function manifestOf(saved: Saved, namespace: string | undefined, now: Date): Manifest {
  const draft = copyOf(saved);
  cancelTeardown(draft, now);
  dropWhatWasGiven(draft);
  const { name, labels, annotations } = draft.metadata;
  const metadata = { name, namespace, labels, annotations };
  return copyOf({ ...draft, status: undefined, metadata });
}
