import { readFileSync } from 'node:fs';
import { day, hour } from '../../events/duration.ts';
import { protectedLabel, quarantineLabel } from '../../events/names.ts';
import { createCluster } from '../../functions/shared/kubernetes/cluster.ts';
import { coverageOf } from '../../functions/shared/storage/hold/list.ts';
import { listOf, readHold } from '../../functions/shared/storage/hold/read.ts';
import { policyLabel, volumeRecord } from '../../functions/shared/storage/volume/record.ts';
import { PV } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { after, reasonsIn, reclaimBy, protect, useBareCluster } from '../support/hold.ts';
import { storageClass } from '../support/storage.ts';

// The life of the one policy that a cluster has. Each test goes on from the one before.

const chore = 'kubetender:protect-claims';
const cluster = useBareCluster({ users: [chore] });
const { world, cli, succeed, sweep, createClaim, deleteClaim } = cluster;
const { stateOf, expectVolume, expectDestroyed, isHeld, hasDisk } = cluster;

const Policy = 'ValidatingAdmissionPolicy';
const Binding = 'ValidatingAdmissionPolicyBinding';
const config = {
  chores: ['collect-claims'],
  claims: { unprotectedClasses: ['scratch'], quarantinesPerHour: 1 },
};

const holdsOf = async (kind) =>
  (await world.list(kind))
    .map(({ metadata }) => metadata.name)
    .filter((name) => /^kubetender-(installed-)?hold$/.test(name));
const install = async () =>
  world.kubectl(['apply', '-f', '-'], (await succeed(['manifests'], { config })).stdout);

let shop;
beforeAll(async () => {
  shop = await world.namespace(protect);
});

const withoutPolicy = {
  faultFor: ({ url, method }) =>
    url.includes('validatingadmission') && method !== 'GET'
      ? { status: 403, reason: 'Forbidden' }
      : undefined,
};

test('where the policy cannot be had, protect and sweep fail with ProtectionMissing', async () => {
  const volume = await createClaim(shop, 'data');
  for (const args of [
    ['protect', shop],
    ['sweep', '-n', shop],
    ['protect', '--check'],
  ]) {
    const { code, output } = await cli(args, withoutPolicy);
    expect({ args, code, output }).toEqual({
      args,
      code: 1,
      output: expect.stringContaining('ProtectionMissing'),
    });
  }
  expect(await stateOf(volume)).toBe('Bound/Delete');
});

test('protect returns once the hold is proved, and --check proves it without a write', async () => {
  const volume = await cluster.bound(shop, 'data');
  await succeed(['protect', shop]);
  expect(await isHeld(volume)).toBe(true);

  const writes = [];
  const faultFor = ({ method, url }) =>
    void (method !== 'GET' && !url.includes('dryRun=All') && writes.push(url));
  await succeed(['protect', '--check'], { faultFor });
  expect(writes.filter((url) => !url.includes('accessreviews'))).toEqual([]);
});

test('--check sees a binding that only warns, and a sweep mends it', async () => {
  const volume = await cluster.bound(shop, 'data');
  await world.patch(Binding, '', 'kubetender-hold', { spec: { validationActions: ['Warn'] } });
  await eventually(async () => expect(await isHeld(volume)).toBe(false));
  expect(await cli(['protect', '--check'])).toMatchObject({ code: 1 });
  await sweep(shop);
  expect(await isHeld(volume)).toBe(true);
});

describe('what release 0.2 left', () => {
  const stored = JSON.parse(
    readFileSync(new URL('../data/stored/0.2.0.json', import.meta.url), 'utf8'),
  );

  /** A new claim whose volume has the stored record, and the Retain that came with it. */
  async function leftWith(label, namespace, name) {
    const volume = await createClaim(namespace, name);
    const { metadata, spec } = await world.get(PV, '', volume);
    const record = JSON.parse(stored.annotations[volumeRecord.annotation]);
    Object.assign(record, { uid: metadata.uid, at: new Date().toISOString(), set: undefined });
    Object.assign(record.claim, { namespace, name, uid: spec.claimRef.uid });
    record.claim.spec.volumeName = volume;
    await world.patch(PV, '', volume, {
      metadata: {
        labels: { [label]: namespace, [policyLabel]: 'Delete' },
        annotations: { [volumeRecord.annotation]: JSON.stringify(record) },
      },
      ...reclaimBy('Retain'),
    });
    return volume;
  }

  test('gets its own policy back once 0.2 is gone and its hold is proved', async () => {
    const namespace = await world.namespace(protect);
    const volume = await leftWith(protectedLabel, namespace, 'data');
    const data = stored.configMaps.installation;
    if (!(await world.get('Namespace', '', 'kubetender')))
      await world.namespace({}, { name: 'kubetender' });
    const metadata = { name: 'installation', namespace: 'kubetender' };
    await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
    await sweep(namespace);
    expect(await stateOf(volume)).toBe('Bound/Retain');
    const single = await world.namespace();
    await createClaim(single, 'data', { settings: { keep: 'enabled' } });
    await sweep(single);
    const { code, output } = await cli(['protect', '--check', single]);
    expect([code, output]).toEqual([1, expect.stringContaining('0.2 is still installed')]);

    await world.remove('ConfigMap', 'kubetender', 'installation');
    await world.remove(Binding, '', 'kubetender-hold');
    expect(await cli(['sweep', '-n', namespace], withoutPolicy)).toMatchObject({ code: 1 });
    expect(await stateOf(volume)).toBe('Bound/Retain');

    await sweep(namespace);
    expect([await stateOf(volume), await isHeld(volume)]).toEqual(['Bound/Delete', true]);
  });

  test('in quarantine is purged on time, but only after notice if that is long past', async () => {
    const namespace = await world.namespace();
    const { undoWindow } = JSON.parse(stored.annotations[volumeRecord.annotation]);
    async function quarantined(name) {
      const volume = await leftWith(quarantineLabel, namespace, name);
      await deleteClaim(namespace, name);
      await expectVolume(volume, 'Released/Retain');
      return volume;
    }
    const timely = await quarantined('timely');
    await sweep(namespace, after(undoWindow + hour));
    await expectDestroyed(timely);

    const left = await quarantined('left');
    await sweep(namespace, after(60 * day));
    expect(reasonsIn(await sweep(namespace, after(66 * day + hour)))).toContain('PurgeImminent');
    expect(await stateOf(left)).toBe('Released/Retain');
    await sweep(namespace, after(67 * day + hour));
    await expectDestroyed(left);
  });

  test('in quarantine is restored whole', async () => {
    const namespace = await world.namespace();
    const volume = await leftWith(quarantineLabel, namespace, 'data');
    await deleteClaim(namespace);
    await expectVolume(volume, 'Released/Retain');
    await succeed(['restore', 'data', '-n', namespace]);
    expect(await cluster.dataOf(namespace, 'data')).toBe(volume);
    const { metadata } = await world.get('PersistentVolumeClaim', namespace, 'data');
    expect(metadata.labels).toEqual({ app: 'db' });
  });
});

test('applying the manifests, also again, leaves a held disk held', async () => {
  const volume = await createClaim(shop, 'held');
  await deleteClaim(shop, 'held');
  const before = await world.get(Policy, '', 'kubetender-hold');
  await install();
  await install();
  expect((await world.get(Policy, '', 'kubetender-hold')).spec).toEqual(before.spec);
  expect([await isHeld(volume), hasDisk(volume)]).toEqual([true, true]);
});

describe('the chore, which a configuration with collect-claims gets too,', () => {
  const asChore = () => createCluster(cluster.sandbox().connectionFor(chore));
  const patch = async (kind, name, body) =>
    asChore().write(
      { verb: 'patch', object: await world.get(kind, '', name), patch: body },
      { dryRun: true },
    );
  const rule = (resources, apiGroups = ['']) => ({
    spec: {
      matchConstraints: {
        resourceRules: [{ apiGroups, apiVersions: ['v1'], operations: ['UPDATE'], resources }],
      },
    },
  });

  test('may edit its policy, but delete no PVC or volume', async () => {
    await eventually(() =>
      patch(Policy, 'kubetender-hold', { metadata: { annotations: { a: 'b' } } }),
    );
    const data = await world.get('PersistentVolumeClaim', shop, 'data');
    for (const object of [data, await world.get(PV, '', data.spec.volumeName)])
      await expect(
        asChore().write({ verb: 'delete', object }, { dryRun: true }),
      ).rejects.toMatchObject({ status: 403 });
  });

  test('may edit no other policy', async () => {
    const others = (await world.list(Policy)).filter(
      ({ metadata }) => metadata.name !== 'kubetender-hold',
    );
    expect(others.length).toBeGreaterThan(0);
    for (const { metadata } of others)
      await expect(
        patch(Policy, metadata.name, { metadata: { annotations: { a: 'b' } } }),
      ).rejects.toMatchObject({ status: 403 });
  });

  test('cannot widen its policy beyond volumes', async () => {
    // Admission does not see policies, so it is the binding that confines this one.
    const refuseAll = {
      matchConditions: null,
      variables: null,
      validations: [{ expression: "request.name != 'canary'", message: 'widened' }],
    };
    const object = await world.get(Policy, '', 'kubetender-hold');
    const probe = await cluster.bound(shop, 'data');
    await sweep(shop);
    const { spec } = rule(['configmaps']);
    spec.matchConstraints.resourceRules[0].operations = ['CREATE'];
    await asChore().write({
      verb: 'patch',
      object: await world.get(Policy, '', 'kubetender-hold'),
      patch: { spec: { ...spec, ...refuseAll } },
    });
    await eventually(async () => expect(await isHeld(probe)).toBe(false));
    await world.admitted({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'canary', namespace: shop },
    });
    for (const name of await holdsOf(Binding))
      await expect(patch(Binding, name, { spec: { matchResources: null } })).rejects.toMatchObject({
        status: 403,
      });

    await sweep(shop);
    expect(await isHeld(probe)).toBe(true);
    expect((await world.get(Policy, '', 'kubetender-hold')).spec.matchConstraints).toEqual(
      object.spec.matchConstraints,
    );
  });
});

test('a storage class that the configuration lists is exempt with nothing running', async () => {
  await world.create(storageClass('scratch', 'sandbox.kubetender.io'));
  await sweep('-A');
  const volume = await createClaim(shop, 'scratch', { spec: { storageClassName: 'scratch' } });
  await deleteClaim(shop, 'scratch');
  await expectDestroyed(volume);
});

test("the cap leaves out others' deletes, and lets the rest go oldest first", async () => {
  const namespace = await world.namespace(protect);
  const [deleted, collected] = await Promise.all(
    [
      ['a', 'b'],
      ['old', 'middle', 'new'],
    ].map((names) => Promise.all(names.map((name) => createClaim(namespace, name)))),
  );
  await sweep(namespace);
  await Promise.all(['a', 'b'].map((name) => deleteClaim(namespace, name)));
  for (const [at, name] of ['old', 'middle', 'new'].entries())
    await succeed(['collect', `pvc/${name}`, '-n', namespace], after((at * day) / 4));
  await sweep(namespace, after(day));

  const report = await sweep(namespace, after(9 * day));
  for (const volume of [...deleted, collected[0]]) await expectDestroyed(volume);
  expect(await Promise.all(collected.slice(1).map(stateOf))).toEqual(
    Array(2).fill('Released/Retain'),
  );
  expect(reasonsIn(report).filter((reason) => reason === 'QuarantineCapReached')).toHaveLength(1);
  const { message } = report.findings.find(({ reason }) => reason === 'QuarantineCapReached');
  expect(message).toMatch(/\b2\b/);
  expect(message).toContain('quarantinesPerHour');
});

describe("the end of a glob's notice", () => {
  const windows = (given) => ({
    namespaceDefaults: Object.fromEntries(
      Object.entries(given).map(([glob, text]) => [glob, { ...protect, 'undo-window': text }]),
    ),
  });
  const listed = async () =>
    Object.fromEntries(
      listOf(await readHold(world.admin)).globs.map(({ glob, terms }) => [glob, terms.undoWindow]),
    );

  test('reaches no unseen volume that is held or about to be, and holds up no new glob', async () => {
    const namespace = await world.namespace({}, { name: 'ci-1' });
    await sweep('-A', { config: windows({ 'ci-*': '10d' }) });
    const notice = await sweep('-A', { config: windows({ 'ci-*': '1h' }) });
    expect(reasonsIn(notice)).toContain('ProtectionEnding');
    const held = await createClaim(namespace, 'data');
    await deleteClaim(namespace);

    const call = { config: windows({ 'ci-*': '1h', 'prod-*': '7d' }), ...after(11 * day) };
    const { actions } = await sweep('-A', call);
    expect(actions[0].reason).toBe('HoldUpdated');
    expect((await cluster.termsOf(held)).undoWindow).toBe(10 * day);
    expect(await listed()).toEqual({ 'ci-*': hour, 'prod-*': 7 * day });
  });

  test('nor one whose namespace is being deleted, nor a paused namespace', async () => {
    await sweep('-A', { config: windows({ 'ci-*': '1h' }), ...after(11 * day) });
    const namespace = await world.namespace({}, { name: 'prod-1' });
    const [volume] = await cluster.createSet(namespace);
    const finalize = (finalizers) =>
      world.patch('Pod', namespace, 'db-0', { metadata: { finalizers } });
    await finalize(['example.com/slow']);
    await world.remove('Namespace', '', namespace);
    await world.namespace({ paused: 'enabled' }, { name: 'prod-2' });
    await sweep('-A', { config: windows({ 'ci-*': '1h' }), ...after(19 * day) });
    expect(coverageOf(listOf(await readHold(world.admin)), 'prod-2')).toBeDefined();
    await world.annotate('Namespace', '', 'prod-2', { paused: null });
    expect(await listed()).toEqual({ 'ci-*': hour });
    await cluster.expectHeld(volume);
    await finalize(null);
    await cluster.gone('Namespace', '', namespace);
  });
});

test('uninstall quarantines what is held, and then removes the policy', async () => {
  const [live, held] = await Promise.all(['live', 'last'].map((name) => createClaim(shop, name)));
  await deleteClaim(shop, 'last');
  await succeed(['uninstall', '--yes']);
  expect([...(await holdsOf(Policy)), ...(await holdsOf(Binding))]).toEqual([]);
  await expectVolume(held, 'Released/Retain');
  expect(hasDisk(held)).toBe(true);
  await deleteClaim(shop, 'live');
  await expectDestroyed(live);
});
