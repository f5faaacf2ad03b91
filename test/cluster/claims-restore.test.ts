import { day } from '../../events/duration.ts';
import { openSession } from '../../functions/shared/runtime/session.ts';
import { restore } from '../../infra/cli/operations/restore/restore.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite, killedAfter, wasKilled } from '../support/killed.ts';
import { claim, pod } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ config: { claims: { quarantinesPerHour: 1000 } } });
const tools = claimTools(world);
const { createSet, createClaim, collect, expectDisk, quarantined, bound } = tools;

function restoreHere(request, cluster = world.admin) {
  const session = openSession({ name: world.name, config: world.config, cluster });
  return restore(session, { name: 'data', timeout: 120_000, ...request });
}

const afterWindow = { now: later(8 * day) };

/** A set that was deleted, had its claim quarantined, and came back with an empty one. */
async function emergency(options = {}) {
  const namespace = await world.namespace(
    { 'collect-claims': 'when-deleted', grace: '0s' },
    { mute: true },
  );
  const [old] = await createSet(namespace);
  await tools.reconcile(namespace);
  await tools.deleteSet(namespace);
  await collect(namespace);
  await expectDisk(old, 'Released/Retain');
  const [empty] = await createSet(namespace, options);
  return { namespace, old, empty };
}

async function expectSwapped({ namespace, old, empty }) {
  expect(await bound(namespace, 'data-db-0')).toBe(old);
  await collect(namespace);
  expect(await tools.disk(old)).toBe('Bound/Protected');
  await expectDisk(empty, 'Released/Retain');
}

test.concurrent(
  'restore binds the claim to the same volume, as it was, which is protected until a week after its first use',
  async () => {
    const { namespace, volume } = await quarantined(
      {},
      { labels: { app: 'shop' }, annotations: { note: 'mine' } },
    );
    const rehearsal = await world.cli(['restore', 'data', '-n', namespace, '--dry-run']);
    expect(rehearsal).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('(dry run) VolumeReserved'),
    });
    expect(await tools.disk(volume)).toBe('Released/Retain');

    const result = await world.cli(['restore', 'data', '-n', namespace, '-o', 'json']);
    expect(reasonsOf(JSON.parse(result.stdout).actions)).toEqual([
      'VolumeReserved',
      'ClaimRecreated',
      'ClaimRestored',
      'VolumeProtected',
    ]);
    expect(await world.get(PVC, namespace, 'data')).toMatchObject({
      metadata: { labels: { app: 'shop' }, annotations: { note: 'mine' } },
      spec: { volumeName: volume },
      status: { phase: 'Bound' },
    });
    expect((await collect(namespace, { now: later(6 * day) })).actions).toEqual([]);
    expect(await tools.disk(volume)).toBe('Bound/Protected');

    await world.create(pod(namespace, 'user', { claims: ['data'] }));
    expect(reasonsOf((await collect(namespace)).findings)).toEqual(['ProtectionEnding']);
    expect(await tools.disk(volume)).toBe('Bound/Protected');
    expect(reasonsOf((await collect(namespace, afterWindow)).actions)).toEqual([
      'VolumeUnprotected',
    ]);
    expect(await tools.disk(volume)).toBe('Bound/Delete');
    expect(JSON.stringify((await world.get(PV, '', volume)).metadata)).not.toContain(
      'state.kubetender.io',
    );
  },
);

test.concurrent('restore asks which of several volumes, and takes another name', async () => {
  const { namespace, volume: first } = await quarantined();
  const second = await createClaim(namespace, 'data');
  await collect(namespace);
  await expectDisk(second, 'Released/Retain');

  const refused = await world.cli(['restore', 'data', '-n', namespace]);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(first) });
  expect(refused.stderr).toContain(second);
  expect(
    (await world.cli(['restore', 'data', '-n', namespace, '--volume', first, '--as', 'older']))
      .code,
  ).toBe(0);
  expect(await bound(namespace, 'older')).toBe(first);
  expect(await tools.disk(second)).toBe('Released/Retain');
});

test.concurrent('the record outlives the namespace', async () => {
  const { namespace, volume } = await quarantined();
  await world.remove('Namespace', '', namespace);
  await eventually(async () => expect(await world.get('Namespace', '', namespace)).toBeUndefined());
  expect((await collect(namespace)).actions).toEqual([]);
  await expect(restoreHere({ namespace })).rejects.toThrow('Create it again');
  await world.namespace({}, { name: namespace });
  await restoreHere({ namespace });
  expect(await bound(namespace, 'data')).toBe(volume);
});

test.concurrent(
  'a set that came back empty suspends the purge, and --replace swaps the old data in',
  async () => {
    const scene = await emergency();
    const { namespace } = scene;
    const { findings } = await collect(namespace, afterWindow);
    expect(reasonsOf(findings)).toEqual(['ClaimDeleted', 'PurgeSuspended']);
    await expect(restoreHere({ namespace, name: 'data-db-0' })).rejects.toThrow('Pass --replace');

    world.muted.delete(namespace);
    // The new claim has by then been in use for a week, so the fix leaves it alone.
    expect(findings[1].fix.slice(-2)).toEqual(['--as', 'data-db-0-old']);
    const replace = ['restore', 'data-db-0', '-n', namespace, '--replace'];
    expect(await world.cli(replace)).toMatchObject({ code: 0 });
    await expectSwapped(scene);
    await world.ready('StatefulSet', namespace, 'db');

    expect(await restoreHere({ namespace, name: 'data-db-0', replace: true })).toEqual([]);
    await collect(namespace, afterWindow);
    await expectDisk(scene.empty, 'gone');
    expect(await tools.disk(scene.old)).toBe('Bound/Delete');
  },
);

test.concurrent('--replace refuses what it cannot finish, before any write', async () => {
  const { namespace, volume } = await quarantined();
  const newer = await createClaim(namespace, 'data');
  await world.create(pod(namespace, 'bare', { claims: ['data'] }));
  await eventually(async () =>
    expect((await world.get('Pod', namespace, 'bare')).status.phase).toBe('Running'),
  );
  await expect(restoreHere({ namespace, replace: true })).rejects.toThrow(
    'nothing would start it again',
  );
  expect([await tools.disk(volume), await tools.disk(newer)]).toEqual([
    'Released/Retain',
    'Bound/Delete',
  ]);
});

test.concurrent('--replace restarts no pod that another claim would go with', async () => {
  const scene = await emergency();
  const { namespace } = scene;
  const { apiVersion, kind, metadata } = await world.get('Pod', namespace, 'db-0');
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  const other = await createClaim(namespace, 'scratch', { ownerReferences });
  const request = { namespace, name: 'data-db-0', replace: true };
  await expect(restoreHere(request)).rejects.toThrow('scratch, which it or one of its pods owns');
  expect(await tools.disk(scene.empty)).toBe('Bound/Delete');

  await world.patch(PVC, namespace, 'scratch', { metadata: { ownerReferences: null } });
  await restoreHere(request);
  await expectSwapped(scene);
  expect(await bound(namespace, 'scratch')).toBe(other);
});

describe('a purge during a restore', () => {
  test.concurrent('deletes the disk if the claim is made first', async () => {
    const { namespace, volume } = await quarantined();
    const object = await world.get(PV, '', volume);
    await world.create(claim(namespace, 'data', { spec: { volumeName: volume } }));
    await world.admin.write({
      verb: 'patch',
      object,
      patch: { spec: { persistentVolumeReclaimPolicy: 'Delete' } },
    });
    await expectDisk(volume, 'gone');
  });

  test.concurrent('fails against kubetender, which writes the volume first', async () => {
    const { namespace, volume } = await quarantined();
    const cluster = beforeWrite(
      world.admin,
      ({ object }) => object.kind === PV,
      () => wasKilled(restoreHere({ namespace }, killedAfter(world.admin, 1))),
    );
    const { actions, findings } = await collect(namespace, { ...afterWindow, cluster });
    expect([actions, reasonsOf(findings)]).toEqual([[], ['RestoreUnfinished']]);
    await restoreHere({ namespace });
    expect(await bound(namespace, 'data')).toBe(volume);
  });
});

test.concurrent(
  'the restore with kubectl alone works as documented, and the volume then stays Retain',
  async () => {
    const { namespace, volume } = await quarantined();
    await world.kubectl([
      'patch',
      'pv',
      volume,
      '--type=merge',
      '-p',
      '{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}',
    ]);
    expect((await collect(namespace, afterWindow)).actions).toEqual([]);
    await world.create(
      claim(namespace, 'data', { settings: { keep: 'enabled' }, spec: { volumeName: volume } }),
    );
    expect(await bound(namespace, 'data')).toBe(volume);
    expect(reasonsOf((await collect(namespace, afterWindow)).actions)).toEqual([
      'VolumeRebound',
      'VolumeProtected',
    ]);
    expect(await tools.disk(volume)).toBe('Bound/Retain');
  },
);

test.concurrent(
  'a restore is finished after a kill at each write, with a purge tried in between',
  async () => {
    let writes = 0;
    for (let killed = true; killed;) {
      const { namespace, volume } = await quarantined({ grace: '0s' });
      await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
      killed = await wasKilled(restoreHere({ namespace }, killedAfter(world.admin, ++writes)));
      await collect(namespace, afterWindow);
      await restoreHere({ namespace });
      expect(await bound(namespace, 'data')).toBe(volume);
      await collect(namespace);
      expect(await tools.disk(volume)).toBe('Bound/Protected');
    }
    expect(writes).toBeGreaterThan(3);
  },
);

// The two volumes, the claim, the pod, then up to three writes to bind and finish.
test.concurrent.each([1, 2, 3, 4, 5, 6, 7])(
  'a replace is finished after a kill at write %i',
  async (writes) => {
    const scene = await emergency({ whenDeleted: 'Delete' });
    const request = { namespace: scene.namespace, name: 'data-db-0', replace: true };
    const killed = await wasKilled(restoreHere(request, killedAfter(world.admin, writes)));
    expect(killed || writes > 5).toBe(true);
    await collect(scene.namespace);
    await restoreHere(request);
    await expectSwapped(scene);
  },
);
