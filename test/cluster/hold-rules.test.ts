import { randomUUID } from 'node:crypto';
import { day } from '../../events/duration.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { after, reasonsIn, reclaimBy, protect, useBareCluster } from '../support/hold.ts';
import { claim, pod, settings } from '../support/manifests.ts';

// The three rules for disks, as an administrator meets them: through the command and kubectl.

const cluster = useBareCluster({ users: ['developer'] });
const { world, cli, succeed, sweep, gone, createClaim, createSet, deleteClaim } = cluster;
const { stateOf, expectVolume, expectDestroyed, isHeld, hasDisk, dataOf } = cluster;

const annotate = (namespace, values) => world.annotate('Namespace', '', namespace, values);
const patchVolume = (volume, body) =>
  world.kubectl(['patch', 'pv', volume, '-p', JSON.stringify(body)]);

async function deleteNamespace(namespace) {
  await world.remove('Namespace', '', namespace);
  await gone('Namespace', '', namespace);
}

async function protectedClaim(values = {}) {
  const namespace = await world.namespace({ ...protect, ...values });
  const volume = await createClaim(namespace, 'data');
  await sweep(namespace);
  return { namespace, volume };
}

async function quarantined(values = {}) {
  const { namespace, volume } = await protectedClaim(values);
  const manifest = await world.get(PV, '', volume);
  await deleteClaim(namespace);
  await sweep(namespace);
  await expectVolume(volume, 'Released/Retain');
  return { namespace, volume, manifest };
}

describe("a user's field is never borrowed", () => {
  test.concurrent('so Retain outlives the window, while the disk beside it is purged', async () => {
    const { namespace, volume } = await protectedClaim();
    const other = await createClaim(namespace, 'other');
    expect(await stateOf(volume)).toBe('Bound/Delete');
    await patchVolume(volume, reclaimBy('Retain'));
    await Promise.all([deleteClaim(namespace), deleteClaim(namespace, 'other')]);
    await sweep(namespace);
    await expectVolume(other, 'Released/Retain');

    await sweep(namespace, after(8 * day));
    await expectDestroyed(other);
    expect([await stateOf(volume), hasDisk(volume)]).toEqual(['Released/Retain', true]);
  });

  test.concurrent(
    'so a Retain that takes back a Delete stays, though nothing saw either',
    async () => {
      const { namespace, volume } = await quarantined();
      await world.kubectl(['annotate', 'pv', volume, 'sandbox.kubetender.io/fail-delete=busy']);
      await patchVolume(volume, reclaimBy('Delete'));
      await patchVolume(volume, reclaimBy('Retain'));

      await sweep(namespace, after(8 * day));
      const live = await world.get(PV, '', volume);
      expect(live.spec.persistentVolumeReclaimPolicy).toBe('Retain');
      expect(recordOf(live).reclaimPolicy).toBe('Retain');
    },
  );

  test.concurrent('so an opt-out and a release leave Retain alone, and end the hold', async () => {
    const { namespace, volume } = await protectedClaim();
    const other = await createClaim(namespace, 'other');
    await patchVolume(volume, reclaimBy('Retain'));
    await annotate(namespace, { 'protect-claims': 'disabled' });
    await sweep(namespace);
    await succeed(['claims', '--release', '-n', namespace]);
    expect(await stateOf(volume)).toBe('Bound/Retain');
    await eventually(async () => expect(await isHeld(other)).toBe(false));
  });

  test.concurrent('so a PVC made and deleted with nothing running comes back', async () => {
    const namespace = await world.namespace();
    const { output } = await succeed(['protect', namespace]);
    expect(output).toMatch(/Nothing .* end holds/);
    const volume = await createClaim(namespace, 'data');
    await deleteNamespace(namespace);
    expect(await stateOf(volume)).toBe('Bound/Delete');

    expect((await succeed(['claims', '-n', namespace])).stdout).toMatch(/held/);
    expect((await cli(['scan'])).stdout).toMatch(/held/);
    await succeed(['restore', '--all', '-n', namespace]);
    expect(await dataOf(namespace, 'data')).toBe(volume);
    await eventually(async () => expect(await isHeld(volume)).toBe(true));
  });

  test.concurrent('and one that was never seen gets the full window, also in a pause', async () => {
    const namespace = await world.namespace({ ...protect, paused: 'enabled' });
    await sweep(namespace);
    const volume = await createClaim(namespace, 'data');
    await deleteClaim(namespace);
    const { findings } = await sweep(namespace);
    await expectVolume(volume, 'Released/Retain');
    expect(findings).toContainEqual(
      expect.objectContaining({
        reason: 'ClaimDeleted',
        message: expect.stringMatching(/never s/),
      }),
    );
  });

  test.concurrent('but an ephemeral volume is let go', async () => {
    const { namespace } = await protectedClaim();
    const { spec } = claim(namespace, 'unnamed');
    const volumes = [{ name: 'scratch', ephemeral: { volumeClaimTemplate: { spec } } }];
    await world.create(pod(namespace, 'job', { volumes }));
    const volume = await cluster.bound(namespace, 'job-scratch').then(cluster.fill);
    expect(await isHeld(volume)).toBe(true);
    await sweep(namespace);
    await world.remove('Pod', namespace, 'job');
    await expectDestroyed(volume);
  });

  test.concurrent("and so is a populator's temporary one", async () => {
    const { namespace } = await protectedClaim();
    const volume = await createClaim(namespace, `prime-${randomUUID()}`);
    await sweep(namespace);
    await eventually(async () => expect(await isHeld(volume)).toBe(false));
  });

  test.concurrent('and nothing that kubetender does drops a hold from a held disk', async () => {
    const { namespace } = await protectedClaim();
    const volume = await createClaim(namespace, 'unseen');
    await deleteClaim(namespace, 'unseen');
    await annotate(namespace, { 'protect-claims': 'disabled' });
    await sweep(await world.namespace(protect), after(40 * day));
    expect(await isHeld(volume)).toBe(true);

    await Promise.all([
      sweep(namespace),
      sweep(namespace),
      succeed(['claims', '--release', '-n', namespace]),
    ]);
    await expectVolume(volume, 'Released/Retain');
    expect(hasDisk(volume)).toBe(true);
  });
});

describe('the policy', () => {
  test.concurrent('guards a protected volume, and says what to do', async () => {
    const { volume } = await protectedClaim();
    await expect(world.kubectl(['delete', 'pv', volume, '--wait=false'])).rejects.toThrow(
      /kubetender protects this volume.*delete its PVC instead/s,
    );
  });

  test.concurrent('guards a quarantined one from all but a word', async () => {
    const { volume, manifest } = await quarantined();
    const { apiVersion, kind, metadata, spec } = manifest;
    const old = JSON.stringify({ apiVersion, kind, metadata: { name: metadata.name }, spec });
    const refusal = /kubetender-hold.*kubectl patch/s;
    await expect(world.kubectl(['delete', 'pv', volume, '--wait=false'])).rejects.toThrow(
      /kubetender-hold/,
    );
    await expect(world.kubectl(['apply', '-f', '-'], old)).rejects.toThrow(refusal);
    await expect(world.kubectl(['replace', '-f', '-'], old)).rejects.toThrow(refusal);
    await expect(
      world.kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], old),
    ).rejects.toThrow(refusal);
    await expect(patchVolume(volume, reclaimBy('Retain'))).rejects.toThrow(/kubetender.io\/keep/);
    expect([await stateOf(volume), hasDisk(volume)]).toEqual(['Released/Retain', true]);

    await patchVolume(volume, reclaimBy('Delete'));
    await expectDestroyed(volume);
  });

  test.concurrent("guards a user's Retain that is released, before its quarantine", async () => {
    const { namespace, volume } = await protectedClaim();
    const { apiVersion, kind, spec } = await world.get(PV, '', volume);
    await patchVolume(volume, reclaimBy('Retain'));
    await deleteClaim(namespace);
    await expectVolume(volume, 'Released/Retain');
    const old = JSON.stringify({ apiVersion, kind, metadata: { name: volume }, spec });
    await expect(world.kubectl(['apply', '-f', '-'], old)).rejects.toThrow(/kubetender-hold/);
  });

  test.concurrent('lets a volume be restored by hand', async () => {
    const { namespace, volume } = await quarantined();
    await patchVolume(volume, { spec: { claimRef: { uid: null, resourceVersion: null } } });
    await world.create(claim(namespace, 'data', { spec: { volumeName: volume } }));
    expect(await dataOf(namespace, 'data')).toBe(volume);
    await sweep(namespace, after(8 * day));
    expect([await stateOf(volume), hasDisk(volume)]).toEqual(['Bound/Retain', true]);
  });
});

describe('loosening needs a word, or notice', () => {
  test.concurrent('so a vanished setting ends protection only after seven days', async () => {
    const { namespace, volume } = await protectedClaim();
    await annotate(namespace, { 'protect-claims': null });
    expect(reasonsIn(await sweep(namespace))).toContain('ProtectionEnding');
    await sweep(namespace, after(6 * day));
    expect(await isHeld(volume)).toBe(true);
    await sweep(namespace, after(8 * day));
    await eventually(async () => expect(await isHeld(volume)).toBe(false));
  });

  test.concurrent("so a PVC whose notice differs from its namespace's has its own", async () => {
    const { namespace } = await protectedClaim({ 'undo-window': '30d' });
    await createClaim(namespace, 'brief', { settings: { 'undo-window': '7d' } });
    await sweep(namespace);
    await annotate(namespace, { 'protect-claims': null });
    const { findings } = await sweep(namespace);
    const told = findings.filter(({ reason }) => reason === 'ProtectionEnding');
    expect(told.map(({ object }) => object.name).sort()).toEqual(['brief', namespace]);
  });

  test.concurrent('so a sweep with no configuration keeps the hold and the window', async () => {
    const namespace = await world.namespace();
    const config = { namespaceDefaults: { [namespace]: { ...protect, 'undo-window': '30d' } } };
    const volume = await createClaim(namespace, 'data');
    await sweep(namespace, { config });
    await sweep(namespace);
    await deleteClaim(namespace);
    await sweep(namespace);
    await sweep(namespace, after(29 * day));
    expect([await stateOf(volume), hasDisk(volume)]).toEqual(['Released/Retain', true]);
  });

  test.concurrent('so a purge waits after a pause has ended', async () => {
    const { namespace, volume } = await quarantined();
    await annotate(namespace, { paused: 'enabled' });
    await sweep(namespace, after(8 * day));
    await annotate(namespace, { paused: null });
    await sweep(namespace, after(9 * day));
    expect(await stateOf(volume)).toBe('Released/Retain');
    await sweep(namespace, after(17 * day));
    await expectDestroyed(volume);
  });

  test.concurrent('or has gone with its namespace', async () => {
    const { namespace, volume } = await quarantined();
    await annotate(namespace, { paused: 'enabled' });
    await sweep(namespace);
    await deleteNamespace(namespace);
    await sweep(namespace, after(8 * day));
    expect([await stateOf(volume), hasDisk(volume)]).toEqual(['Released/Retain', true]);
  });

  test.concurrent('so a restored namespace has its window again', async () => {
    const { namespace, volume } = await protectedClaim({ 'undo-window': '30d' });
    await deleteNamespace(namespace);
    await succeed(['restore', '--all', '-n', namespace]);
    await deleteClaim(namespace);
    await sweep(namespace);
    await sweep(namespace, after(29 * day));
    expect([await stateOf(volume), hasDisk(volume)]).toEqual(['Released/Retain', true]);
  });

  test.concurrent('so a purge that a restore forestalls does not hit the next delete', async () => {
    const { namespace, volume } = await quarantined({ keep: 'enabled' });
    await world.annotate(PV, '', volume, { 'undo-window': '0s', keep: 'disabled' });
    await succeed(['restore', 'data', '-n', namespace]);
    expect(recordOf(await world.get(PV, '', volume))).toMatchObject({
      undoWindow: 7 * day,
      keptBy: 'namespace',
    });
  });

  test.concurrent('but a longer window reaches a quarantined disk at once, and stays', async () => {
    const { namespace, volume } = await quarantined();
    await sweep(namespace, { config: { defaults: { 'undo-window': '30d' } } });
    await sweep(namespace, after(29 * day));
    expect(await stateOf(volume)).toBe('Released/Retain');
  });
});

describe('unknown blocks', () => {
  test.concurrent('a teardown that may not read volumes', async () => {
    const namespace = await world.namespace();
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await world.annotate(PV, '', volume, { keep: 'enabled' });
    for (const words of [
      `rolebinding developer --clusterrole=cluster-admin --user=developer -n ${namespace}`,
      'clusterrole developer --verb=get,list --resource=namespaces,configmaps',
      'clusterrolebinding developer --clusterrole=developer --user=developer',
    ])
      await world.kubectl(['create', ...words.split(' ')]);
    const result = await cli(['teardown', 'sts/db', '-n', namespace], { user: 'developer' });
    expect(result).toMatchObject({ code: 1, output: expect.stringMatching(/persistentvolumes/) });
    expect(
      (await world.get('StatefulSet', namespace, 'db')).metadata.deletionTimestamp,
    ).toBeUndefined();
    expect(await dataOf(namespace, 'data-db-0')).toBe(volume);
  });

  test.concurrent("a purge by a machine's clock", async () => {
    const { namespace, volume } = await quarantined();
    const NODE_OPTIONS = `--import=${new URL('../support/skewed-clock.js', import.meta.url)}`;
    await sweep(namespace, { env: { NODE_OPTIONS } });
    expect(await stateOf(volume)).toBe('Released/Retain');
  });
});

describe('a wish for safety', () => {
  test.concurrent('counts as a label, as keep alone, and in a kube-* namespace', async () => {
    const namespace = await world.namespace();
    const monitoring = await world.namespace(protect, { name: 'kube-prometheus-stack' });
    const volumes = await Promise.all([
      createClaim(namespace, 'labelled', { labels: settings(protect) }),
      createClaim(namespace, 'kept', { settings: { keep: 'enabled' } }),
      createClaim(namespace, 'plain'),
      createClaim(monitoring, 'data'),
    ]);
    await Promise.all([sweep(namespace), sweep(monitoring)]);
    expect(await Promise.all(volumes.map(isHeld))).toEqual([true, true, false, true]);
  });

  test.concurrent("on a PVC outweighs its volume's keep=disabled", async () => {
    const namespace = await world.namespace();
    const volume = await createClaim(namespace, 'data');
    await world.annotate(PV, '', volume, { keep: 'disabled' });
    await world.annotate(PVC, namespace, 'data', { keep: 'enabled' });
    await sweep(namespace);
    await eventually(async () => expect(await isHeld(volume)).toBe(true));
    await deleteClaim(namespace);
    await sweep(namespace);
    await expectVolume(volume, 'Released/Retain');
    await sweep(namespace, after(8 * day));
    expect(await stateOf(volume)).toBe('Released/Retain');
  });

  test.concurrent('is loudly refused where it does nothing', async () => {
    const namespace = await world.namespace();
    await world.kubectl([
      'create',
      'deployment',
      'web',
      '--image=127.0.0.1:1/unused:1',
      '--replicas=0',
      '-n',
      namespace,
    ]);
    await world.annotate('Deployment', namespace, 'web', protect);
    expect(reasonsIn(await sweep(namespace))).toContain('SettingWithoutEffect');
  });
});

test.concurrent('a teardown keeps the disks that it takes along, of a pod too', async () => {
  const namespace = await world.namespace({ 'protect-claims': 'disabled' });
  const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
  const { metadata } = await world.get('Pod', namespace, 'db-0');
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Pod', name: 'db-0', uid: metadata.uid }];
  const podsOwn = await createClaim(namespace, 'cache', { ownerReferences });
  await succeed(['teardown', 'sts/db', '-n', namespace]);
  await Promise.all(['data-db-0', 'cache'].map((name) => gone(PVC, namespace, name)));
  await sweep(namespace);
  for (const one of [volume, podsOwn]) await expectVolume(one, 'Released/Retain');
});

test.concurrent('a sweep prints a finding that only its first round has', async () => {
  const { namespace, volume } = await protectedClaim();
  await patchVolume(volume, reclaimBy('Retain'));
  await deleteClaim(namespace);
  await sweep(namespace);
  await world.remove(PV, '', volume);
  await gone(PV, '', volume);
  // To protect this is a write, so a second round follows.
  await createClaim(namespace, 'other');
  const { stdout } = await succeed(['sweep', '-n', namespace]);
  for (const reason of ['VolumeProtected', 'VolumeVanished']) expect(stdout).toContain(reason);
});

test.concurrent('a guard that was copied into another namespace is taken off', async () => {
  const [first, second] = await Promise.all(
    [1, 2].map(() => world.namespace({ 'reconcile-claims': 'guarded' })),
  );
  await createSet(first);
  await sweep(first);
  const { annotations, ownerReferences } = (await world.get(PVC, first, 'data-db-0')).metadata;
  expect(ownerReferences).toMatchObject([{ kind: 'Namespace', name: first }]);
  const copied = Object.entries(annotations).filter(([key]) => key.includes('kubetender.io/'));
  await createClaim(second, 'copy', { annotations: Object.fromEntries(copied), ownerReferences });
  await world.annotate(PVC, second, 'copy', { paused: 'enabled' });
  expect((await cli(['sweep', '-n', second])).output).toContain(
    `will be deleted with the namespace ${first}`,
  );
  expect((await world.get(PVC, second, 'copy')).metadata.ownerReferences).toEqual(ownerReferences);

  await world.annotate(PVC, second, 'copy', { paused: null });
  await sweep(second);
  expect((await world.get(PVC, second, 'copy')).metadata.ownerReferences).toBeUndefined();
});

test.concurrent('restore does not guess among the volumes that had one name', async () => {
  const namespace = await world.namespace(protect);
  await sweep(namespace);
  const volumes = [];
  for (let life = 0; life < 2; life++) {
    volumes.push(...(await createSet(namespace, { whenDeleted: 'Delete' })));
    await sweep(namespace);
    await world.remove('StatefulSet', namespace, 'db');
    await gone(PVC, namespace, 'data-db-0');
  }
  const { code, stderr } = await cli(['restore', 'sts/db', '-n', namespace]);
  expect(code).toBe(1);
  for (const word of [...volumes, '--volume']) expect(stderr).toContain(word);
  expect(await world.list(PVC, namespace)).toEqual([]);
});

test.concurrent('a purge spares a disk that a second volume names', async () => {
  const { namespace, volume, manifest } = await quarantined();
  const { claimRef, ...spec } = {
    ...manifest.spec,
    ...reclaimBy('Retain').spec,
    volumeMode: 'Block',
  };
  const metadata = { name: `copy-of-${claimRef.uid}` };
  await world.create({ apiVersion: 'v1', kind: PV, metadata, spec });
  await sweep(namespace, after(8 * day));
  expect([await stateOf(volume), hasDisk(volume)]).toEqual(['Released/Retain', true]);
});

test.concurrent(
  "a purge keeps the provisioner's finalizer, so that a delete leaks no disk",
  async () => {
    const { namespace, volume } = await quarantined();
    const failure = (value) => ({
      metadata: { annotations: { 'sandbox.kubetender.io/fail-delete': value } },
    });
    await patchVolume(volume, failure('still attached'));
    await sweep(namespace, after(8 * day));
    await world.remove(PV, '', volume);
    await patchVolume(volume, failure(null));
    await expectDestroyed(volume);
  },
);
