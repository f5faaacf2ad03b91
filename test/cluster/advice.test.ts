import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { protect, reclaimBy, useBareCluster } from '../support/hold.ts';
import { pod } from '../support/manifests.ts';
import { ownedBy } from '../support/namespaces.ts';

// What a message tells a person to do asks no gate, and so must cost no disk either.

const cluster = useBareCluster();
const { world, cli, succeed, createClaim, createSet } = cluster;

async function runningPod(namespace, claims) {
  const made = await world.create(pod(namespace, 'app', { claims }));
  await eventually(async () =>
    expect((await world.get('Pod', namespace, 'app')).status.phase).toBe('Running'),
  );
  return made;
}

test.concurrent.each([
  ['data-db-0', 'Retain', 'Bound/Delete'],
  ['backups', 'Delete', 'Released/Retain'],
])('to let %s go, a stopped set under %s is torn down', async (name, whenDeleted, state) => {
  const namespace = await world.namespace();
  await createClaim(namespace, 'backups');
  const [volume] = await createSet(namespace, {
    whenDeleted: 'Delete',
    pod: { claims: ['backups'] },
  });
  await claimTools(world).scale(namespace, 0);
  const spec = { persistentVolumeClaimRetentionPolicy: { whenDeleted } };
  await world.patch('StatefulSet', namespace, 'db', { spec });
  const { output } = await cli(['collect', `pvc/${name}`, '-n', namespace]);
  const [, kind, workload] = /run "kubetender teardown" on (\w+) (\w+)/.exec(output);
  await succeed(['teardown', `${kind}/${workload}`, '-n', namespace]);
  await cluster.expectVolume(volume, state);
  await succeed(['collect', `pvc/${name}`, '-n', namespace]);
  expect(cluster.hasDisk(volume)).toBe(true);
});

describe('--replace advises deleting a bare pod only once no disk would go with it:', () => {
  const replace = async (namespace, ...flags) =>
    (await cli(['restore', 'data', '-n', namespace, '--replace', ...flags])).output;

  async function onNewerDisk() {
    const namespace = await world.namespace();
    const old = await createClaim(namespace, 'data', { settings: protect });
    await cluster.quarantine(namespace, old);
    const newer = await createClaim(namespace, 'data');
    return { namespace, old, newer, app: await runningPod(namespace, ['data']) };
  }

  test.concurrent('another deleted claim', async () => {
    const namespace = await world.namespace();
    const [data, wal] = await Promise.all(
      ['data', 'wal'].map((name) => createClaim(namespace, name)),
    );
    await runningPod(namespace, ['data', 'wal']);
    for (const name of ['data', 'wal']) await world.remove(PVC, namespace, name);
    await world.patch(PV, '', data, reclaimBy('Retain'));
    expect(await replace(namespace)).toMatch(new RegExp(`${wal}.*Retain first`));
    await world.patch(PV, '', wal, reclaimBy('Retain'));
    expect(await replace(namespace)).toContain('Delete it yourself');
  });

  test.concurrent('a claim that it owns', async () => {
    const { namespace, app } = await onNewerDisk();
    await createClaim(namespace, 'results', ownedBy(app));
    expect(await replace(namespace)).toMatch(/results.*Remove that owner reference/);
  });

  test.concurrent('the newer claim, if that is deleted', async () => {
    const { namespace, old, newer } = await onNewerDisk();
    await world.remove(PVC, namespace, 'data');
    expect(await replace(namespace)).toMatch(new RegExp(`${newer}.*Retain first`));
    await world.patch(PV, '', newer, reclaimBy('Retain'));
    expect(await replace(namespace, '--volume', old)).toContain('Delete it yourself');
  });
});
