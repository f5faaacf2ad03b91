import { eventually } from '../support/eventually.ts';
import { imageOf, pinning } from '../support/pinning.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({
  config: { chores: ['pin-images'], rollouts: { perCluster: 100, perNamespace: 1 } },
});
const scene = pinning(world);

/** Pins a workload, then moves the tag and deletes the old digest, as a lifecycle rule does. */
async function withLostPin(kind = 'Deployment', beforeLoss = async () => {}) {
  const s = await scene({ 'pin-images': 'hold' });
  const lost = await s.push();
  await s.create(s.manifest(s.tag(), {}, kind));
  await s.runs(lost, kind);
  await beforeLoss(s);
  const latest = await s.push();
  await s.crane('delete', lost.replace(':1@', '@'));
  return { ...s, lost, latest };
}

describe('a digest that the registry has lost', () => {
  test.concurrent.each(['hold', 'on-admission'])('is moved and announced in %s', async (mode) => {
    const s = await withLostPin('Deployment', ({ ns }) =>
      world.annotate('Namespace', '', ns, { 'pin-images': mode }),
    );
    await s.look();
    await s.runs(s.latest);
    expect((await s.finding('ImagesPinned')).message).toContain('The registry has lost');
    expect((await s.finding('PinnedDigestMissing')).details.image).toBe(s.lost);
  });

  test.concurrent.each(['Deployment', 'StatefulSet', 'ReplicaSet'])(
    'does not keep the pod of a %s from starting',
    async (kind) => {
      const s = await withLostPin(kind);
      await s.kubectl('delete', 'pods', '--all', '--wait=false');
      await eventually(async () =>
        expect(JSON.stringify(await world.list('Pod', s.ns))).toContain('ImagePullBackOff'),
      );
      await eventually(async () => {
        await s.look(kind);
        const pods = await world.list('Pod', s.ns);
        expect(pods.map((pod) => [imageOf(pod), pod.status.phase])).toEqual([
          [s.latest, 'Running'],
        ]);
      });
    },
  );

  test.concurrent('waits for a rollout slot', async () => {
    const names = ['web', 'api'];
    const readyAfter = (s, minReadySeconds) =>
      Promise.all(
        names.map((name) => world.patch('Deployment', s.ns, name, { spec: { minReadySeconds } })),
      );
    const s = await withLostPin('Deployment', async (s) => {
      await s.create(s.manifest(s.tag(), {}, 'Deployment', 'api'));
      await s.runs(imageOf(await s.get()), 'Deployment', 'api');
      // Whichever rollout starts first does not end, and so keeps the namespace's one slot.
      await readyAfter(s, 500);
    });
    async function movedAfterLook() {
      for (const name of names) await s.look('Deployment', name);
      const workloads = await world.list('Deployment', s.ns);
      return workloads.filter((workload) => imageOf(workload) === s.latest);
    }
    await eventually(async () => expect(await movedAfterLook()).not.toEqual([]));
    expect(await movedAfterLook()).toHaveLength(1);
    await readyAfter(s, 0);
    await eventually(async () => expect(await movedAfterLook()).toHaveLength(2));
  });

  test.concurrent("is only reported if it is the user's", async () => {
    const s = await scene({ 'pin-images': 'hold' });
    const own = await s.push();
    await s.create(s.manifest(own));
    await s.ready();
    await s.push();
    await s.crane('delete', own.replace(':1@', '@'));
    expect(await s.look()).toMatchObject({
      actions: [],
      findings: [{ reason: 'PinnedDigestMissing' }],
    });
  });

  test.concurrent('stays while the registry merely fails to answer', async () => {
    // The installed chore, whose registry answers, must have no event left.
    const s = await withLostPin('Deployment', ({ ns }) => world.muted.add(ns) && world.idle());
    const images = { lookUp: async () => ({ found: false, cause: 'down', message: 'HTTP 503' }) };
    expect(await s.look('Deployment', 'web', { images })).toMatchObject({
      actions: [],
      findings: [{ reason: 'ImageLookupFailed' }],
    });
    expect(imageOf(await s.get())).toBe(s.lost);
  });
});
