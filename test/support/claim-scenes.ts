import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { quarantineLabel } from '../../events/names.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { reconcileClaims } from '../../functions/reconcile-claims/chore.ts';
import { isRecord } from '../../functions/shared/kubernetes/json.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { matchesSelector } from '../../functions/shared/kubernetes/selectors.ts';
import { copyOf } from '../../functions/shared/kubernetes/writes.ts';
import { addGuard } from '../../functions/shared/storage/claim/guard.ts';
import { originRecord } from '../../functions/shared/storage/claim/origin.ts';
import { markRecord } from '../../functions/shared/storage/claim/records.ts';
import { restoredRecord } from '../../functions/shared/storage/claim/restored.ts';
import { emptyList } from '../../functions/shared/storage/hold/list.ts';
import {
  bindingManifest,
  emptyPolicy,
  holdName,
  policySpecOf,
} from '../../functions/shared/storage/hold/policy.ts';
import { volumeRecord } from '../../functions/shared/storage/volume/record.ts';
import { readerOf } from '../../infra/cli/scan/inventory.ts';
import { claim, pod, settings, statefulSet } from './manifests.ts';

// Objects as a cluster would hold them, for the claim chores' pure decisions.

export const now = new Date('2030-06-01T00:00:00Z');
export const ago = (milliseconds: number) => new Date(now.getTime() - milliseconds).toISOString();

const stored = (object, uid, metadata = {}) =>
  copyOf({ ...object, metadata: { ...object.metadata, uid, resourceVersion: '1', ...metadata } });

export const namespaceWith = (values = {}) =>
  stored({ apiVersion: 'v1', kind: 'Namespace' }, 'shop', {
    name: 'shop',
    annotations: settings(values),
  });

export const setWith = ({ name = 'db', metadata = {}, ...options } = {}) => ({
  ...stored(statefulSet('shop', name, options), `set-${name}`, { generation: 1, ...metadata }),
  status: { observedGeneration: 1 },
});

export const podWith = (name, claims = []) => stored(pod('shop', name, { claims }), `pod-${name}`);

export const ownerOf = ({ apiVersion, kind, metadata: { name, uid } }, controller = true) => ({
  apiVersion,
  kind,
  name,
  uid,
  controller,
});

export const revisionWith = (uid, metadata = {}) =>
  stored({ apiVersion: 'apps/v1', kind: 'ControllerRevision' }, uid, { name: uid, ...metadata });

export const originWith = (fields = {}) => ({
  version: 1,
  uid: 'claim',
  set: { name: 'db', uid: 'set-db', createdAt: '2030-01-01T00:00:00Z' },
  whenDeleted: 'Retain',
  settings: {},
  revisions: ['revision'],
  ...fields,
});

/** A claim that is bound to `volume`. `guard` names the holder; `origin` and `mark` are fields. */
export function claimWith(name, { uid = 'claim', origin, mark, guard, restored, ...options } = {}) {
  const spec = { volumeName: 'volume', ...options.spec };
  const object = stored(claim('shop', name, { labels: { app: 'db' }, ...options, spec }), uid);
  if (origin) originRecord.write(object, originWith(origin));
  if (mark) markRecord.write(object, { version: 1, uid, cause: 'unused', ...mark });
  if (restored) restoredRecord.write(object, { version: 1, at: restored });
  if (guard) addGuard(object, namespaceWith(), guard);
  return { ...object, status: { phase: 'Bound' } };
}

/** A volume of the claim `data`. With `record`, which holds fields, it is in quarantine. */
export function volumeWith({ name = 'volume', phase = 'Bound', record, ...options } = {}) {
  const {
    policy = record ? 'Retain' : 'Delete',
    claimRef = { namespace: 'shop', name: 'data', uid: 'claim' },
  } = options;
  const object = stored({ apiVersion: 'v1', kind: 'PersistentVolume' }, name, {
    name,
    annotations: settings(options.settings),
    labels: record ? { [quarantineLabel]: 'shop' } : {},
    ...options.metadata,
  });
  const { spec } = claim('shop', 'data');
  if (record) {
    volumeRecord.write(object, {
      version: 1,
      uid: name,
      claim: { namespace: 'shop', name: 'data', uid: 'claim', labels: {}, annotations: {}, spec },
      reclaimPolicy: 'Delete',
      cause: 'unused',
      at: ago(0),
      undoWindow: 0,
      ...record,
    });
  }
  return {
    ...object,
    spec: {
      accessModes: spec.accessModes,
      capacity: spec.resources.requests,
      claimRef,
      persistentVolumeReclaimPolicy: policy,
    },
    status: { phase },
  };
}

const defaults = parseConfig({});

/** The policy and its binding, with a list that has `shop` on these terms. */
export function holdWith(
  terms = { undoWindow: 7 * day, protectedBy: 'namespace', windowBy: 'defaults' },
) {
  const namespaces = new Map(terms ? [['shop', terms]] : []);
  return [
    stored({ ...emptyPolicy(), spec: policySpecOf({ ...emptyList, namespaces }) }, 'policy'),
    stored(bindingManifest(holdName), 'binding'),
  ];
}

export function readerOver(objects) {
  const ofKind = (kind) => objects.filter((object) => object.kind === kind);
  return readerOf({
    get: async (kind, _, name) => ofKind(kind).find(({ metadata }) => metadata.name === name),
    list: async (kind, { labels }) =>
      ofKind(kind).filter(({ metadata }) => !labels || matchesSelector(labels, metadata.labels)),
    listCustom: async () => [],
  });
}

async function look(chore, objects, { config = defaults } = {}) {
  const context = { config, now };
  const view = await chore.read(namespaceRef('shop'), readerOver(objects), context);
  return { view, context, ...chore.decide(view, context) };
}

export const reconciling = (objects, context?) => look(reconcileClaims, objects, context);
export const protecting = (objects, context?) => look(protectClaims, objects, context);
export const collecting = (objects, context?) => look(collectClaims, objects, context);

function merged(value, patch) {
  if (!isRecord(patch)) return patch;
  const fields = Object.entries({ ...value, ...patch }).filter(([, inner]) => inner !== null);
  return Object.fromEntries(
    fields.map(([key, inner]) => [key, key in patch ? merged(value?.[key], inner) : inner]),
  );
}

/** The object as a patch leaves it. */
export const patched = ({ object, patch }) => merged(object, patch);
