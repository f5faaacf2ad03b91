import pRetry from 'p-retry';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { kindIdOf, type Served } from '../../../../../functions/shared/kubernetes/served.ts';
import { fieldManager, type Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import {
  ApiError,
  isConflict,
  isNotFound,
  messageOf,
} from '../../../../../functions/shared/kubernetes/errors.ts';
import { isRecord } from '../../../../../functions/shared/kubernetes/json.ts';
import {
  is,
  type KubeObject,
  type Manifest,
  type OwnerReference,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { pathOf } from '../../../../../functions/shared/kubernetes/paths.ts';
import type { ApiRequest } from '../../../../../functions/shared/kubernetes/transport.ts';
import {
  asManagedFields,
  owns,
  type Writer,
} from '../../../../../functions/shared/kubernetes/writers.ts';
import {
  edit,
  setOwners,
  type MergePatch,
} from '../../../../../functions/shared/kubernetes/writes.ts';
import { takeGuardBack } from '../../../../../functions/shared/storage/claim/guard.ts';
import { restoredRecord } from '../../../../../functions/shared/storage/claim/restored.ts';

// An object comes back in two writes. The first creates it. The second gives it its owners and its
// old field managers, in place of the one that created it, which so marks the work that is left.

const creator = 'kubetender-restore';

type Named = Pick<Manifest, 'apiVersion' | 'kind'> & { metadata: { name: string } };

/** A claim that has got its disk back was created as for any restore of a disk. */
function isCreator(writer: Writer, object: KubeObject): boolean {
  const isRestoredClaim =
    is('PersistentVolumeClaim', object) && restoredRecord.read(object).state === 'present';
  return (
    writer.manager === creator ||
    (isRestoredClaim && writer.manager === fieldManager && owns(writer, 'spec'))
  );
}

export function isUnfinished(object: KubeObject): boolean {
  return object.metadata.managedFields?.some((writer) => isCreator(writer, object)) ?? false;
}

/** The API server records no writer for a change to an object that has none, so the first is named. */
function firstWriterFor({ apiVersion, metadata }: KubeObject): { managedFields?: Writer[] } {
  const fieldsV1 = { 'f:metadata': { 'f:labels': {} } };
  const writer = { manager: creator, operation: 'Update', fieldsType: 'FieldsV1', fieldsV1 };
  return metadata.managedFields ? {} : { managedFields: [{ ...writer, apiVersion }] };
}

/** Whoever has written since keeps their fields. */
function writersFor(live: KubeObject, earlier: KubeObject): Writer[] {
  const idOf = ({ manager, operation, subresource }: Writer): string =>
    JSON.stringify([manager, operation, subresource]);
  const old = (earlier.metadata.managedFields ?? []).filter(
    (writer) => !isCreator(writer, earlier),
  );
  const since = (live.metadata.managedFields ?? []).filter((writer) => !isCreator(writer, live));
  return [...new Map([...old, ...since].map((writer) => [idOf(writer), writer])).values()];
}

export function finishingPatch(
  live: KubeObject,
  earlier: KubeObject,
  owners: OwnerReference[],
): MergePatch {
  const present = live.metadata.ownerReferences ?? [];
  const isControlled = present.some(({ controller }) => controller);
  const lacked = owners.filter(({ uid }) => !present.some((one) => one.uid === uid));
  const added = lacked.filter(({ controller }) => !(controller && isControlled));
  const needsNoGuard =
    owners.length > 0 &&
    added.length === lacked.length &&
    owners.every(({ kind }) => kind !== 'Namespace');
  const { metadata } =
    edit(live, (draft) => {
      if (added.length > 0) setOwners(draft, [...present, ...added]);
      if (needsNoGuard && is('PersistentVolumeClaim', draft)) takeGuardBack(draft);
    })?.patch ?? {};
  const managedFields = asManagedFields(writersFor(live, earlier));
  return { metadata: { ...(isRecord(metadata) && metadata), managedFields } };
}

/** A webhook may quote the object that it refuses. */
export function withoutValues(error: unknown, ...objects: Saved[]): string {
  const values = objects.flatMap((object) =>
    is('Secret', object) && isRecord(object.data) ? Object.values(object.data) : [],
  );
  return values
    .flatMap((value) => [value, Buffer.from(value, 'base64').toString().trim()])
    .filter((value) => value.length >= 4)
    .reduce((text, value) => text.replaceAll(value, '(hidden)'), messageOf(error));
}

/** A new quota refuses everything until its controller has counted, and a pod waits for its account. */
const notYet = /status unknown for quota|error looking up service account/;
const retrying = { retries: 19, factor: 1 };

function ignoreNotFound(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
}

/** Quotas that are updated side by side give a conflict too, so the status does not tell. */
function ignoreTakenName(error: unknown): undefined {
  if (!(error instanceof ApiError) || error.reason !== 'AlreadyExists') throw error;
}

export interface Writes {
  get(object: Named): Promise<Saved | undefined>;
  /** Undefined if the name is taken. */
  create(manifest: Manifest): Promise<Saved | undefined>;
  /** `patchFor` is asked again if the object has changed meanwhile. */
  patch(
    live: Saved,
    patchFor: (live: Saved) => MergePatch | undefined,
    isUnfinished?: boolean,
  ): Promise<Saved | undefined>;
}

/** Whatever a copy says, these reach only this namespace and the objects in it. */
export function writesIn(cluster: Cluster, { byId }: Served, namespace: string): Writes {
  function pathFor(object: Named, name: string | undefined, isWrite: boolean): string {
    const endpoint = byId.get(kindIdOf(object));
    const isOwn = kindIdOf(object) === 'Namespace' && object.metadata.name === namespace;
    if (!endpoint || (isWrite && !endpoint.namespaced && !isOwn))
      throw new Error(`${kindIdOf(object)} is no namespaced kind of this cluster`);
    const { apiVersion } = isWrite ? object : endpoint;
    return pathOf({ ...endpoint, apiVersion }, namespace, name);
  }

  const send = (request: ApiRequest): Promise<Saved> => cluster.request(request) as Promise<Saved>;

  const get: Writes['get'] = async (object) =>
    send({ method: 'GET', path: pathFor(object, object.metadata.name, false) }).catch(
      ignoreNotFound,
    );

  const create: Writes['create'] = async (body) => {
    const path = `${pathFor(body, undefined, true)}?fieldManager=${creator}`;
    return pRetry(() => send({ method: 'POST', path, body }).catch(ignoreTakenName), {
      ...retrying,
      minTimeout: 250,
      shouldRetry: ({ error }) => isConflict(error) || notYet.test(error.message),
    });
  };

  const patch: Writes['patch'] = (first, patchFor, isLeftUnfinished) => {
    async function attempt(count: number): Promise<Saved | undefined> {
      const live = count === 1 ? first : await get(first);
      if (live?.metadata.uid !== first.metadata.uid) return undefined;
      const changes = patchFor(live);
      if (!changes) return live;
      const { uid, resourceVersion, name } = live.metadata;
      const [manager, named] = isLeftUnfinished
        ? [creator, firstWriterFor(live)]
        : [fieldManager, {}];
      const metadata = { ...named, ...(isRecord(changes.metadata) && changes.metadata) };
      const body = { ...changes, metadata: { ...metadata, uid, resourceVersion } };
      const path = `${pathFor(live, name, true)}?fieldManager=${manager}`;
      const contentType = 'application/merge-patch+json';
      return send({ method: 'PATCH', path, contentType, body }).catch(ignoreNotFound);
    }
    return pRetry(attempt, {
      ...retrying,
      minTimeout: 0,
      shouldRetry: ({ error }) => isConflict(error),
    });
  };

  return { get, create, patch };
}
