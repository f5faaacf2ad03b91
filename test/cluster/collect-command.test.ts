import { day } from '../../events/duration.ts';
import { collect as collectNow } from '../../infra/cli/operations/collect/collect.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { claim, pod, statefulSet, workload } from '../support/manifests.ts';
import { sized, staticVolume, storageClass } from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ config: { claims: { quarantinesPerHour: 1000 } } });
const tools = claimTools(world);
const { createClaim, createSet, expectVolume, volume: phaseOf } = tools;
const muted = (values = {}) => world.namespace(values, { mute: true });
const afterWindow = (namespace) => tools.collect(namespace, { now: later(8 * day) });

beforeAll(() => world.create(storageClass('kept', 'sandbox.kubetender.io', {}, 'Retain')));

async function succeed(...args) {
  const result = await world.cli(args);
  expect(result).toMatchObject({ code: 0 });
  return result;
}

const undoIn = ({ stdout }) => /\$ kubetender (.*)/.exec(stdout)[1].split(' ');

async function released(namespace, name) {
  const volume = await createClaim(namespace, name, { spec: sized('kept', '1Gi') });
  await world.remove(PVC, namespace, name);
  await expectVolume(volume, 'Released/Retain');
  return volume;
}

/** Runs the command's own code. `before` is called ahead of each write. */
function collectHere(namespace, name, { before = () => Promise.resolve(), claims = {} } = {}) {
  const { admin, config } = world;
  const write = async (one, options) => {
    if (!options?.dryRun) await before(one);
    return admin.write(one, options);
  };
  return collectNow(
    {
      name: 'sandbox',
      cluster: { ...admin, write },
      config: { ...config, claims: { ...config.claims, ...claims } },
    },
    [{ kind: PVC, namespace, name }],
    { namespace, timeout: 60_000 },
  );
}

test.concurrent(
  'a claim is quarantined with no opt-in beside the running chores, and comes back',
  async () => {
    const namespace = await world.namespace();
    const volume = await createClaim(namespace, 'data', { labels: { 'cnpg.io/cluster': 'db' } });
    const rehearsal = await succeed('collect', 'pvc/data', '-n', namespace, '--dry-run');
    expect([rehearsal.stdout, await phaseOf(volume)]).toEqual([
      expect.stringContaining('would be'),
      'Bound/Delete',
    ]);

    const result = await succeed('collect', 'pvc/data', '-n', namespace);
    await expectVolume(volume, 'Released/Retain');
    expect((await succeed('collect', 'pvc/data', '-n', namespace)).stdout).toContain(
      'is quarantined',
    );
    await succeed(...undoIn(result));
    expect(await tools.bound(namespace, 'data')).toBe(volume);
  },
);

test.concurrent('whatever is wanted stays untouched, and costs the others nothing', async () => {
  const namespace = await muted();
  const options = {
    kept: { settings: { keep: 'enabled' } },
    unclear: { settings: { keep: 'yes please' } },
    paused: { settings: { paused: 'enabled' } },
    helm: { annotations: { 'helm.sh/resource-policy': 'keep' } },
    ...{ mounted: {}, stopped: {}, 'on-volume': {}, 'data-zero-0': {}, free: {} },
  };
  const volumes = await Promise.all(
    Object.entries(options).map(([name, one]) => createClaim(namespace, name, one)),
  );
  const [member] = await Promise.all([
    createSet(namespace),
    world.create(pod(namespace, 'reader', { claims: ['mounted'] })),
    world.create(
      workload('Deployment', namespace, 'web', { replicas: 0, pod: { claims: ['stopped'] } }),
    ),
    world.create(statefulSet(namespace, 'zero', { replicas: 0 })),
    world.create(claim(namespace, 'unbound', { spec: sized('zonal', '1Gi') })),
    world.annotate(PV, '', volumes[6], { keep: 'enabled' }),
  ]);
  const names = [...Object.keys(options), 'data-db-0', 'unbound', 'nosuch'];
  const targets = [...names.map((name) => `pvc/${name}`), `pv/${member[0]}`];
  const { code, stdout, stderr } = await world.cli([
    'collect',
    ...targets,
    '-n',
    namespace,
    '--purge-retained',
  ]);
  expect([code, stdout.match(/\S+(?= is quarantined)/g)]).toEqual([1, [`${namespace}/free`]]);
  expect(stderr.match(/ stays: /g)).toHaveLength(11);
  expect(stderr).toContain('There is no claim nosuch');
  expect(stderr).toContain('(to let it go, run "kubetender teardown" on Deployment web)');
  for (const volume of [...volumes.slice(0, -1), ...member])
    expect(await phaseOf(volume)).toBe('Bound/Delete');
});

test.concurrent('a pod that comes between the writes calls the quarantine off', async () => {
  const namespace = await muted();
  const volume = await createClaim(namespace, 'data');
  let late;
  const { left } = await collectHere(namespace, 'data', {
    async before({ object }) {
      if (object.kind === PV)
        await (late ??= world.create(pod(namespace, 'late', { claims: ['data'] })));
    },
  });
  expect(left).toMatchObject([{ why: expect.stringContaining('Pod late refers to it') }]);
  expect([await phaseOf(volume), await tools.state(namespace, 'data', 'orphaned')]).toEqual([
    'Bound/Delete',
    undefined,
  ]);
});

test.concurrent('the cap holds, and leaves no mark behind', async () => {
  const namespace = await muted();
  await createClaim(namespace, 'data');
  const { left } = await collectHere(namespace, 'data', { claims: { quarantinesPerHour: 0 } });
  expect(left).toMatchObject([{ why: expect.stringContaining('cap of 0 an hour') }]);
  expect(await tools.state(namespace, 'data', 'orphaned')).toBeUndefined();
});

test.concurrent(
  'a Retain volume is purged only with the flag, and only after its window',
  async () => {
    const namespace = await muted();
    const [volume, direct] = await Promise.all([
      released(namespace, 'old'),
      createClaim(namespace, 'direct', { spec: sized('kept', '1Gi') }),
    ]);
    expect((await succeed('collect', `pv/${volume}`)).stdout).toContain('takes --purge-retained');
    await afterWindow(namespace);
    expect(await phaseOf(volume)).toBe('Released/Retain');

    await succeed('collect', `pv/${volume}`, 'pvc/direct', '-n', namespace, '--purge-retained');
    await tools.collect(namespace);
    expect([await phaseOf(volume), await phaseOf(direct)]).toEqual(
      Array(2).fill('Released/Retain'),
    );
    await afterWindow(namespace);
    await Promise.all([expectVolume(volume, 'gone'), expectVolume(direct, 'gone')]);
  },
);

test.concurrent(
  'an Available volume is quarantined too, and its undo gives Retain back',
  async () => {
    const namespace = await muted();
    await world.create(staticVolume('spare', '1Gi'));
    await expectVolume('spare', 'Available/Retain');
    const result = await succeed('collect', 'pv/spare', '-n', namespace, '--purge-retained');
    await expectVolume('spare', 'Released/Retain');
    await succeed(...undoIn(result));
    await world.remove(PVC, namespace, 'spare');
    await expectVolume('spare', 'Released/Retain');
    await afterWindow(namespace);
    expect(await phaseOf('spare')).toBe('Released/Retain');
  },
);

test.concurrent('a Released volume stays while its data may be missed', async () => {
  const [namespace, other] = await Promise.all([muted(), muted()]);
  const names = ['data-db-0', 'taken', 'asked', 'kept', 'twin'];
  const volumes = await Promise.all(names.map((name) => released(namespace, name)));
  const { csi } = (await world.get(PV, '', volumes[4])).spec;
  await Promise.all([
    world.create(statefulSet(namespace, 'db', { replicas: 0 })),
    createClaim(namespace, 'taken'),
    world.create(claim(other, 'asking', { spec: { volumeName: volumes[2] } })),
    world.annotate(PV, '', volumes[3], { keep: 'enabled' }),
    world.create(staticVolume('twin', '1Gi', { csi })),
  ]);
  const { code, stdout, stderr } = await world.cli([
    'collect',
    ...volumes.map((name) => `pv/${name}`),
    '--purge-retained',
  ]);
  expect([code, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(
    /StatefulSet db asks.*taken its name.*asking asks.*marked keep.*same disk/s,
  );
});

test.concurrent(
  'with no installation, it says that a sweep does the purge, and one does',
  async () => {
    const namespace = await muted({ 'undo-window': '1s' });
    const volume = await createClaim(namespace, 'data');
    const { stderr } = await world.cli(['collect', 'pvc/data', '-n', namespace, '--config', '-'], {
      input: '{}',
    });
    expect(stderr).toContain('a later "kubetender sweep" does the purge');
    await eventually(async () => {
      await succeed('sweep', '-n', namespace);
      expect(await phaseOf(volume)).toBe('gone');
    });
  },
);

test.concurrent(
  'a claim whose volume may not be purged is still reported as quarantined',
  async () => {
    const namespace = await muted();
    const volume = await createClaim(namespace, 'data', { spec: sized('kept', '1Gi') });
    const { uid } = (await world.get('Namespace', '', namespace)).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: namespace, uid }];
    await world.patch(PV, '', volume, { metadata: { ownerReferences } });
    const { code, stdout, stderr } = await world.cli([
      'collect',
      'pvc/data',
      '-n',
      namespace,
      '--purge-retained',
    ]);
    expect([code, stdout]).toEqual([1, expect.stringContaining('is quarantined. Its disk stays')]);
    expect(stderr).toContain(`Namespace ${namespace} owns it`);
  },
);
