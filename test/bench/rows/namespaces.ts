import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { parseConfig } from '../../../events/config/config.ts';
import { listParts, shelfOf } from '../../../functions/shared/copies/store.ts';
import { chunksOf } from '../../../functions/shared/runtime/discover.ts';
import { clusterManifests } from '../../../infra/cluster/manifests.ts';
import { eventually } from '../../support/eventually.ts';
import { settings, workload } from '../../support/manifests.ts';
import { configMap, secret } from '../../support/namespaces.ts';
import { sweepRequest } from '../../support/shapes.ts';
import { bounded, duration, megabytes, noted } from '../figures.ts';
import { requestsOf } from '../fleet/commands.ts';
import { startLambda } from '../lambda.ts';
import { range, runMeasured, timed } from '../measure.ts';

const chore = 'protect-objects';
const config = parseConfig({ chores: [chore], clusters: [{ name: 'shapes', external: true }] });

function planeOf(bench) {
  return bench.once('copying', async () => {
    const plane = await bench.plane();
    const create = (object) => plane.admin.write({ verb: 'create', object });
    for (const object of clusterManifests({ cluster: 'shapes', config })) await create(object);
    return { ...plane, create };
  });
}

/** Of every ten: four Secrets and four ConfigMaps of random text, a Service and a Deployment. */
function objectAt(namespace, index, bytes) {
  const [name, text] = [`o${index}`, randomBytes(bytes / 2).toString('hex')];
  if (index % 10 < 4) return secret(namespace, name, text);
  if (index % 10 < 8) return configMap(namespace, name, { text });
  if (index % 10 === 9) return workload('Deployment', namespace, name, { replicas: 0 });
  const spec = { ports: [{ port: 80 }] };
  return { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace }, spec };
}

async function fill({ create, admin }, name, size, bytes = 2000) {
  const annotations = settings({ [chore]: 'enabled' });
  await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations } });
  await pMap(range(size), (index) => create(objectAt(name, index, bytes)), { concurrency: 8 });
  await eventually(async () => {
    const all = await admin.list('Deployment', { namespace: name });
    if (all.some(({ metadata, status }) => status.observedGeneration !== metadata.generation))
      throw new Error('The controllers are still at work');
  });
}

/** One sweep of these namespaces by the function, in batches of 100 as the stack delivers them. */
async function sweep(bench, plane, names) {
  const lambda = await startLambda(bench, chore, { config, accessFor: plane.accessFor });
  const time = new Date().toISOString();
  const events = names.map((name) => ({ ...sweepRequest(name, chore), time }));
  const cost = await requestsOf(plane, async () => ({
    time: await timed(async () => {
      for (let due = events; due.length > 0; due = lambda.handedOn.splice(0))
        for (const batch of chunksOf(due, 100)) await lambda.deliver(batch);
    }),
  }));
  return { ...cost, memory: (await lambda.stop()).memory };
}

const costOf = ({ time, requests }) => `${duration(time)}, ${requests.length} requests`;

async function headerOf({ admin }, name) {
  const [{ current }] = shelfOf(await listParts(admin, name)).byUid.values();
  return current.header;
}

async function* roundTrip(bench, plane, size) {
  const { admin, kubeconfig } = plane;
  const name = `whole-${size}`;
  await fill(plane, name, size);
  const first = await sweep(bench, plane, [name]);
  yield noted(
    `${size}: the first copy`,
    `${costOf(first)}, ${megabytes((await headerOf(plane, name)).size)} of JSON`,
  );

  await admin.write({ verb: 'delete', object: await admin.get('Namespace', '', name) });
  const last = await sweep(bench, plane, [name]);
  if (!(await headerOf(plane, name)).isExact) throw new Error('The copy is not of the last moment');
  yield noted(`${size}: the copy at the delete`, costOf(last));
  yield bounded(
    `${size}: the function's peak memory`,
    Math.max(first.memory, last.memory),
    256e6,
    megabytes,
  );

  const args = [await bench.bin(), 'restore', `ns/${name}`, '--yes', '--kubeconfig', kubeconfig];
  await eventually(async () => {
    if (await admin.get('Namespace', '', name)) throw new Error('The namespace is still there');
  }, 600_000);
  const restore = await requestsOf(plane, () => runMeasured(process.execPath, args));
  const kinds = ['Secret', 'ConfigMap', 'Service', 'Deployment'];
  const back = await Promise.all(
    kinds.map((kind) => admin.listMetadata(kind, { namespace: name })),
  );
  if (back.flat().length !== size) throw new Error(`${back.flat().length} of ${size} are back`);
  yield noted(`${size}: restore`, `${costOf(restore)}, ${megabytes(restore.memory)}`);
}

/** The copy and the restore of a namespace of 200 objects and of 2,000, and the copy of one over the limit. */
export async function* namespace(bench) {
  const plane = await planeOf(bench);
  for (const size of [200, 2000]) yield* roundTrip(bench, plane, size);

  await fill(plane, 'full', 100, 400_000);
  await sweep(bench, plane, ['full']);
  await plane.create(secret('full', 'new', 'one'));
  const { memory } = await sweep(bench, plane, ['full']);
  if ((await headerOf(plane, 'full')).omitted.length === 0) throw new Error('It is not full');
  yield bounded('at the size limit: peak memory of a refresh', memory, 256e6, megabytes);
}

/** A sweep of 200 protected namespaces of 20 objects each, in which nothing has changed. */
export async function* copies(bench) {
  const plane = await planeOf(bench);
  const names = range(200).map((index) => `resting-${index}`);
  await pMap(names, (name) => fill(plane, name, 20), { concurrency: 4 });
  yield noted('the first sweep', costOf(await sweep(bench, plane, names)));
  const rest = await sweep(bench, plane, names);
  const lists = rest.requests.filter(({ verb }) => verb === 'list');
  const narrow = lists.filter(({ objectRef }) => objectRef.namespace?.startsWith('resting-'));
  yield noted('at rest', `${costOf(rest)}, of which ${lists.length} lists`);
  yield bounded('at rest: writes', rest.writes.length, 0);
  yield bounded('at rest: lists in single namespaces', narrow.length, 0);
  yield bounded('at rest: peak memory', rest.memory, 256e6, megabytes);
}
