import { day, hour } from '../../events/duration.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { openSession } from '../../functions/shared/runtime/session.ts';
import { restore } from '../../infra/cli/operations/restore/restore.ts';
import { sweepHere } from '../../infra/host/sweep-here.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite, killedAfter, killedOn, wasKilled } from '../support/killed.ts';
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

const unused = { 'collect-claims': 'when-unused', grace: '0s' };
const muted = (values) => world.namespace(values, { mute: true });
const isClaimDelete = ({ verb, object }) => verb === 'delete' && object.kind === PVC;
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

// First, while the cluster has no other quarantined volume.
test('the namespaces of a sweep share their lists of volumes, on which no write rests', async () => {
  const scenes = await Promise.all([1, 2, 3].map(() => tools.quarantined()));
  const { name, config, admin } = world;
  let lists = 0;
  let afterList = async () => undefined;
  const cluster = {
    ...admin,
    async list(kind, query) {
      const found = await admin.list(kind, query);
      if (kind === PV && ++lists === 3) await afterList();
      return found;
    },
  };
  const sweep = (now?) => sweepHere({ name, config, cluster, chores: [protectClaims], now });

  await sweep();
  lists = 0;
  const atRest = await sweep();
  expect(atRest).toMatchObject({ actions: [], failures: [], waiting: { length: 3 } });
  // Of the quarantined ones, of all disks, and the one that the namespaces share.
  expect(lists).toBe(3);

  const [kept, ...purged] = scenes.map(({ volume }) => volume);
  lists = 0;
  afterList = () => world.annotate(PV, '', kept, { keep: 'enabled' });
  const { actions } = await sweep(later(8 * day));
  expect(reasonsOf(actions).filter((reason) => reason === 'VolumePurged')).toHaveLength(2);
  for (const volume of purged) await tools.expectDisk(volume, 'gone');
  expect(await tools.disk(kept)).toBe('Released/Retain');
});

describe('quarantine', () => {
  test.concurrent.each([
    ['is being deleted', (volume) => world.remove(PV, '', volume), []],
    [
      'has a record of a later version',
      (volume) =>
        world.patch(PV, '', volume, {
          metadata: { annotations: { 'state.kubetender.io/quarantine': '{"version":2}' } },
        }),
      ['UnreadableRecord'],
    ],
  ])('leaves the claim if its volume %s', async (_, prepare, others) => {
    const namespace = await muted(unused);
    await prepare(await createClaim(namespace, 'data'));
    const { actions, findings } = await collect(namespace);
    expect([reasonsOf(actions), reasonsOf(findings)]).toEqual([
      ['ClaimMarked'],
      [...others, 'OrphanedClaim', 'QuarantineBlocked'],
    ]);
  });

  test.concurrent('leaves the claim if the write to its volume is refused', async () => {
    const namespace = await muted(unused);
    const volume = await createClaim(namespace, 'data');
    const write = (change) =>
      (change.object.kind === PV ? world.clusterFor('sweep') : world.admin).write(change);
    const { findings } = await collect(namespace, { cluster: { ...world.admin, write } });
    expect(reasonsOf(findings)).toContain('WriteRefused');
    expect(await tools.disk(volume)).toBe('Bound/Delete');
  });

  test.concurrent(
    'gives the volume its policy back if the claim is used before the delete',
    async () => {
      const namespace = await muted(unused);
      const volume = await createClaim(namespace, 'data');
      const cluster = beforeWrite(
        world.admin,
        ({ object }) => object.kind === PV,
        () => world.create(pod(namespace, 'late', { claims: ['data'] })),
      );
      const { actions } = await collect(namespace, { cluster });
      expect(reasonsOf(actions)).toEqual([
        'ClaimMarked',
        'VolumeKept',
        'ClaimUnmarked',
        'QuarantineCancelled',
      ]);
      expect(await tools.disk(volume)).toBe('Bound/Delete');
    },
  );

  test.concurrent(
    'does not delete a claim whose volume a second worker has given back',
    async () => {
      const namespace = await muted(unused);
      const volume = await createClaim(namespace, 'data');
      const cluster = beforeWrite(world.admin, isClaimDelete, async () => {
        await world.create(pod(namespace, 'late', { claims: ['data'] }));
        await collect(namespace);
      });
      expect(reasonsOf((await collect(namespace, { cluster })).actions)).not.toContain(
        'ClaimQuarantined',
      );
      expect((await world.get(PVC, namespace, 'data')).metadata.deletionTimestamp).toBeUndefined();
      expect(await tools.disk(volume)).toBe('Bound/Delete');
    },
  );

  async function startPod(namespace) {
    await world.create(pod(namespace, 'late', { claims: ['data'] }));
    await eventually(async () =>
      expect((await world.get('Pod', namespace, 'late')).status.phase).toBe('Running'),
    );
  }

  test.concurrent(
    'alone, a volume that is Delete under a terminating claim goes with its pod',
    async () => {
      const namespace = await muted({});
      const volume = await createClaim(namespace, 'data');
      await startPod(namespace);
      await world.remove(PVC, namespace, 'data');
      expect(await tools.disk(volume)).toBe('Bound/Delete');
      await world.remove('Pod', namespace, 'late');
      await expectDisk(volume, 'gone');
    },
  );

  test.concurrent('keeps the volume if a pod starts just before the delete', async () => {
    const namespace = await muted({ ...unused, 'undo-window': '1h' });
    const volume = await createClaim(namespace, 'data');
    await collect(namespace, {
      cluster: beforeWrite(world.admin, isClaimDelete, () => startPod(namespace)),
    });
    const { actions, findings } = await collect(namespace, { now: later(day) });
    expect([actions, reasonsOf(findings)]).toEqual([[], ['QuarantinedClaimInUse']]);
    await world.remove('Pod', namespace, 'late');
    await expectDisk(volume, 'Released/Retain');
  });

  test.concurrent('is capped for the hour, across restarts', async () => {
    const namespace = await muted(unused);
    await Promise.all(
      ['a', 'b', 'c'].map((name) =>
        createClaim(namespace, name, { settings: { 'undo-window': '999d' } }),
      ),
    );
    const config = { ...world.config, claims: { ...world.config.claims, quarantinesPerHour: 2 } };
    // Far enough ahead for the other tests' slots to have expired.
    const at = (offset) => collect(namespace, { config, now: later(400 * day + offset) });
    const count = ({ actions }) =>
      reasonsOf(actions).filter((reason) => reason === 'ClaimQuarantined').length;

    const first = await at(0);
    expect(count(first)).toBe(2);
    expect(reasonsOf(first.findings)).toContain('QuarantineCapReached');
    expect(count(await at(hour / 2))).toBe(0);
    expect(count(await at(hour))).toBe(1);
  });

  test.concurrent('and purge are finished after a kill at each write', async () => {
    let writes = 0;
    for (let killed = true; killed;) {
      const namespace = await muted(unused);
      const volume = await createClaim(namespace, 'data');
      const cluster = killedAfter(world.admin, ++writes);
      killed = await wasKilled(collect(namespace, { cluster }));
      expect(await tools.disk(volume)).toMatch(/^Bound|Retain$/);
      await collect(namespace);
      await expectDisk(volume, 'Released/Retain');

      await collect(namespace);
      const dying = killedOn(world.admin, ({ kind }) => kind === PV);
      expect(await wasKilled(collect(namespace, { cluster: dying, now: later(8 * day) }))).toBe(
        true,
      );
      await expectDisk(volume, 'gone');
      const { actions, findings } = await collect(namespace, { now: later(8 * day) });
      expect([actions, reasonsOf(findings)]).toEqual([[], ['PurgeConfirmed']]);
    }
    // The mark, the slot, the volume and the claim.
    expect(writes).toBeGreaterThan(4);
  });
});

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

describe('purge', () => {
  test.concurrent(
    'waits for the undo window, which the namespace can lengthen but not shorten',
    async () => {
      const { namespace, volume } = await quarantined();
      await world.annotate('Namespace', '', namespace, { 'undo-window': '1s' });
      expect((await collect(namespace, { now: later(6 * day) })).actions).toEqual([]);
      await world.annotate('Namespace', '', namespace, { 'undo-window': '9d' });
      const { actions } = await collect(namespace, afterWindow);
      expect(reasonsOf(actions)).toEqual(['PurgeRescheduled']);
      await collect(namespace, { now: later(10 * day) });
      await expectDisk(volume, 'gone');
    },
  );

  test.concurrent.each([
    ['the volume is marked keep', ({ volume }) => world.annotate(PV, '', volume, { keep: 'true' })],
    [
      'its undo-window cannot be read',
      ({ volume }) => world.annotate(PV, '', volume, { 'undo-window': '1M' }),
    ],
    [
      'the namespace is paused',
      ({ namespace }) => world.annotate('Namespace', '', namespace, { paused: 'true' }),
    ],
  ])('does not happen if %s', async (_, prepare) => {
    const { namespace, volume } = await quarantined();
    await prepare({ namespace, volume });
    await collect(namespace, afterWindow);
    expect(await tools.disk(volume)).toBe('Released/Retain');
  });

  test.concurrent('leaves a volume that was Retain', async () => {
    const namespace = await world.namespace(
      { 'collect-claims': 'when-unused', grace: '0s' },
      { mute: true },
    );
    const volume = await createClaim(namespace, 'data');
    await world.patch(PV, '', volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
    await collect(namespace);
    await expectDisk(volume, 'Released/Retain');
    const { actions, findings } = await collect(namespace, afterWindow);
    expect([actions, reasonsOf(findings)]).toEqual([[], ['ClaimDeleted', 'VolumeRetained']]);
  });

  test.concurrent(
    'is suspended by an empty claim, and its window starts afresh when that goes',
    async () => {
      const { namespace, volume } = await quarantined();
      await createClaim(namespace, 'data', { settings: { 'collect-claims': 'disabled' } });
      expect(reasonsOf((await collect(namespace, afterWindow)).findings)).toEqual([
        'ClaimDeleted',
        'PurgeSuspended',
      ]);
      await world.remove(PVC, namespace, 'data');
      await tools.expectOwners(namespace, {});
      expect(reasonsOf((await collect(namespace, afterWindow)).actions)).toEqual([
        'PurgeRescheduled',
      ]);
      await collect(namespace, { now: later(16 * day) });
      await expectDisk(volume, 'gone');
    },
  );
});

test.concurrent('kubetender claims lists state, reason, next step, size and cost', async () => {
  const { namespace, volume } = await quarantined(
    {},
    { spec: { resources: { requests: { storage: '100Gi' } } } },
  );
  await createClaim(namespace, 'soon', { settings: { grace: '2h' } });
  await createClaim(namespace, 'out', { settings: { 'collect-claims': 'disabled' } });
  await collect(namespace);
  const { code, stdout } = await world.cli(['claims', '-n', namespace]);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    new RegExp(
      `data +quarantined +purge in 6d23h\\S+ +100Gi +unknown +20\\S+ +- +${volume} +nothing used it`,
    ),
  );
  expect(stdout).toMatch(/soon +orphaned +quarantine in 1h5\S+ +1Gi/);
  expect(stdout).toMatch(/out +idle +- .* not opted in/);
});
