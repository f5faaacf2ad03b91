import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { proveNamespace } from '../../functions/shared/storage/hold/proof.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { claimTools, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite, killedAfter, wasKilled } from '../support/killed.ts';
import { claim, pod, statefulSet } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { teardownsIn } from '../support/teardown.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({
  config: { teardown: { namespaces: ['test-*'] }, claims: { quarantinesPerHour: 1000 } },
});
const teardowns = teardownsIn(world);
const { muted, get, patch, run, start, settle } = teardowns;
const { startSet, claimsOf, podsOf, request, swept, expectIntact } = teardowns;
const tools = claimTools(world);
const { bound, collect, expectOwners, expectVolume, forgetPods, protect, reconcile } = tools;

// With events muted, protect-claims would not hear that a teardown needs the hold.
beforeAll(async () => {
  const namespace = await muted({ 'protect-claims': 'enabled' });
  await protect(namespace);
  await eventually(async () => expect(await proveNamespace(world.admin, namespace)).toBe(true));
});

const policy = (whenDeleted, whenScaled) => ({
  spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted, whenScaled } },
});
const noPods = (key) => eventually(async () => expect(await podsOf(key)).toEqual([]));

/** Kubernetes deletes the claims that the set owned. The leftover goes too, but through quarantine. */
async function noClaims(key) {
  const leftover = `data-${key.name}-7`;
  const volume = await bound(key.namespace, leftover);
  await eventually(async () => {
    await world.run(collectClaims, { kind: PVC, namespace: key.namespace, name: leftover });
    expect(await claimsOf(key)).toEqual([]);
  });
  await expectVolume(volume, 'Released/Retain');
}

/**
 * Tears down one set for each write that a teardown makes, kills the chore after that write, and
 * hands the set to `then`. The last set must finish unharmed, which shows that no write was missed.
 */
async function afterEachWrite(options, writes, then) {
  const namespace = await muted({ grace: '0s' });
  const results = await Promise.all(
    Array.from({ length: writes + 1 }, async (_, index) => {
      const set = await startSet(namespace, `db${index}`, options);
      await request(set.key, 'now');
      const cluster = killedAfter(world.clusterFor('teardown'), index + 1);
      const killed = await eventually(async () => {
        const work = run(set.key, { cluster });
        if (await wasKilled(work)) return true;
        expect((await work).againAt).toBeUndefined();
        return false;
      });
      await then(set);
      return killed;
    }),
  );
  expect(results).toEqual([...Array(writes).fill(true), false]);
}

/** Finishes as a sweep would: only if the sweep still finds the key. */
async function sweep(key) {
  if ((await swept(key.namespace)).some(({ name }) => name === key.name)) await settle(key);
}

const retaining = { whenDeleted: 'Retain', whenScaled: 'Delete' };
const deleting = { whenDeleted: 'Delete', whenScaled: 'Delete' };

test.concurrent('Retain keeps every claim, after any last write and the old policy on top', () =>
  afterEachWrite(retaining, 7, async ({ key, uids }) => {
    if (await get(key)) await patch(key, policy('Retain', 'Delete'));
    await sweep(key);
    expect(await get(key)).toBeUndefined();
    await expectIntact(key, uids);
  }),
);

test.concurrent('Delete leaks no claim, whatever write is the last', () =>
  afterEachWrite(deleting, 10, async ({ key }) => {
    await sweep(key);
    expect(await get(key)).toBeUndefined();
    await noClaims(key);
  }),
);

test.concurrent('a cancel under Delete finds the claims intact, whatever write was the last', () =>
  afterEachWrite(deleting, 10, async ({ key, uids }) => {
    const set = await get(key);
    if (!set || set.metadata.deletionTimestamp) return;
    await request(key, null);
    await sweep(key);
    const back = await world.ready('StatefulSet', key.namespace, key.name);
    expect(back.spec).toMatchObject({ replicas: 1, ...policy('Delete', 'Delete').spec });
    expect(back.metadata.finalizers).toBeUndefined();
    expect(back.metadata.annotations).toBeUndefined();
    await expectIntact(key, uids);
    expect((await claimsOf(key))[1].metadata.ownerReferences).toBeUndefined();
  }),
);

test.concurrent('a set that is turned to Retain and deleted by hand keeps its claims', () =>
  afterEachWrite(deleting, 10, async ({ key, uids }) => {
    const set = await get(key);
    if (!set || set.metadata.deletionTimestamp) return;
    await patch(key, policy('Retain', 'Delete'));
    await world.remove('StatefulSet', key.namespace, key.name);
    await sweep(key);
    expect(await get(key)).toBeUndefined();
    await expectIntact(key, uids);
  }),
);

test.concurrent('a cancel that is killed after each write is finished by a sweep', async () => {
  const { key, uids } = await startSet(await muted(), 'db', deleting);
  await request(key, 'now');
  await wasKilled(run(key, { cluster: killedAfter(world.clusterFor('teardown'), 5) }));
  await noPods(key);
  await request(key, null);
  await eventually(async () => {
    if ((await swept(key.namespace)).length === 0) return;
    await wasKilled(run(key, { cluster: killedAfter(world.clusterFor('teardown'), 1) }));
    throw new Error('The sweep still finds work');
  });
  expect((await world.ready('StatefulSet', key.namespace, 'db')).spec.replicas).toBe(1);
  await expectIntact(key, uids);
});

async function stopping(options) {
  const namespace = await muted();
  const set = await startSet(namespace, 'db', options);
  const setNeverStop = (value) =>
    world.patch('Pod', namespace, 'db-0', {
      metadata: { annotations: { [podKnobs.neverStop]: value } },
    });
  await setNeverStop('true');
  await request(set.key, 'now');
  await run(set.key);
  await eventually(async () => {
    expect((await podsOf(set.key))[0].metadata.deletionTimestamp).toBeDefined();
  });
  return { ...set, namespace, letPodStop: () => setNeverStop(null) };
}

test.concurrent('kubectl apply of the old manifest while pods stop costs no claim', async () => {
  const { key, uids, namespace, letPodStop } = await stopping(retaining);
  const manifest = statefulSet(namespace, 'db', { ...retaining, spec: { replicas: undefined } });
  await world.kubectl(['apply', '-f', '-'], JSON.stringify(manifest));
  await eventually(async () => {
    const [{ metadata }] = await claimsOf(key);
    expect(metadata.ownerReferences.map(({ kind }) => kind)).toContain('Pod');
  });
  await letPodStop();
  await settle(key);
  expect(await get(key)).toBeUndefined();
  await expectIntact(key, uids);
});

test.concurrent('a manifest that scales the set up again has its new claims kept too', async () => {
  const { key, namespace, letPodStop } = await stopping(retaining);
  const manifest = statefulSet(namespace, 'db', { ...retaining, replicas: 2 });
  await world.kubectl(['apply', '-f', '-'], JSON.stringify(manifest));
  await letPodStop();
  await eventually(async () => {
    expect((await podsOf(key)).filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);
  });
  await forgetPods(namespace);
  await patch(key, { metadata: { labels: { wakes: 'its-controller' } } });
  await world.ready('StatefulSet', namespace, 'db');
  const uids = (await claimsOf(key)).map(({ metadata }) => metadata.uid);
  expect(uids).toHaveLength(3);

  const { findings } = await settle(key);
  expect(reasonsOf(findings)).toEqual(['ScaledUpAgain']);
  // Scaling by hand would delete a claim that is made after the last look.
  expect(findings[0]).toMatchObject({ message: expect.stringContaining('then cancel') });
  expect(findings[0].fix).toBeUndefined();
  await patch(key, { spec: { replicas: 0 } });
  await settle(key);
  expect(await get(key)).toBeUndefined();
  await expectIntact(key, uids);
});

test.concurrent('a deletion with --cascade=orphan meanwhile keeps the claims', async () => {
  const { key, uids, namespace, letPodStop } = await stopping(deleting);
  await world.remove('StatefulSet', namespace, 'db', 'Orphan');
  await settle(key);
  await letPodStop();
  await noPods(key);
  expect(await get(key)).toBeUndefined();
  await expectIntact(key, uids);
});

test.concurrent('a set made again under the same name keeps running on its claims', async () => {
  const { key, uids, namespace, letPodStop } = await stopping(retaining);
  await world.remove('StatefulSet', namespace, 'db');
  await letPodStop();
  await noPods(key);
  await forgetPods(namespace);
  await start(statefulSet(namespace, 'db', deleting));
  const { metadata } = await get(key);

  expect(reasonsOf((await settle(key)).actions)).toEqual(['ClaimHoldEnded', 'ClaimHoldEnded']);
  expect((await get(key)).metadata).toMatchObject({ uid: metadata.uid, generation: 1 });
  await expectIntact(key, uids);
});

test.concurrent('Delete spares a kept claim and one that another set could own', async () => {
  const namespace = await muted();
  await world.create(claim(namespace, 'data-a-b-5', { settings: { keep: 'enabled' } }));
  await world.create(claim(namespace, 'logs-a-b-5'));
  await world.create(statefulSet(namespace, 'b', { replicas: 0, templates: ['logs-a'] }));
  const { key } = await startSet(namespace, 'a-b', { ...deleting, templates: ['data', 'logs'] });
  await request(key, 'now');
  await settle(key);
  await eventually(async () => {
    const claims = await world.list('PersistentVolumeClaim', namespace);
    expect(claims.map(({ metadata }) => [metadata.name, metadata.ownerReferences])).toEqual([
      ['data-a-b-5', undefined],
      ['data-a-b-7', undefined],
      ['logs-a-b-0', undefined],
      ['logs-a-b-5', undefined],
    ]);
  });
});

test.concurrent('a claim that cannot be guarded holds the scale-down back', async () => {
  const namespace = await muted();
  const annotations = { 'state.kubetender.io/guard': '{"version":2}' };
  await world.create(claim(namespace, 'data-db-3', { annotations }));
  const { key } = await startSet(namespace, 'db', retaining);
  await request(key, 'now');
  expect(reasonsOf((await settle(key)).findings)).toEqual(['UnreadableRecord']);
  expect((await get(key)).spec.replicas).toBe(1);
});

test.concurrent('two workers at once delete a set and all its claims', async () => {
  const { key } = await startSet(await muted({ grace: '0s' }), 'db', { ...deleting, replicas: 3 });
  await request(key, 'now');
  const outcomes = await Promise.all([settle(key), settle(key)]);
  const reasons = reasonsOf(outcomes.flatMap(({ actions }) => actions));
  expect(reasons.filter((reason) => reason === 'ScaledToZero')).toHaveLength(1);
  await noClaims(key);
});

test.concurrent('under reconcile-claims: guarded, the claims are left to grace', async () => {
  const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
  const { key, uids } = await startSet(namespace, 'db', deleting);
  const guards = async () =>
    (await claimsOf(key)).map(
      ({ metadata }) => JSON.parse(metadata.annotations['state.kubetender.io/guard']).holders,
    );
  const ofReconcile = [['reconcile-claims'], ['reconcile-claims']];
  await eventually(async () => expect(await guards()).toEqual(ofReconcile));
  await request(key, 'now');
  await eventually(async () => {
    expect(await get(key)).toBeUndefined();
    const owners = (await claimsOf(key)).map(({ metadata }) => metadata.ownerReferences);
    expect(owners).toMatchObject([[{ kind: 'Namespace' }], [{ kind: 'Namespace' }]]);
  });
  expect(await guards()).toEqual(ofReconcile);
  expect((await claimsOf(key)).map(({ metadata }) => metadata.uid)).toEqual(uids);
});

test.concurrent('guarded also holds for claims that reconcile-claims has not seen', async () => {
  const { key, uids } = await startSet(
    await muted({ 'reconcile-claims': 'guarded' }),
    'db',
    deleting,
  );
  await request(key, 'now');
  await settle(key);
  await eventually(async () => {
    const claims = await claimsOf(key);
    expect(claims.map(({ metadata }) => metadata)).toMatchObject(
      uids.map((uid) => ({ uid, ownerReferences: [{ kind: 'Namespace' }] })),
    );
  }, 30_000);
  expect(await get(key)).toBeUndefined();
});

test.concurrent.each([
  [{ 'collect-claims': 'when-deleted' }, { keep: 'enabled' }],
  [{ 'collect-claims': 'when-unused' }, { 'collect-claims': 'disabled' }],
  [{ 'reconcile-claims': 'guarded' }, {}],
])('under %j, a set is judged by its last policy and settings: Retain, %j', async (given, last) => {
  const namespace = await muted({ ...given, grace: '0s' });
  const { key } = await startSet(namespace, 'db', deleting);
  await reconcile(namespace);
  await patch(key, policy('Retain', 'Retain'));
  await world.annotate(key.kind, namespace, 'db', { ...last, teardown: 'now' });
  await settle(key);
  await reconcile(namespace);
  expect(reasonsOf((await collect(namespace)).actions)).toEqual([]);
  const volumes = await world.admin.list('PersistentVolume', { claimNamespace: namespace });
  const keptBy = last.keep && 'set';
  expect(volumes.map((volume) => recordOf(volume)?.keptBy)).toEqual([keptBy, keptBy]);
});

test.concurrent('what a teardown records is enough for collection', async () => {
  const namespace = await muted({ 'collect-claims': 'when-deleted' });
  const { key } = await startSet(namespace, 'db', retaining);
  await request(key, 'now');
  await settle(key);
  await eventually(async () =>
    expect(reasonsOf((await collect(namespace)).actions)).toEqual(['ClaimMarked', 'ClaimMarked']),
  );
});

test.concurrent.each([
  [{ 'reconcile-claims': 'guarded' }, ['Namespace']],
  [{ paused: 'enabled' }, []],
])('%j on a claim holds until the finalizer is off', async (values, owners) => {
  const namespace = await muted();
  const { key } = await startSet(namespace, 'db', deleting);
  await request(key, 'now');
  const isDeleted = async () => (await get(key)).metadata.deletionTimestamp !== undefined;
  await eventually(async () => {
    await wasKilled(run(key, { cluster: killedAfter(world.clusterFor('teardown'), 1) }));
    expect(await isDeleted()).toBe(true);
  });
  await world.annotate(PVC, namespace, 'data-db-7', values);
  await settle(key);
  await expectOwners(namespace, { 'data-db-7': owners });
});

test.concurrent(
  'the hold of a teardown is no reason to collect a claim that it keeps',
  async () => {
    const namespace = await muted({ 'reconcile-claims': 'enabled', grace: '0s' });
    await world.create(claim(namespace, 'data-db-20300131'));
    const { key } = await startSet(namespace, 'db', deleting);
    await request(key, 'now');
    await eventually(async () => {
      await wasKilled(run(key, { cluster: killedAfter(world.clusterFor('teardown'), 1) }));
      expect(await get(key)).toBeUndefined();
    });
    await eventually(async () =>
      expect(await world.list('ControllerRevision', namespace)).toEqual([]),
    );
    const { actions } = await collect(namespace);
    expect(actions.map(({ object }) => object.name)).not.toContain('data-db-20300131');
  },
);

test.concurrent('Delete spares what Kubernetes would keep, where it may be wanted', async () => {
  const namespace = await muted({ 'reconcile-claims': 'enabled', grace: '0s' });
  const labels = { app: 'db' };
  const annotations = { 'helm.sh/resource-policy': 'keep' };
  // Made by hand, but the set has used it.
  await world.create(claim(namespace, 'data-db-0'));
  const { key } = await startSet(namespace, 'db', deleting);
  await world.create(claim(namespace, 'data-db-20300131'));
  await world.create(claim(namespace, 'data-db-3', { labels, annotations }));
  await world.create(claim(namespace, 'data-db-4', { labels }));
  await world.create(pod(namespace, 'reader', { claims: ['data-db-4'] }));
  await eventually(async () =>
    expect((await claimsOf(key))[0].metadata.ownerReferences).toBeDefined(),
  );
  await request(key, 'now');
  await settle(key);
  await eventually(async () => {
    await reconcile(namespace);
    await collect(namespace);
    const left = (await claimsOf(key)).map(({ metadata }) => metadata);
    expect(left.map(({ name }) => name)).toEqual(['data-db-20300131', 'data-db-3', 'data-db-4']);
    expect(left.flatMap((one) => one.ownerReferences ?? one.deletionTimestamp ?? [])).toEqual([]);
  });
});

test.concurrent('--cascade=orphan just before the delete keeps the claims', async () => {
  const { key, uids } = await startSet(await muted(), 'db', deleting);
  await request(key, 'now');
  const cluster = beforeWrite(
    world.clusterFor('teardown'),
    ({ verb, object }) => verb === 'delete' && object.kind === 'StatefulSet',
    async () => {
      await world.remove('StatefulSet', key.namespace, 'db', 'Orphan');
      await eventually(async () =>
        expect((await get(key)).metadata.finalizers).not.toContain('orphan'),
      );
    },
  );
  await settle(key, { cluster });
  await expectIntact(key, uids);
});

test.concurrent.each([[[]], [['--server-side', '--force-conflicts']]])(
  'a cancel leaves a whenScaled: Retain that was applied meanwhile %j',
  async (flags) => {
    const { key, namespace, letPodStop } = await stopping(retaining);
    const manifest = statefulSet(namespace, 'db', { spec: { replicas: undefined } });
    await world.kubectl(['apply', ...flags, '-f', '-'], JSON.stringify(manifest));
    await request(key, null);
    await letPodStop();
    await settle(key);
    expect((await get(key)).spec).toMatchObject({
      replicas: 1,
      ...policy('Retain', 'Retain').spec,
    });
  },
);
