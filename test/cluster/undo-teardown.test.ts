import { day, hour } from '../../events/duration.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { statefulSet, workload } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { teardownsIn } from '../support/teardown.ts';
import { useWorld } from '../support/world.ts';

// A teardown costs no disk that someone has asked to keep or protect, and comes at no surprising time.

const world = useWorld({
  config: {
    chores: ['reconcile-claims', 'collect-claims', 'teardown'],
    teardown: { namespaces: ['preview-*', 'test-*'], deleteNamespaces: true },
    namespaceDefaults: { 'preview-*': { teardown: '7d' } },
  },
});
const tools = claimTools(world);
const { collect, createSet, createClaim, expectDisk, disk: phaseOf } = tools;
const { get, request, run, start, settle } = teardownsIn(world);
const muted = (values = {}, name?) => world.namespace(values, { mute: true, name });
const setOf = (namespace) => ({ kind: 'StatefulSet', namespace, name: 'db' });
const tearDown = (namespace) => world.cli(['teardown', 'sts/db', '-n', namespace]);

describe('a claim that a workload owns without a template', () => {
  async function owning(kind, ownerKind = kind) {
    const namespace = await muted();
    const volume = await createClaim(namespace, 'backup');
    const pod = { claims: ['backup'] };
    const key = await start(
      kind === 'StatefulSet'
        ? statefulSet(namespace, 'db', { pod })
        : workload(kind, namespace, 'db', { pod }),
    );
    const [{ apiVersion, metadata }] = await world.list(ownerKind, namespace);
    const owner = { apiVersion, kind: ownerKind, name: metadata.name, uid: metadata.uid };
    await world.patch(PVC, namespace, 'backup', { metadata: { ownerReferences: [owner] } });
    return { namespace, key, volume };
  }

  async function expectHeldUp(key) {
    await request(key, 'now');
    await eventually(async () =>
      expect((await run(key)).findings).toMatchObject([
        { reason: 'TeardownRefused', message: expect.stringContaining('backup along') },
      ]),
    );
    expect((await get(key)).spec.replicas).toBeGreaterThan(0);
  }

  test.concurrent.each([
    ['Deployment', 'Deployment', PVC, 'keep'],
    ['Deployment', 'ReplicaSet', PVC, 'paused'],
    ['Deployment', 'Pod', PV, 'keep'],
    ['StatefulSet', 'StatefulSet', PVC, 'keep'],
  ])('holds a %s up, if its %s owns it and its %s says %s', async (kind, owner, on, setting) => {
    const { namespace, key, volume } = await owning(kind, owner);
    const [home, name] = on === PV ? ['', volume] : [namespace, 'backup'];
    await world.annotate(on, home, name, { [setting]: 'enabled' });
    await expectHeldUp(key);
  });

  test.concurrent('is protected by the chore, whatever its settings say', async () => {
    const { namespace, key, volume } = await owning('Deployment');
    await world.annotate(PVC, namespace, 'backup', { 'protect-claims': 'disabled' });
    await request(key, 'now');
    await eventually(async () => {
      await run(key);
      await tools.protect(namespace);
      expect(await get(key)).toBeUndefined();
    });
    await expectDisk(volume, 'Released/Retain');
  });

  test.concurrent.each(['Deployment', 'Pod'])(
    'is named, has an undo, and counts against the cap, if its %s owns it',
    async (owner) => {
      const { namespace, key, volume } = await owning('Deployment', owner);
      const { uid } = (await get(key)).metadata;
      expect(await world.cli(['teardown', 'deploy/db', '-n', namespace])).toMatchObject({
        code: 0,
        stderr: expect.stringContaining('with an undo: backup'),
      });
      await expectDisk(volume, 'Released/Retain');
      expect(JSON.stringify(await world.get('ConfigMap', 'kubetender', 'ledger'))).toContain(uid);
    },
  );
});

describe('under whenDeleted: Delete', () => {
  test.concurrent('keep on the volume keeps the claim', async () => {
    const namespace = await muted();
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await world.annotate(PV, '', volume, { keep: 'enabled' });
    expect(await tearDown(namespace)).toMatchObject({ code: 0 });
    expect(await get(setOf(namespace))).toBeUndefined();
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': [] });
  });

  test.concurrent('a protection that no chore has given yet still ends in an undo', async () => {
    const namespace = await muted();
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await world.annotate('StatefulSet', namespace, 'db', { 'protect-claims': 'enabled' });
    expect(await tearDown(namespace)).toMatchObject({ code: 0 });
    expect(await phaseOf(volume)).toBe('Released/Retain');
  });

  test.concurrent('an opt-out while the pods stop leaves the undo', async () => {
    const namespace = await muted({ 'protect-claims': 'enabled' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await collect(namespace);
    const hold = (finalizers) =>
      world.patch('Pod', namespace, 'db-0', { metadata: { finalizers } });
    await hold(['example.com/slow']);
    await request(setOf(namespace), 'now');
    await run(setOf(namespace));
    await world.annotate('Namespace', '', namespace, { 'protect-claims': null });
    await collect(namespace);
    expect(await phaseOf(volume)).toBe('Bound/Protected');
    await hold([]);
    await settle(setOf(namespace));
    await expectDisk(volume, 'Released/Retain');
  });
});

describe('a namespace that has been warned of its expiry', () => {
  async function warned(name) {
    const key = namespaceRef(await muted({}, name));
    await run(key);
    const { findings } = await run(key, { now: later(7 * day - hour) });
    expect(reasonsOf(findings)).toEqual(['TeardownImminent']);
    return key;
  }

  test.concurrent('gets a new week from an annotation with the same value', async () => {
    const key = await warned('preview-extended');
    await request(key, '7d');
    await run(key, { now: later(7 * day - hour / 2) });
    const { actions, findings } = await run(key, { now: later(7 * day + hour) });
    expect([actions, reasonsOf(findings)]).toEqual([[], ['TeardownScheduled']]);
  });

  test.concurrent('is warned again if its delete comes long after that', async () => {
    const key = await warned('preview-late');
    const { findings } = await run(key, { now: later(90 * day) });
    expect(reasonsOf(findings)).toEqual(['TeardownImminent']);
    expect((await get(key)).metadata.deletionTimestamp).toBeUndefined();
    const options = { now: later(90 * day + 2 * hour) };
    expect(reasonsOf((await run(key, options)).actions)).toEqual(['TeardownStarted']);
    await tools.protect(key.name, options);
    expect(reasonsOf((await run(key, options)).actions)).toContain('NamespaceDeleted');
  });
});
