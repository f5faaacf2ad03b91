import { isDeepStrictEqual } from 'node:util';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { admit, Policy, type Call } from './admission.ts';

export const PVC = 'PersistentVolumeClaim';
export const PV = 'PersistentVolume';
export const claimProtection = 'kubernetes.io/pvc-protection';
export const volumeProtection = 'kubernetes.io/pv-protection';
/** Two kinds of the model's own: a disk, by its volume's name, and the policies that are in force. */
export const Disk = 'Disk';
export const InForce = 'InForce';

export interface Clock {
  now: number;
}

const isMap = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** A JSON merge patch. What does not change is shared, so an idle patch returns `target` itself. */
function merge(target, patch) {
  if (!isMap(patch)) return isDeepStrictEqual(target, patch) ? target : patch;
  let result = isMap(target) ? target : {};
  for (const field in patch) {
    if (patch[field] === undefined) continue;
    const value = patch[field] === null ? undefined : merge(result[field], patch[field]);
    if (value === result[field]) continue;
    if (result === target) result = { ...target };
    if (value === undefined) Reflect.deleteProperty(result, field);
    else result[field] = value;
  }
  return result;
}

export const isGoing = (object) => object.metadata.deletionTimestamp !== undefined;
export const isLive = (object) => object !== undefined && !isGoing(object);

const keyOf = (namespace, name) => `${namespace ?? ''}/${name}`;
const none = [];

/** The one field whose manager the model knows. */
const policyField = { 'f:spec': { 'f:persistentVolumeReclaimPolicy': {} } };
const policyOf = ({ spec }) => spec?.persistentVolumeReclaimPolicy;

/** The API server and etcd. Stored objects never change, so readers and copies share them. */
export class Api {
  kinds = new Map<string, Map<string, object>>();
  version = 0;
  /** Told of each change. `before` is missing for a create, and `after` for a removal. */
  onChange?: (before, after) => void;
  clock: Clock;
  private lists = new Map<string, object[]>();
  /** Every change. The model compacts nothing. */
  private past: [version: number, id: string, after?: object][] = [];

  constructor(clock: Clock) {
    this.clock = clock;
  }

  copy(): Api {
    const copy = new Api(this.clock);
    for (const [kind, objects] of this.kinds) copy.kinds.set(kind, new Map(objects));
    copy.version = this.version;
    return copy;
  }

  /** Kubernetes keeps its times in whole seconds. */
  timestamp = () => `${new Date(this.clock.now).toISOString().slice(0, 19)}Z`;

  get(kind: string, namespace: string | undefined, name: string) {
    return this.kinds.get(kind)?.get(keyOf(namespace, name));
  }

  /** In the order of their keys, as etcd gives them. */
  all(kind: string) {
    const objects = this.kinds.get(kind);
    if (!objects) return none;
    let list = this.lists.get(kind);
    if (!list) {
      list = [...objects.keys()].sort().map((key) => objects.get(key));
      this.lists.set(kind, list);
    }
    return list;
  }

  getAt(revision: number, kind: string, namespace: string | undefined, name: string) {
    const wanted = kind + keyOf(namespace, name);
    return this.past.findLast(([version, id]) => version <= revision && id === wanted)?.[2];
  }

  /** The states that objects of one name have had after a revision. */
  since(revision: number, kind: string, namespace: string | undefined, name: string) {
    const wanted = kind + keyOf(namespace, name);
    return this.past.flatMap(
      ([version, id, after]) => (version > revision && id === wanted && after) || [],
    );
  }

  within = (kind: string, namespace: string) =>
    this.all(kind).filter(({ metadata }) => metadata.namespace === namespace);

  private admit(before, after, call: Call) {
    const inForce = (after ?? before).kind === PV && this.get(InForce, '', 'all')?.spec;
    if (inForce) admit(inForce, before, after, call);
  }

  /** Stores an object as it is. */
  put(before, after) {
    const { kind, metadata } = after ?? before;
    if (!this.kinds.has(kind)) this.kinds.set(kind, new Map());
    const key = keyOf(metadata.namespace, metadata.name);
    if (after) this.kinds.get(kind).set(key, after);
    else this.kinds.get(kind).delete(key);
    this.lists.delete(kind);
    this.version++;
    this.past.push([this.version, kind + key, after]);
    this.onChange?.(before, after);
    return after ?? before;
  }

  create(manifest, call: Call = {}) {
    const { kind, metadata } = manifest;
    if (metadata.namespace) {
      const home = this.get('Namespace', '', metadata.namespace);
      if (!home) throw new ApiError(404, 'NotFound', `namespace ${metadata.namespace} not found`);
      if (isGoing(home)) throw new ApiError(403, 'Forbidden', 'the namespace is being terminated');
    }
    if (this.get(kind, metadata.namespace, metadata.name))
      throw new ApiError(409, 'AlreadyExists', `${kind} ${metadata.name} already exists`);
    const version = this.version + 1;
    const object = {
      ...manifest,
      metadata: {
        ...metadata,
        uid: `uid-${version}`,
        resourceVersion: String(version),
        creationTimestamp: this.timestamp(),
      },
    };
    if (kind === Policy) object.metadata.generation = 1;
    if (kind === 'StatefulSet') {
      object.metadata.generation = 1;
      object.status = { replicas: 0 };
    }
    if (kind === PVC || kind === PV || kind === 'Pod') object.status = { phase: 'Pending' };
    if (kind === PVC) {
      object.metadata.finalizers = [...new Set([...(metadata.finalizers ?? []), claimProtection])];
      object.spec = { storageClassName: 'standard', volumeMode: 'Filesystem', ...object.spec };
    }
    if (kind === PV)
      object.metadata.finalizers = [...(metadata.finalizers ?? []), volumeProtection];
    this.admit(undefined, object, call);
    return call.dryRun ? object : this.put(undefined, object);
  }

  /** The stored object, which must have the UID and resourceVersion that `object` names, if any. */
  private current({ kind, metadata }) {
    const stored = this.get(kind, metadata.namespace, metadata.name);
    if (!stored) throw new ApiError(404, 'NotFound', `${kind} ${metadata.name} not found`);
    const { uid = stored.metadata.uid, resourceVersion = stored.metadata.resourceVersion } =
      metadata;
    if (uid !== stored.metadata.uid || resourceVersion !== stored.metadata.resourceVersion)
      throw new ApiError(409, 'Conflict', `${kind} ${metadata.name} has been modified`);
    return stored;
  }

  /** A patch that changes nothing still passes admission. */
  patch(object, patch, call: Call = {}) {
    const before = this.current(object);
    const ignored = call.subresource ? 'spec' : before.kind === PV && 'status';
    const merged = merge(before, ignored ? { ...patch, [ignored]: undefined } : patch);
    this.admit(before, merged, call);
    if (merged === before) return before;
    const metadata = { ...merged.metadata, resourceVersion: String(this.version + 1) };
    const after = { ...merged, metadata };
    for (const field of ['ownerReferences', 'finalizers', 'annotations', 'labels']) {
      if (metadata[field] && Object.keys(metadata[field]).length === 0)
        Reflect.deleteProperty(metadata, field);
    }
    if (metadata.ownerReferences?.filter(({ controller }) => controller).length > 1)
      throw new ApiError(422, 'Invalid', 'only one reference can have Controller set to true');
    const had = before.metadata.finalizers ?? [];
    if (isGoing(before) && metadata.finalizers?.some((name) => !had.includes(name)))
      throw new ApiError(422, 'Invalid', 'no new finalizers can be added while being deleted');
    if (metadata.generation && after.spec !== before.spec) metadata.generation++;
    if (policyOf(after) !== policyOf(before))
      metadata.managedFields = [{ manager: call.fieldManager, fieldsV1: policyField }];
    if (after.kind === PV && after.status.phase !== before.status.phase)
      after.status = { ...after.status, lastPhaseTransitionTime: this.timestamp() };
    if (call.dryRun) return after;
    return this.put(before, isGoing(after) && !isHeld(after) ? undefined : after);
  }

  delete(object, propagation = 'Background', call: Call = {}) {
    const before = this.current(object);
    this.admit(before, undefined, call);
    if (call.dryRun || isGoing(before)) return before;
    const added = { Orphan: ['orphan'], Foreground: ['foregroundDeletion'] }[propagation] ?? [];
    const finalizers = [...(before.metadata.finalizers ?? []), ...added];
    const metadata = {
      ...before.metadata,
      ...(finalizers.length > 0 && { finalizers }),
      ...(before.metadata.generation && { generation: before.metadata.generation + 1 }),
      resourceVersion: String(this.version + 1),
      deletionTimestamp: this.timestamp(),
    };
    const after = { ...before, metadata };
    return this.put(before, isHeld(after) ? after : undefined);
  }
}

/** A namespace waits for its controller, and a scheduled pod for its kubelet. */
function isHeld({ kind, metadata, spec }) {
  return metadata.finalizers || kind === 'Namespace' || (kind === 'Pod' && spec.nodeName);
}
