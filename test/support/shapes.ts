import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { userOf } from '../../events/names.ts';
import { choreNames, routes } from '../../events/routing.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { markRecord } from '../../functions/shared/storage/claim/records.ts';
import { choreHandler } from '../../functions/shared/runtime/chore-handler.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { choresOf } from '../../functions/sweep/chores.ts';
import { clusterManifests } from '../../infra/cluster/manifests.ts';
import { sweepHere } from '../../infra/host/sweep-here.ts';
import { startPlane } from '../bench/fleet/plane.ts';
import { range } from '../bench/measure.ts';
import { claim, pod, settings, statefulSet } from './manifests.ts';
import { startProxy } from './proxy.ts';

export function sweepRequest(name, chore = 'collect-claims') {
  const objects = [{ kind: 'Namespace', namespace: '', name }];
  return {
    'detail-type': 'Sweep Requested',
    time: new Date().toISOString(),
    detail: { version: 1, cluster: 'shapes', chore, objects },
  };
}

/**
 * A real API server without controllers, on which clusters of any shape are written by hand, and a
 * meter for what the chores ask of it. Every claim is under `protect-claims`.
 */
export async function startShapes() {
  const plane = await startPlane();
  await plane.stopControllers();
  const { admin } = plane;
  const config = parseConfig({
    chores: choreNames,
    clusters: [{ name: 'shapes', external: true }],
    defaults: { 'protect-claims': 'enabled' },
  });
  const create = (object) => admin.write({ verb: 'create', object });
  const patch = (object, change, options?) =>
    admin.write({ verb: 'patch', object, patch: change }, options);
  const setStatus = (object, status) => patch(object, { status }, { subresource: 'status' });
  for (const object of clusterManifests({ cluster: 'shapes', config })) await create(object);
  const proxy = await startProxy(plane, undefined, true);

  /** By the UID of their claim. */
  const volumeNames = new Map();

  async function addClaim(namespace, name, { isDue = false, labels = {} } = {}) {
    const volumeName = `pvc-${randomUUID()}`;
    let made = await create(claim(namespace, name, { labels, spec: { volumeName } }));
    const { uid } = made.metadata;
    volumeNames.set(uid, volumeName);
    const { accessModes, resources } = made.spec;
    const volume = await create({
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name: volumeName },
      spec: {
        accessModes,
        capacity: resources.requests,
        claimRef: { namespace, name, uid },
        csi: { driver: 'ebs.csi.aws.com', volumeHandle: `vol-${uid.slice(-12)}` },
        persistentVolumeReclaimPolicy: 'Delete',
      },
    });
    await setStatus(volume, { phase: 'Bound' });
    made = await setStatus(made, { phase: 'Bound', capacity: resources.requests });
    if (!isDue) return;
    const since = new Date(Date.now() - 2 * day).toISOString();
    const annotations = {
      ...settings({ 'collect-claims': 'when-unused' }),
      [markRecord.annotation]: JSON.stringify({ version: 1, uid, since, cause: 'unused' }),
    };
    // No controller is there to take the finalizer off.
    await patch(made, { metadata: { annotations, finalizers: null } });
  }

  async function addNamespace(name, values = {}) {
    await create({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name, annotations: settings(values) },
    });
  }

  async function addSet(namespace, replicas) {
    const set = await create(statefulSet(namespace, 'db', { replicas }));
    await setStatus(set, { observedGeneration: 1, replicas, updateRevision: 'db-1' });
    const ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: set.metadata.uid },
    ];
    const metadata = { name: 'db-1', namespace, ownerReferences };
    await create({
      apiVersion: 'apps/v1',
      kind: 'ControllerRevision',
      metadata,
      revision: 1,
      data: {},
    });
    const add = (ordinal) => addClaim(namespace, `data-db-${ordinal}`, { labels: { app: 'db' } });
    await pMap(range(replicas), add, { concurrency: 8 });
  }

  /** What `work` asks of the API server. */
  async function measure(work) {
    Object.assign(proxy.seen, { requests: [], bytesRead: 0, bytesWritten: 0 });
    const start = performance.now();
    const result = await work();
    const { requests, bytesRead, bytesWritten } = proxy.seen;
    return {
      result,
      time: performance.now() - start,
      requests: requests.length,
      bytesRead,
      bytesWritten,
      writes: requests.filter((line) => !line.startsWith('GET')).length,
      volumeLists: requests.filter((line) => line.includes('/persistentvolumes?')).length,
    };
  }

  /** Hands one batch to the handlers of these chores, each as its own user. Returns what they announced. */
  async function deliver(chores, events) {
    const published = [];
    for (const chore of chores) {
      const cluster = await proxy.cluster(userOf(chore.name));
      const errors = [];
      const due = [...events];
      const handler = choreHandler(chore, {
        log: { ...silentLog, error: (_, fields) => errors.push(fields) },
        connect: async (name) => ({ name, cluster, config }),
        publish: async (events) => void published.push(...events.map(({ detail }) => detail)),
        later: async (event, delay) => void (delay === 0 && due.push(event)),
        count: () => undefined,
      });
      while (due.length > 0) {
        const Records = due
          .splice(0)
          .map((event, index) => ({ messageId: String(index), body: JSON.stringify(event) }));
        await handler({ Records }, { awsRequestId: '1', getRemainingTimeInMillis: () => 60_000 });
      }
      if (errors.length > 0) throw new Error(JSON.stringify(errors));
    }
    return published;
  }

  const shapes = {
    ...plane,
    config,
    proxy,
    measure,

    /** One namespace of `size` claims, of which `due` are due for quarantine. A pod mounts the last. */
    async addCrowded(namespace, size, due = 0) {
      await addNamespace(namespace, { 'collect-claims': 'when-deleted' });
      await create({
        apiVersion: 'v1',
        kind: 'ServiceAccount',
        metadata: { name: 'default', namespace },
      });
      const add = (index) => addClaim(namespace, `claim-${index}`, { isDue: index < due });
      await pMap(range(size), add, { concurrency: 8 });
      await create(pod(namespace, 'user', { claims: [`claim-${size - 1}`] }));
    },

    /** Namespaces with one StatefulSet of one claim each. */
    addSmall(count) {
      async function add(index) {
        await addNamespace(`small-${index}`, { 'collect-claims': 'when-deleted' });
        await addSet(`small-${index}`, 1);
      }
      return pMap(range(count), add, { concurrency: 8 });
    },

    /** A StatefulSet that has given up its claims. They are marked, and due for quarantine. */
    async addOrphans(namespace, size, cause: 'scaled-down' | 'set-deleted') {
      await addNamespace(namespace, { 'collect-claims': 'when-deleted,when-scaled', grace: '0s' });
      await addSet(namespace, size);
      await shapes.sweep({ namespace });
      const set = await admin.get('StatefulSet', namespace, 'db');
      if (cause === 'scaled-down') {
        await setStatus(await patch(set, { spec: { replicas: 1 } }), { observedGeneration: 2 });
      } else {
        for (const object of [set, await admin.get('ControllerRevision', namespace, 'db-1')])
          await admin.write({ verb: 'delete', object });
      }
      await shapes.sweep({ namespace, cap: 0 });
      for (const one of await admin.list('PersistentVolumeClaim', { namespace }))
        await patch(one, { metadata: { finalizers: null } });
    },

    /** Writes to objects of one kind, as one batch for every chore that they wake. */
    change(changed, verb = 'create') {
      const objects = [changed].flat();
      return deliver(
        choresOf(config).filter(({ name }) => routes[name].kinds.includes(objects[0].kind)),
        objects.map((object) => ({
          'detail-type': 'Object Changed',
          detail: { version: 1, cluster: 'shapes', object, verb, writer: 'external' },
        })),
      );
    },

    /** No controller is there to take the finalizer off. */
    async removeClaim(object) {
      await admin.write({
        verb: 'delete',
        object: await patch(object, { metadata: { finalizers: null } }),
      });
    },

    /** One invocation of a chore on a namespace, as a sweep asks for it. */
    invoke: (name, chore = collectClaims) => deliver([chore], [sweepRequest(name, chore.name)]),

    /** `kubetender sweep`. With `cap: 0` it quarantines nothing. */
    async sweep({ namespace = undefined, cap = 25 } = {}) {
      const claims = { ...config.claims, quarantinesPerHour: cap };
      const options = {
        name: 'shapes',
        cluster: await proxy.cluster(),
        config: { ...config, claims },
      };
      const report = await sweepHere({ ...options, chores: choresOf(config), namespace });
      if (report.failures.length > 0) throw report.failures[0].error;
      return report;
    },

    /** Does the volume controller's work for the claims that these events say are quarantined. */
    async releaseVolumes(events) {
      for (const { detail } of events.filter((one) => one.detail.reason === 'ClaimQuarantined')) {
        const volume = await admin.get('PersistentVolume', '', volumeNames.get(detail.object.uid));
        await setStatus(volume, { phase: 'Released' });
      }
    },

    /** Frees the hour's places under the cap. */
    async resetCap() {
      const object = await admin.get('ConfigMap', 'kubetender', 'ledger');
      if (object) await admin.write({ verb: 'delete', object });
    },

    async stop() {
      proxy.stop();
      await plane.stop();
    },
  };
  return shapes;
}
