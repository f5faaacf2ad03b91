import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { claim } from '../support/manifests.ts';
import { sized, storageClass } from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

// Nothing spoils a restore: not the cap, of which this cluster has none left, a quota, or a fix.

const world = useWorld({ config: { claims: { quarantinesPerHour: 0 } } });
const { bound, createClaim, createSet, expectVolume } = claimTools(world);

async function succeed(...args) {
  const result = await world.cli(args);
  expect(result).toMatchObject({ code: 0 });
  return result;
}
const json = async (...args) => JSON.parse((await succeed(...args, '-o', 'json')).stdout);
const templatesOf = (size) => ({
  spec: { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: sized('expandable', size) }] },
});

/** A set whose claim of 5Gi was deleted, and which has come back on an empty disk of `size`. */
async function cameBackEmpty(size) {
  const namespace = await world.namespace();
  const [old] = await createSet(namespace, templatesOf('5Gi'));
  await succeed('protect', namespace, '--claims-only');
  await world.kubectl(['delete', 'sts/db', 'pvc/data-db-0', '-n', namespace]);
  await expectVolume(old, 'Released/Retain');
  await createSet(namespace, templatesOf(size));
  return { namespace, old };
}

test.concurrent(
  '--replace is not capped, and afterwards no fix swaps the empty disk back',
  async () => {
    const { namespace, old } = await cameBackEmpty('5Gi');
    const fixes = async () => {
      const { findings, storage } = await json('scan', '-n', namespace);
      return [...findings, ...storage].filter(({ fix }) => fix?.[0] === 'kubetender');
    };
    const [{ fix }] = await fixes();
    await succeed(...fix.slice(1));
    expect([fix.at(-1), await bound(namespace, 'data-db-0')]).toEqual(['--replace', old]);
    await world.ready('StatefulSet', namespace, 'db');
    expect(await fixes()).toEqual([]);
    expect((await succeed('scan', '-n', namespace)).stdout).not.toContain('has been deleted');
  },
);

test.concurrent(
  '--replace deletes nothing under a quota that the old claim does not fit',
  async () => {
    const { namespace, old } = await cameBackEmpty('1Gi');
    const quota = (size) => ({ spec: { hard: { 'requests.storage': size } } });
    const metadata = { namespace, name: 'disks' };
    const hasQuota = (size) =>
      eventually(async () =>
        expect((await world.get('ResourceQuota', namespace, 'disks')).status).toEqual({
          hard: { 'requests.storage': size },
          used: { 'requests.storage': '1Gi' },
        }),
      );
    await world.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata, ...quota('4Gi') });
    await hasQuota('4Gi');
    const living = async () =>
      [...(await world.list('Pod', namespace)), ...(await world.list(PVC, namespace))].map(
        ({ metadata: { uid, deletionTimestamp } }) => [uid, deletionTimestamp],
      );
    const before = await living();
    const replace = ['restore', 'data-db-0', '-n', namespace, '--replace'];
    for (const flags of [['--dry-run'], []]) {
      const { code, stderr } = await world.cli([...replace, ...flags]);
      expect([code, stderr]).toEqual([
        1,
        expect.stringContaining('ResourceQuota disks has no room'),
      ]);
    }
    expect(await living()).toEqual(before);

    await world.patch('ResourceQuota', namespace, 'disks', quota('5Gi'));
    await hasQuota('5Gi');
    await succeed(...replace);
    expect(await bound(namespace, 'data-db-0')).toBe(old);
  },
);

test.concurrent("a Lost claim's disk is counted once, and restore binds it", async () => {
  const namespace = await world.namespace();
  await world.create(storageClass('kept', 'sandbox.kubetender.io', {}, 'Retain'));
  const spec = sized('kept', '2Gi');
  const volume = await createClaim(namespace, 'data', { spec });
  await world.remove(PVC, namespace, 'data');
  await expectVolume(volume, 'Released/Retain');
  const annotations = { 'pv.kubernetes.io/bind-completed': 'yes' };
  await world.create(
    claim(namespace, 'data', { annotations, spec: { ...spec, volumeName: volume } }),
  );
  await eventually(async () =>
    expect((await world.get(PVC, namespace, 'data')).status.phase).toBe('Lost'),
  );
  const { storage, storageTotal } = await json('claims', '-n', namespace);
  expect([storage.map(({ fix }) => fix), storageTotal.unpricedGib]).toEqual([[undefined], 2]);
  expect((await succeed('claims', '-n', namespace)).stdout.match(/ 2Gi /g)).toHaveLength(1);

  await succeed('restore', 'data', '-n', namespace);
  expect(await bound(namespace, 'data')).toBe(volume);
  expect((await world.get(PV, '', volume)).status.phase).toBe('Bound');
});

test.concurrent('no fix weakens what an unreadable or misplaced setting meant', async () => {
  const namespace = await world.namespace({}, { mute: true });
  const settings = { keep: 'forever', 'collect-claims': 'nevr', 'undo-windw': '0s' };
  await createClaim(namespace, 'data', { settings });
  const { findings } = await json('scan', '-n', namespace);
  const fixes = findings.filter(({ reason }) => reason === 'InvalidSetting').map(({ fix }) => fix);
  expect(fixes.map((fix) => (fix[1] === 'edit' ? 'edit' : fix.at(-1))).sort()).toEqual([
    'edit',
    'kubetender.io/collect-claims=disabled',
    'kubetender.io/keep=enabled',
  ]);
});

test.concurrent('a size of no whole number of bytes is shown as it was written', async () => {
  const namespace = await world.namespace({}, { mute: true });
  await createSet(namespace, templatesOf('1.2Gi'));
  const { stdout, stderr } = await succeed('resize', 'sts/db', 'data=2Gi', '-n', namespace);
  expect(stdout).toMatch(/data-db-0 +1\.2Gi +2Gi/);
  expect(stdout + stderr).not.toContain('12884901');
});
