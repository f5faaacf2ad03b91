import { day, hour } from '../../events/duration.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { sweepHere } from '../../infra/host/sweep-here.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite, killedAfter, killedOn, wasKilled } from '../support/killed.ts';
import { pod } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ config: { claims: { quarantinesPerHour: 1000 } } });
const tools = claimTools(world);
const { createClaim, collect, expectDisk, quarantined } = tools;

const unused = { 'collect-claims': 'when-unused', grace: '0s' };
const muted = (values) => world.namespace(values, { mute: true });
const isClaimDelete = ({ verb, object }) => verb === 'delete' && object.kind === PVC;
const afterWindow = { now: later(8 * day) };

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
