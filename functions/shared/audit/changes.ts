import { auditedWriteSchema, type AuditedWrite } from '../../../events/audit.ts';
import {
  objectChangedSchema,
  objectRefSchema,
  type BusEvent,
  type ObjectChanged,
} from '../../../events/bus.ts';
import { groupOf, kinds, type Kind } from '../../../events/kinds.ts';
import {
  installNamespace,
  isSystemNamespace,
  journalPrefix,
  userOf,
} from '../../../events/names.ts';
import {
  choreNames,
  externalWriter,
  routes,
  writersFor,
  type ChoreName,
} from '../../../events/routing.ts';
import { isRecord, tryJson, valueAt } from '../kubernetes/json.ts';
import { revisionLabel } from '../workloads/workload.ts';

const writeVerbs = new Set<unknown>(auditedWriteSchema.shape.verb.options);

/** The other subresources (`status`, `binding`, `finalize`, …) change nothing that a chore reads. */
const subresources = new Set<unknown>([undefined, '', 'scale', 'eviction']);

const writers = new Map(choreNames.map((chore) => [userOf(chore), chore]));

/** Most entries are reads or status updates, so they are dropped before any validation. */
function isCompletedWrite(entry: Record<string, unknown>): boolean {
  if (entry.stage !== 'ResponseComplete' || !writeVerbs.has(entry.verb)) return false;
  const code = valueAt(entry.responseStatus, 'code');
  return (
    typeof code === 'number' &&
    code >= 200 &&
    code < 300 &&
    subresources.has(valueAt(entry.objectRef, 'subresource'))
  );
}

/** A dry run succeeds like a real write. It shows only in the query or in a delete's options. */
function isDryRun({ requestURI, requestObject }: AuditedWrite): boolean {
  const option =
    valueAt(requestObject, 'dryRun') ?? valueAt(requestObject, 'deleteOptions', 'dryRun');
  return /[?&]dryRun=[^&]/.test(requestURI) || (Array.isArray(option) && option.length > 0);
}

/** Whether the body, where there is one, shows that no chore would look at the object. */
export function isIrrelevant(kind: Kind, object: ObjectChanged['object'], body: unknown): boolean {
  // Only protection works in a `kube-*` namespace.
  if (
    isSystemNamespace(object.namespace) &&
    !['StatefulSet', 'PersistentVolumeClaim'].includes(kind)
  )
    return true;
  if (kind === 'ConfigMap')
    return object.namespace !== installNamespace || !object.name?.startsWith(journalPrefix);
  if (kind === 'ReplicaSet')
    return valueAt(body, 'metadata', 'labels', revisionLabel) !== undefined;
  if (kind !== 'Pod' || valueAt(body, 'kind') !== 'Pod') return false;
  const volumes = valueAt(body, 'spec', 'volumes');
  return (
    !Array.isArray(volumes) || !volumes.some((volume) => valueAt(volume, 'persistentVolumeClaim'))
  );
}

/** A delete only marks an object that has finalizers. It goes with the update that takes off the last. */
function removesObject({ verb, responseObject }: AuditedWrite): boolean {
  const metadata = valueAt(responseObject, 'metadata');
  const isFinalized = valueAt(metadata, 'deletionTimestamp') && !valueAt(metadata, 'finalizers');
  return verb === 'delete' || Boolean(isFinalized);
}

const attributed: Kind[] = ['Namespace', 'StatefulSet', 'PersistentVolumeClaim'];

/** The namespace controller and the garbage collector only carry out what someone else has asked for. */
const controller =
  /^system:(?:kube-controller-manager$|serviceaccount:kube-system:.*(?:-controller|garbage-collector)$)/;

function deleterOf(kind: Kind, write: AuditedWrite): ObjectChanged['deletedBy'] {
  const [real, assumed] = [write.user.username, write.impersonatedUser?.username];
  const time = new Date(String(write.requestReceivedTimestamp));
  if (write.verb !== 'delete' || !attributed.includes(kind) || !real || controller.test(real))
    return undefined;
  const user = assumed ? (writers.has(assumed) ? assumed : `${real} as ${assumed}`) : real;
  return Number.isNaN(time.getTime())
    ? undefined
    : { user: user.slice(0, 300), at: time.toISOString() };
}

const claimsSchema = objectChangedSchema.shape.claims;

/** The claims that a delete, or any change of a volume, concerns. Once the object is gone, only the event can lead to them. */
export function claimsOf(
  { kind, namespace, name }: ObjectChanged['object'],
  body: unknown,
  isDelete: boolean,
): ObjectChanged['claims'] {
  if (!isDelete && kind !== 'PersistentVolume') return undefined;
  if (kind === 'PersistentVolumeClaim' && name) return [{ namespace, name }];
  if (valueAt(body, 'kind') !== kind) return undefined;
  if (kind === 'PersistentVolume')
    return claimsSchema.safeParse([valueAt(body, 'spec', 'claimRef')]).data;
  const volumes = kind === 'Pod' && valueAt(body, 'spec', 'volumes');
  if (!Array.isArray(volumes)) return undefined;
  const names = volumes.flatMap((one) => valueAt(one, 'persistentVolumeClaim', 'claimName') ?? []);
  return claimsSchema.safeParse(names.map((one) => ({ namespace, name: one }))).data;
}

/**
 * CloudWatch cuts entries at 1 MB. The API server writes the bodies after all that identifies the
 * request, so the beginning of a cut entry is still enough.
 */
export function parseAuditLine(line: string): unknown {
  const whole = tryJson(line);
  if (whole !== undefined) return whole;
  const bodies = line.search(/,"re(?:quest|sponse)Object":/);
  return bodies < 0 ? undefined : tryJson(`${line.slice(0, bodies)}}`);
}

export interface Changes {
  /** One for each object that changed. */
  events: BusEvent[];
  seen: number;
  unreadable: number;
}

/** Turns audit entries into events that name an object and carry nothing of it. */
export function changesIn(
  entries: Iterable<unknown>,
  cluster: string,
  chores: readonly ChoreName[],
): Changes {
  const watched = new Map(
    chores
      .flatMap((chore) => routes[chore].kinds)
      .map((kind) => [`${groupOf(kinds[kind].apiVersion)}/${kinds[kind].resource}`, kind]),
  );
  const wakesAny = (kind: Kind, writer: string): boolean =>
    chores.some(
      (chore) =>
        routes[chore].kinds.some((routed) => routed === kind) && writersFor(chore).includes(writer),
    );
  const changes = new Map<string, ObjectChanged>();
  const counts = { seen: 0, unreadable: 0 };

  function take(write: AuditedWrite): void {
    const { apiGroup = '', resource, subresource, namespace = '' } = write.objectRef;
    const kind = watched.get(`${apiGroup}/${resource}`);
    const writer =
      writers.get((write.impersonatedUser ?? write.user).username ?? '') ?? externalWriter;
    if (!kind || !wakesAny(kind, writer) || isDryRun(write)) return;

    // With `generateName`, only the response has the name.
    const generated =
      write.verb === 'create' ? valueAt(write.responseObject, 'metadata', 'name') : undefined;
    const name =
      write.objectRef.name || (objectRefSchema.shape.name.safeParse(generated).data ?? '');
    const object = {
      kind,
      namespace: kinds[kind].namespaced ? namespace : '',
      ...(name && { name }),
    };
    if (isIrrelevant(kind, object, write.responseObject)) return;

    const id = `${kind}/${object.namespace}/${name}`;
    // A change by several writers counts as external, which wakes every chore that any would.
    const merged = (changes.get(id)?.writer ?? writer) === writer ? writer : externalWriter;
    const claims =
      claimsOf(object, write.responseObject, removesObject(write)) ?? changes.get(id)?.claims;
    const deletedBy = changes.get(id)?.deletedBy ?? deleterOf(kind, write);
    changes.set(id, {
      version: 1,
      cluster,
      object,
      verb: subresource === 'eviction' ? 'delete' : write.verb,
      writer: merged,
      ...(deletedBy && { deletedBy }),
      ...(claims && { claims }),
    });
  }

  for (const entry of entries) {
    counts.seen++;
    if (isRecord(entry) && !isCompletedWrite(entry)) continue;
    const write = auditedWriteSchema.safeParse(entry);
    if (write.success) take(write.data);
    // A write outside the resource paths, such as a token review by a proxy, has no objectRef.
    else if (!isRecord(entry) || entry.objectRef !== undefined) counts.unreadable++;
  }
  return {
    ...counts,
    events: [...changes.values()].map((detail) => ({ 'detail-type': 'Object Changed', detail })),
  };
}
