import { day } from '../../events/duration.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { dangerOf } from '../../functions/shared/storage/danger.ts';
import { passGate } from '../../functions/shared/storage/gate.ts';
import { holdName, listIn, policySpecOf } from '../../functions/shared/storage/hold/policy.ts';
import { proveNamespace } from '../../functions/shared/storage/hold/proof.ts';
import { exemptLabel } from '../../functions/shared/storage/volume/record.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { pod, workload } from '../support/manifests.ts';
import { secondVolume } from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

// The gate by itself. Each write here is made up, as a chore with a fault might: no decision asked for it.

const world = useWorld();
const tools = claimTools(world);

const muted = (values = {}) => world.namespace(values, { mute: true });
const protect = { 'protect-claims': 'enabled' };

/** Why the gate turns a write back, or `passes`. */
async function verdictOn(
  namespace,
  write,
  { stake = undefined, onRequest = false, days = 0, cluster = world.admin } = {},
) {
  const passage = { write, danger: dangerOf({ write, stake }), onRequest };
  const [refusal] = await passGate([passage], namespace, {
    cluster,
    config: world.config,
    now: later(days * day),
  });
  return refusal?.why ?? 'passes';
}

const deleting = async (kind, namespace, name) => ({
  verb: 'delete',
  object: await world.get(kind, namespace, name),
});
const patching = async (kind, namespace, name, patch) => ({
  verb: 'patch',
  object: await world.get(kind, namespace, name),
  patch,
});
const givingDelete = (volume) =>
  patching(PV, '', volume, { spec: { persistentVolumeReclaimPolicy: 'Delete' } });

/** A cluster on which one kind may not be read. */
function blindTo(kind) {
  const refuse =
    (method) =>
    (asked, ...rest) =>
      asked === kind
        ? Promise.reject(new ApiError(403, 'Forbidden', 'not for you'))
        : world.admin[method](asked, ...rest);
  return { ...world.admin, get: refuse('get'), list: refuse('list') };
}

/** A protected claim whose volume is Retain, so that nothing stands against its collection. */
async function collectable() {
  const namespace = await muted(protect);
  const volume = await tools.createClaim(namespace, 'data');
  await world.patch(PV, '', volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  await tools.protect(namespace);
  const write = await deleting(PVC, namespace, 'data');
  expect(await verdictOn(namespace, write)).toBe('passes');
  return { namespace, volume, write };
}

describe("a claim's delete, decided a moment ago,", () => {
  test.concurrent.each([
    [
      'a pod has taken it',
      ({ namespace }) => world.create(pod(namespace, 'web', { claims: ['data'] })),
      'Pod web refers to it',
    ],
    [
      'its volume says keep',
      ({ volume }) => world.annotate(PV, '', volume, { keep: 'true' }),
      'marked keep',
    ],
    [
      'its namespace is paused',
      ({ namespace }) => world.annotate('Namespace', '', namespace, { paused: 'true' }),
      'paused',
    ],
    [
      'its volume is Delete',
      async ({ volume }) => world.admin.write(await givingDelete(volume)),
      'its disk would go with it',
    ],
  ])('is turned back if %s', async (_, change, why) => {
    const scene = await collectable();
    await change(scene);
    expect(await verdictOn(scene.namespace, scene.write)).toContain(why);
  });

  test.concurrent('is turned back if its volume cannot be read', async () => {
    const { namespace, write } = await collectable();
    expect(await verdictOn(namespace, write, { cluster: blindTo(PV) })).toContain(
      'its volume is not known',
    );
  });
});

test.concurrent(
  'a purge waits for the window or a request, and never passes keep or a twin',
  async () => {
    const { namespace, volume } = await tools.quarantined();
    const verdict = async (options?) => verdictOn(namespace, await givingDelete(volume), options);
    expect(await verdict()).toContain('its undo window is not over');
    expect([await verdict({ days: 8 }), await verdict({ onRequest: true })]).toEqual([
      'passes',
      'passes',
    ]);

    await world.annotate('Namespace', '', namespace, { keep: 'true' });
    expect(await verdict({ days: 8, onRequest: true })).toContain('marked keep');
    await world.annotate('Namespace', '', namespace, { keep: null });
    await world.create(secondVolume(await world.get(PV, '', volume), `${volume}-twin`));
    expect(await verdict({ days: 8 })).toContain('is on the same disk');
  },
);

test.concurrent(
  'a namespace is deleted only once each of its disks is recorded and held',
  async () => {
    const namespace = await muted();
    await tools.createClaim(namespace, 'data');
    const verdict = async () => verdictOn(namespace, await deleting('Namespace', '', namespace));
    expect(await verdict()).toContain('its disk would go with it');
    await world.annotate('Namespace', '', namespace, protect);
    await tools.protect(namespace);
    expect(await verdict()).toBe('passes');
  },
);

test.concurrent('no write takes a hold from a held disk', async () => {
  const namespace = await muted(protect);
  await tools.protect(namespace);
  await eventually(async () => expect(await proveNamespace(world.admin, namespace)).toBe(true));
  const volume = await tools.createClaim(namespace, 'data');
  await world.remove(PVC, namespace, 'data');
  await eventually(async () => expect(await world.get(PVC, namespace, 'data')).toBeUndefined());

  const policy = await world.get('ValidatingAdmissionPolicy', '', holdName);
  const list = listIn(policy);
  list.namespaces.delete(namespace);
  const dropping = { verb: 'patch', object: policy, patch: { spec: policySpecOf(list) } };
  const labels = { [exemptLabel]: (await world.get(PV, '', volume)).spec.claimRef.uid };
  expect(await verdictOn(namespace, dropping)).toContain(`${volume} is held`);
  expect(await verdictOn(namespace, { verb: 'delete', object: policy })).toContain('is held');
  expect(
    await verdictOn(namespace, await patching(PV, '', volume, { metadata: { labels } })),
  ).toContain('its claim is gone');
  await tools.protect(namespace);
  expect(await verdictOn(namespace, dropping)).toBe('passes');
});

test.concurrent('a pod is not restarted while it alone holds a deleted claim', async () => {
  const namespace = await muted();
  await tools.createSet(namespace);
  const write = await patching('StatefulSet', namespace, 'db', {
    spec: { template: { metadata: { labels: { a: 'b' } } } },
  });
  expect(await verdictOn(namespace, write)).toBe('passes');
  await world.remove(PVC, namespace, 'data-db-0');
  expect(await verdictOn(namespace, write)).toContain('data-db-0');
});

test.concurrent('nor while it owns a claim, even through another pod', async () => {
  const namespace = await muted();
  await tools.createClaim(namespace, 'data');
  await world.create(workload('Deployment', namespace, 'web'));
  await world.ready('Deployment', namespace, 'web');
  const [{ metadata }] = await world.list('Pod', namespace);
  const ownedBy = ({ name, uid }) => ({
    metadata: { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name, uid }] },
  });
  await world.create(pod(namespace, 'executor'));
  await world.patch('Pod', namespace, 'executor', ownedBy(metadata));
  const executor = await world.get('Pod', namespace, 'executor');
  await world.patch(PVC, namespace, 'data', ownedBy(executor.metadata));
  const write = await patching('Deployment', namespace, 'web', {
    spec: { template: { metadata: { labels: { a: 'b' } } } },
  });
  expect(await verdictOn(namespace, write)).toContain('is owned by a pod');
});

test.each(['PersistentVolume', 'StatefulSet', 'Pod'])(
  'the delete of a %s must say which claims it puts at stake',
  (kind) => {
    const apiVersion = kind === 'StatefulSet' ? 'apps/v1' : 'v1';
    const object = { apiVersion, kind, metadata: { name: 'it', namespace: 'shop' } };
    expect(() => dangerOf({ write: { verb: 'delete', object } })).toThrow(
      'does not say which claims',
    );
  },
);
