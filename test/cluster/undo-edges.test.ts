import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { claim, pod } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { secondVolume, sized, staticVolume } from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

// An undo must survive commands and changes of settings that come at an unlucky moment.

const world = useWorld();
const tools = claimTools(world);
const { collect, createClaim, createSet, expectDisk, disk: phaseOf } = tools;
const muted = (values = {}) => world.namespace(values, { mute: true });
const protecting = { 'protect-claims': 'enabled' };
const hold = (kind, namespace, name, finalizers = ['example.com/hold']) =>
  world.patch(kind, namespace, name, { metadata: { finalizers } });
const setPolicy = (volume, persistentVolumeReclaimPolicy) =>
  world.patch(PV, '', volume, { spec: { persistentVolumeReclaimPolicy } });
const gone = (kind, namespace, name) =>
  eventually(async () => expect(await world.get(kind, namespace, name)).toBeUndefined());

async function succeed(...args) {
  expect(await world.cli(args)).toMatchObject({ code: 0 });
}

/** Each deletes a protected claim in a way that does not show on the claim until `finish`. */
const deletes = {
  async 'its namespace is being deleted'() {
    const namespace = await muted(protecting);
    const volume = await createClaim(namespace, 'data');
    await collect(namespace);
    await world.create(pod(namespace, 'slow'));
    await hold('Pod', namespace, 'slow');
    await world.remove('Namespace', '', namespace);
    return { namespace, volume, finish: () => hold('Pod', namespace, 'slow', []) };
  },
  async 'its pod is stopping under whenScaled: Delete'() {
    const namespace = await muted(protecting);
    const [volume] = await createSet(namespace, { whenScaled: 'Delete' });
    await collect(namespace);
    await hold('Pod', namespace, 'db-0');
    await world.patch('StatefulSet', namespace, 'db', { spec: { replicas: 0 } });
    await tools.expectOwners(namespace, { 'data-db-0': ['Pod'] });
    return { namespace, volume, finish: () => hold('Pod', namespace, 'db-0', []) };
  },
};

describe.each(Object.entries(deletes))('a volume stays protected if %s', (_, begin) => {
  test.concurrent('and it is opted out', async () => {
    const { namespace, volume, finish } = await begin();
    await world.annotate('Namespace', '', namespace, { 'protect-claims': 'disabled' });
    await collect(namespace);
    expect(await phaseOf(volume)).toBe('Bound/Protected');
    await finish();
    await expectDisk(volume, 'Released/Retain');
  });

  test.concurrent('and it is released', async () => {
    const { namespace, volume, finish } = await begin();
    const { code, stdout } = await world.cli(['claims', '--release', '-n', namespace]);
    expect([await phaseOf(volume), code]).toEqual(['Bound/Protected', 1]);
    expect(stdout).toContain('about to be deleted');
    await finish();
    await expectDisk(volume, 'Released/Retain');
  });
});

test.concurrent('--release leaves the volumes of a namespace that is being torn down', async () => {
  const namespace = await muted();
  const podAnnotations = { [podKnobs.neverStop]: 'true' };
  const [volume] = await Promise.all([
    createClaim(namespace, 'data'),
    createSet(namespace, { templates: ['logs'], podAnnotations }),
  ]);
  await eventually(async () => {
    await world.cli(['teardown', `ns/${namespace}`, '--timeout', '1s']);
    expect(await phaseOf(volume)).toBe('Bound/Protected');
  });
  const { code } = await world.cli(['claims', '--release', 'data', '-n', namespace]);
  expect([await phaseOf(volume), code]).toEqual(['Bound/Protected', 1]);
  await succeed('teardown', `ns/${namespace}`, '--cancel');
});

test.concurrent('--purge-retained gives the whole window after an unfinished restore', async () => {
  const namespace = await muted();
  const volume = await createClaim(namespace, 'data');
  await hold(PVC, namespace, 'data');
  await world.remove(PVC, namespace, 'data');
  await setPolicy(volume, 'Retain');
  await world.cli(['restore', 'data', '-n', namespace, '--replace', '--timeout', '2s']);
  await hold(PVC, namespace, 'data', []);
  await expectDisk(volume, 'Released/Retain');

  await succeed('collect', `pv/${volume}`, '--purge-retained');
  await collect(namespace, { now: later(6 * day) });
  expect(await phaseOf(volume)).toBe('Released/Retain');
  await collect(namespace, { now: later(8 * day) });
  await expectDisk(volume, 'gone');
});

test.concurrent(
  'a volume that is set to Retain during its purge is restored, and stays so',
  async () => {
    const namespace = await muted(protecting);
    // No provisioner answers for it, so its purge does not end.
    const spec = { persistentVolumeReclaimPolicy: 'Delete', volumeMode: 'Filesystem' };
    await world.create(staticVolume('slow', '1Gi', spec));
    await world.create(
      claim(namespace, 'data', { spec: { ...sized('gp3', '1Gi'), volumeName: 'slow' } }),
    );
    await tools.bound(namespace, 'data');
    await collect(namespace);
    await world.remove(PVC, namespace, 'data');
    await expectDisk('slow', 'Released/Retain');
    await collect(namespace);
    await collect(namespace, { now: later(8 * day) });
    expect(await phaseOf('slow')).toMatch(/Delete$/);
    await setPolicy('slow', 'Retain');

    await succeed('restore', '--all', '-n', namespace);
    await world.create(pod(namespace, 'user', { claims: ['data'] }));
    await world.annotate('Namespace', '', namespace, { 'protect-claims': null });
    await collect(namespace);
    expect(await phaseOf('slow')).toBe('Bound/Retain');
  },
);

test.concurrent("a namespace's unreadable undo-window holds after it is deleted", async () => {
  const { namespace, volume } = await tools.quarantined();
  await world.annotate('Namespace', '', namespace, { 'undo-window': '30 days' });
  await collect(namespace);
  await world.remove('Namespace', '', namespace);
  await gone('Namespace', '', namespace);
  await collect(namespace, { now: later(8 * day) });
  expect(await phaseOf(volume)).toBe('Released/Retain');
});

test.concurrent('a volume that is restored in a pause shows its own policy', async () => {
  const { namespace, volume } = await tools.quarantined(protecting);
  await world.annotate('Namespace', '', namespace, { paused: 'enabled' });
  await succeed('restore', 'data', '-n', namespace);
  expect(await phaseOf(volume)).toBe('Bound/Protected');
});

test.concurrent(
  'a configuration that exempts a class ends no protection without notice',
  async () => {
    const namespace = await muted(protecting);
    const seen = await createClaim(namespace, 'seen');
    await tools.protect(namespace);
    const config = parseConfig({ claims: { unprotectedClasses: ['standard'] } });
    const { findings } = await tools.protect(namespace, { config });
    expect(reasonsOf(findings)).toContain('ProtectionEnding');
    const unseen = await createClaim(namespace, 'unseen');
    await world.remove(PVC, namespace, 'seen');
    await world.remove(PVC, namespace, 'unseen');
    for (const volume of [seen, unseen]) await expectDisk(volume, 'Released/Retain');
  },
);

// Last, for it takes the chores' rights away.
test('uninstall --purge leaves a claim that is about to go, and a paused volume', async () => {
  const doomed = await deletes['its namespace is being deleted']();
  const namespace = await muted();
  const paused = await createClaim(namespace, 'data');
  await setPolicy(paused, 'Retain');
  await succeed('collect', 'pvc/data', '-n', namespace);
  await world.annotate(PV, '', paused, { paused: 'enabled' });
  const before = await world.get(PV, '', paused);

  const { code, stdout } = await world.cli(['uninstall', '--yes', '--purge', '--stack-is-gone']);
  expect([code, stdout]).toEqual([1, expect.stringContaining('about to be deleted')]);
  await doomed.finish();
  await expectDisk(doomed.volume, 'Released/Retain');
  expect(recordOf(await world.get(PV, '', paused))).toEqual({
    ...recordOf(before),
    paused: true,
    wasLeft: true,
  });
});

const inGit = (volume) =>
  world.patch(PV, '', volume, {
    metadata: { labels: { 'kustomize.toolkit.fluxcd.io/name': 'storage' } },
  });

test.concurrent('collect refuses a claim whose volume is Delete in Git', async () => {
  const namespace = await muted();
  const volume = await createClaim(namespace, 'data');
  await inGit(volume);
  const { code, stderr } = await world.cli(['collect', 'pvc/data', '-n', namespace]);
  expect([code, await phaseOf(volume)]).toEqual([1, 'Bound/Delete']);
  expect(stderr).toContain('Flux, which would take Retain off');
});

test.concurrent('collect refuses an Available volume that is Delete in Git', async () => {
  await world.create(staticVolume('in-git', '1Gi', { storageClassName: 'in-git' }));
  await setPolicy('in-git', 'Delete');
  await inGit('in-git');
  await expectDisk('in-git', 'Available/Delete');
  const { code, stderr } = await world.cli(['collect', 'pv/in-git']);
  expect([code, await phaseOf('in-git')]).toEqual([1, 'Available/Delete']);
  expect(stderr).toContain('Flux, which would take Retain off');
});

test.concurrent.each([['data'], ['--all']])(
  'after restore %s, a volume that shares its disk stays Retain',
  async (what) => {
    const { namespace, volume } = await tools.quarantined();
    await world.annotate('Namespace', '', namespace, { 'collect-claims': 'disabled' });
    await world.create(secondVolume(await world.get(PV, '', volume), `second-${namespace}`));
    await succeed('restore', what, '-n', namespace);
    await world.create(pod(namespace, 'user', { claims: ['data'] }));
    await collect(namespace);
    expect(await phaseOf(volume)).toBe('Bound/Retain');
    expect((await world.get(PV, '', volume)).metadata.labels).toBeUndefined();
  },
);

test.concurrent(
  'a claim of another namespace that asks for a volume suspends its purge',
  async () => {
    const { namespace, volume } = await tools.quarantined();
    const other = await muted();
    await world.create(claim(other, 'moved', { spec: { volumeName: volume } }));
    const at = (days) => collect(namespace, { now: later(days * day) });
    const { findings } = await at(8);
    expect(findings.find(({ reason }) => reason === 'PurgeSuspended').message).toContain(
      `${other}/moved`,
    );
    expect((await at(9)).actions).toEqual([]);

    await world.remove(PVC, other, 'moved');
    await gone(PVC, other, 'moved');
    await at(10);
    await at(16);
    expect(await phaseOf(volume)).toBe('Released/Retain');
    await at(18);
    await expectDisk(volume, 'gone');
  },
);
