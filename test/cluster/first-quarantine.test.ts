import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { holdName } from '../../functions/shared/storage/hold/policy.ts';
import { collect } from '../../infra/cli/operations/collect/collect.ts';
import { restore } from '../../infra/cli/operations/restore/restore.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { pod } from '../support/manifests.ts';
import { sized, staticVolume, storageClass } from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

// The commands in a cluster that has no admission policy yet.

const world = useWorld({ config: { claims: { quarantinesPerHour: 1000 } } });
const { createClaim, expectVolume, bound } = claimTools(world);
const Policy = 'ValidatingAdmissionPolicy';
const timeout = 60_000;
const policy = () => world.get(Policy, '', holdName);
const targetOn = (write) => ({ ...world, cluster: { ...world.admin, write } });
let namespace: string;

beforeAll(() => world.create(storageClass('kept', 'sandbox.kubetender.io', {}, 'Retain')));

beforeEach(async () => {
  namespace = await world.namespace({}, { mute: true });
  if (await policy()) await world.remove(Policy, '', holdName);
  const object = staticVolume('probe', '1Gi');
  object.metadata.labels = { 'state.kubetender.io/quarantined': namespace };
  await eventually(() => world.admitted(object, 'kubetender-proof'));
});

async function released(name) {
  const volume = await createClaim(namespace, name, { spec: sized('kept', '1Gi') });
  await world.remove(PVC, namespace, name);
  await expectVolume(volume, 'Released/Retain');
  return volume;
}

/** Right after the first write to the volume, someone tries to apply its old manifest. `answers` gets what they are told. */
async function withOldManifest(name, answers: string[]) {
  const { metadata, spec } = await world.get(PV, '', name);
  const { persistentVolumeReclaimPolicy } = spec;
  const apply = {
    method: 'PATCH',
    path: `/api/v1/persistentvolumes/${name}?dryRun=All&fieldManager=kubectl-client-side-apply`,
    contentType: 'application/merge-patch+json',
    body: { metadata: { labels: null }, spec: { persistentVolumeReclaimPolicy } },
  } as const;
  return targetOn(async (write, options) => {
    const object = await world.admin.write(write, options);
    if (object.metadata.uid === metadata.uid && !options?.dryRun && answers.length === 0)
      answers.push(await world.admin.request(apply).then(() => 'accepted', String));
    return object;
  });
}

const refused = [expect.stringContaining('as an old manifest does')];
const claimRef = () => ({ kind: PVC, namespace, name: 'data' });

test("the quarantine of a collected claim is guarded from its volume's first write", async () => {
  const answers = [];
  const volume = await createClaim(namespace, 'data');
  const target = await withOldManifest(volume, answers);
  expect((await collect(target, [claimRef()], { namespace, timeout })).left).toEqual([]);
  expect(answers).toEqual(refused);
  await expect(world.remove(PV, '', volume)).rejects.toThrow('kubetender protects this volume');
});

test('so is that of a collected volume', async () => {
  const answers = [];
  const name = await released('data');
  const target = await withOldManifest(name, answers);
  await collect(target, [{ kind: PV, namespace: '', name }], { namespace, timeout });
  expect(answers).toEqual(refused);
});

test('so is that of the volume that a restore replaces', async () => {
  const answers = [];
  const old = await released('data');
  const target = await withOldManifest(await createClaim(namespace, 'data'), answers);
  await restore(target, { namespace, name: 'data', replace: true, timeout });
  expect([answers, await bound(namespace, 'data')]).toEqual([refused, old]);
});

test('a dry run and a refused command make no policy', async () => {
  await createClaim(namespace, 'data');
  const call = ['collect', 'pvc/data', '-n', namespace];
  expect(await world.cli([...call, '--dry-run'])).toMatchObject({ code: 0 });
  await world.create(pod(namespace, 'user', { claims: ['data'] }));
  expect(await world.cli(call)).toMatchObject({ code: 1 });
  expect(await policy()).toBeUndefined();
});

test('who may not make the policy collects without it', async () => {
  const volume = await createClaim(namespace, 'data');
  const target = targetOn((write, options) =>
    write.object.kind.startsWith(Policy)
      ? Promise.reject(new ApiError(403, 'Forbidden', 'you may not'))
      : world.admin.write(write, options),
  );
  const result = await collect(target, [claimRef()], { namespace, timeout });
  expect([result.left, result.findings, await policy()]).toEqual([[], [], undefined]);
  await expectVolume(volume, 'Released/Retain');
});
