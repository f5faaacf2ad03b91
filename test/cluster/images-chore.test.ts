import { pinImages } from '../../functions/pin-images/chore.ts';
import { createResolver } from '../../functions/shared/images/resolver.ts';
import { progressOf } from '../../functions/shared/rollouts/progress.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { eventually } from '../support/eventually.ts';
import { killedAfter } from '../support/killed.ts';
import { podSpec } from '../support/manifests.ts';
import { imageOf, pinning, recordKey } from '../support/pinning.ts';
import { basic, indexDigest, sendIndex, useServers } from '../support/registry-server.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({
  flags: ['--feature-gates=ImageVolume=true'],
  config: { chores: ['pin-images'], rollouts: { perCluster: 100 } },
});
const scene = pinning(world);
const serve = useServers();
const hold = { 'pin-images': 'hold' };
const reasonsOf = ({ findings }) => findings.map(({ reason }) => reason);

function allowing(host) {
  const insecure = [...world.config.registries.insecure, host];
  return { images: createResolver({ registries: { ...world.config.registries, insecure } }) };
}

describe('what is pinned', () => {
  test.concurrent(
    'gives one tag the digest that crane names, everywhere and in one patch',
    async () => {
      const s = await scene({ ...hold, 'image-env': '*_IMAGE', 'image-args': 'agent' });
      await s.push();
      const theirs = await s.push('own');
      await s.push('own');
      const container = (image) => ({
        name: 'main',
        image,
        args: [`--agent=${image}`, '-agent', image, `--other=${s.tag()}`],
        env: [
          { name: 'AGENT_IMAGE', value: image },
          { name: 'CACHE', value: 'redis:6379' },
        ],
      });
      const spec = (image) => ({
        initContainers: [{ name: 'first', image }],
        containers: [container(image), { name: 'own', image: theirs }],
      });
      await s.create(s.manifest(s.tag(), { pod: spec(s.tag()) }));

      const pinned = `${s.tag()}@${await s.crane('digest', s.tag())}`;
      const { spec: after } = await s.runs(pinned);
      expect(after.template.spec).toMatchObject(spec(pinned));
      expect(after.template.metadata.annotations).toBeUndefined();
      expect(await world.list('ReplicaSet', s.ns)).toHaveLength(2);
      expect(await s.look()).toMatchObject({ actions: [], findings: [] });
    },
  );

  test.concurrent.each([
    'StatefulSet',
    'DaemonSet',
    'ReplicaSet',
    'ReplicationController',
    'CronJob',
  ])('pins a %s', async (kind) => {
    const s = await scene(hold);
    const pinned = await s.push();
    const template = { spec: podSpec({ image: s.tag(), restartPolicy: 'Never' }) };
    const cronJob = {
      apiVersion: 'batch/v1',
      kind,
      metadata: { name: 'web', namespace: s.ns },
      spec: { schedule: '0 0 1 1 *', jobTemplate: { spec: { template } } },
    };
    await s.create(kind === 'CronJob' ? cronJob : s.manifest(s.tag(), {}, kind));
    expect((await s.runs(pinned, kind)).metadata.annotations[recordKey]).toContain(pinned);
  });
});

test.concurrent('pins an image volume, and lets a server-side apply change it', async () => {
  const s = await scene(hold);
  for (const name of ['1', '2']) {
    const pinned = await s.push(name);
    const volumes = [{ name: 'model', image: { reference: s.tag(name) } }];
    await s.apply(s.manifest(s.tag(name), { replicas: 0, pod: { volumes } }), '--server-side');
    const { spec } = await s.runs(pinned);
    expect(spec.template.spec.volumes).toMatchObject([{ image: { reference: pinned } }]);
  }
});

test.concurrent('scan reports the pods of a custom resource through their owner', async () => {
  const s = await scene(hold);
  const owner = {
    apiVersion: 'postgresql.cnpg.io/v1',
    kind: 'Cluster',
    name: 'orders',
    uid: 'orders',
  };
  for (const name of ['orders-1', 'orders-2']) {
    await s.push();
    const metadata = { name, namespace: s.ns, ownerReferences: [{ ...owner, controller: true }] };
    await s.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: podSpec({ image: s.tag() }) });
    await eventually(async () => expect((await s.get('Pod', name)).status.phase).toBe('Running'));
  }
  const { stdout } = await world.cli(['scan', '-n', s.ns, '--resolve', '-o', 'json']);
  const about = {
    object: { kind: 'Cluster', name: 'orders' },
    details: { field: 'spec.imageName' },
  };
  expect(JSON.parse(stdout)).toMatchObject({
    actions: [],
    findings: [
      { ...about, reason: 'DigestSkew', message: expect.stringContaining('run different builds') },
      { ...about, reason: 'UnpinnedImage', message: expect.stringContaining('in spec.imageName') },
    ],
  });
});

describe('which digest', () => {
  test.concurrent('holds what the pods run', async () => {
    const s = await scene();
    const running = await s.push();
    await s.create(s.manifest(s.tag(), { replicas: 2 }));
    await s.ready();
    await s.push();
    await world.annotate('Namespace', '', s.ns, hold);
    await s.runs(running);
  });

  test.concurrent('raises skew, and brings the pods to the build that the tag names', async () => {
    const s = await scene();
    await s.push();
    await s.create(s.manifest(s.tag()));
    await s.ready();
    const latest = await s.push();
    await world.patch('Deployment', s.ns, 'web', { spec: { replicas: 2 } });
    await s.ready();
    await world.annotate('Deployment', s.ns, 'web', hold);
    expect((await s.finding('DigestSkew')).message).toContain('run different builds');
    await s.runs(latest);
  });

  test.concurrent(
    "resolves a new tag in front of our digest, and leaves the user's digest",
    async () => {
      const s = await scene({ 'pin-images': 'follow' });
      const [first, second] = [await s.push(), await s.push('2')];
      await s.create(s.manifest(s.tag()));
      await s.runs(first);
      await s.kubectl('set', 'image', 'deploy/web', `main=${first.replace(':1@', ':2@')}`);
      await s.runs(second);

      // The tag never names it, or `follow` might get there first and take it for its own.
      const chosen = (await s.push('3')).replace(':3@', ':2@');
      await s.kubectl('set', 'image', 'deploy/web', `main=${chosen}`);
      await s.push('2');
      await s.ready();
      await s.look();
      expect(imageOf(await s.get())).toBe(chosen);
    },
  );

  test.concurrent.each(['apply', 'replace'])(
    'puts the recorded digest back after kubectl %s, and stops at the third revert',
    async (verb) => {
      const s = await scene(hold);
      const pinned = await s.push();
      const manifest = s.manifest(s.tag());
      await s.apply(manifest);
      await s.runs(pinned);
      await s.push();
      for (let revert = 1; revert <= 3; revert++) {
        await s.look();
        await world.kubectl([verb, '-f', '-'], JSON.stringify(manifest));
        if (revert < 3) await s.runs(pinned);
      }
      expect((await s.finding('PinReverted')).message).toContain('kubectl-');
      await s.ready();
      expect((await s.look()).actions).toEqual([]);
      expect(imageOf(await s.get())).toBe(s.tag());

      const next = await s.push('2');
      await s.apply(s.manifest(s.tag('2')));
      await s.runs(next);
    },
  );

  test.concurrent.each(['Deployment', 'StatefulSet'])(
    'follows a tag on a %s, and leaves a rollback undone until the tag moves again',
    async (kind) => {
      const s = await scene({ 'pin-images': 'follow' });
      const first = await s.push();
      await s.create(s.manifest(s.tag(), {}, kind));
      await s.runs(first, kind);
      const second = await s.push();
      await s.look(kind);
      await s.runs(second, kind);

      await s.kubectl('rollout', 'undo', `${kind}/web`);
      await s.runs(first, kind);
      expect(reasonsOf(await s.look(kind))).toEqual(['FollowHeld']);
      expect(imageOf(await s.get(kind))).toBe(first);

      const third = await s.push();
      await s.look(kind);
      await s.runs(third, kind);
    },
  );

  test.concurrent("leaves another tool's rollback of a followed Deployment undone", async () => {
    const s = await scene({ 'pin-images': 'follow' });
    const first = await s.push();
    await s.create(s.manifest(s.tag()));
    const { metadata, spec } = await s.runs(first);
    const second = await s.push();
    await s.look();
    await s.runs(second);
    await s.look();
    const annotations = { [recordKey]: metadata.annotations[recordKey] };
    const patch = JSON.stringify({ metadata: { annotations }, spec });
    await s.kubectl('patch', 'deploy/web', '--type=merge', '--field-manager=console', '-p', patch);
    await s.runs(first);
    expect(reasonsOf(await s.look())).toEqual(['FollowHeld']);
  });

  test.concurrent.each(['Deployment', 'DaemonSet'])(
    'leaves a held %s bare when the pin itself is rolled back',
    async (kind) => {
      const s = await scene(hold);
      const pinned = await s.push();
      await s.create(s.manifest(s.tag(), {}, kind));
      await s.runs(pinned, kind);
      await s.kubectl('rollout', 'undo', `${kind}/web`);
      await s.runs(s.tag(), kind);
      const { findings } = await s.look(kind);
      expect(findings).toMatchObject([{ message: expect.stringContaining('a rollback left it') }]);
      expect(imageOf(await s.get(kind))).toBe(s.tag());
    },
  );
});

describe('no harm', () => {
  test.concurrent(
    'lets Helm, apply and server-side apply deploy a new tag after a pin',
    async () => {
      const ways = [
        (s, object) => s.helm(object),
        (s, object) => s.apply(object),
        (s, object) => s.apply(object, '--server-side'),
      ];
      await Promise.all(
        ways.map(async (deploy) => {
          const s = await scene({ ...hold, 'image-env': 'AGENT', 'image-args': 'agent' });
          const version = (image, args) =>
            s.manifest(image, {
              pod: {
                containers: [{ name: 'main', image, args, env: [{ name: 'AGENT', value: image }] }],
              },
            });
          for (const name of ['1', '2']) {
            const pinned = await s.push(name);
            await deploy(s, version(s.tag(name), [`--agent=${s.tag(name)}`]));
            await s.runs(pinned);
          }
          await deploy(s, version(s.tag('2'), undefined));
          expect((await s.get()).spec.template.spec.containers[0].args).toBeUndefined();
        }),
      );
    },
  );

  test.concurrent('restarts three of fifty workloads at a time', async () => {
    const s = await scene();
    const pinned = await s.push();
    const podAnnotations = { [podKnobs.neverReady]: 'true' };
    const names = Array.from({ length: 50 }, (_, index) => `web-${index}`);
    await Promise.all(
      names.map((name) => s.create(s.manifest(s.tag(), { podAnnotations }, 'Deployment', name))),
    );
    // Each new pod stays unready until the test lets it, so rollouts last as long as it likes.
    async function letPodsStart(ofWorkloads) {
      const pods = await eventually(async () => {
        const waiting = (await world.list('Pod', s.ns)).filter(
          ({ metadata }) =>
            ofWorkloads.includes(metadata.labels.app) &&
            metadata.annotations?.[podKnobs.neverReady],
        );
        expect(waiting).toHaveLength(ofWorkloads.length);
        return waiting;
      });
      const patch = { metadata: { annotations: { [podKnobs.neverReady]: null } } };
      await Promise.all(pods.map(({ metadata }) => world.patch('Pod', s.ns, metadata.name, patch)));
    }
    const all = () => world.list('Deployment', s.ns);
    const pinnedNames = async () =>
      (await all()).filter((one) => imageOf(one) === pinned).map(({ metadata }) => metadata.name);
    async function expectPinned(count) {
      await eventually(async () =>
        expect((await pinnedNames()).length).toBeGreaterThanOrEqual(count),
      );
      for (const name of names) await s.look('Deployment', name);
      expect(await pinnedNames()).toHaveLength(count);
    }
    await letPodsStart(names);
    await eventually(async () =>
      expect(new Set((await all()).map(progressOf))).toEqual(new Set(['settled'])),
    );

    await world.annotate('Namespace', '', s.ns, hold);
    await expectPinned(3);
    await letPodsStart((await pinnedNames()).slice(0, 2));
    await expectPinned(5);
    if (!process.env.KUBETENDER_EXHAUSTIVE) {
      // The others would look again every few seconds, for as long as this file runs.
      await world.annotate('Namespace', '', s.ns, { 'pin-images': null });
      return;
    }
    let most = 0;
    await eventually(async () => {
      const pods = await world.list('Pod', s.ns);
      const starting = pods.filter(({ metadata }) => metadata.annotations?.[podKnobs.neverReady]);
      most = Math.max(most, starting.length);
      await letPodsStart(starting.map(({ metadata }) => metadata.labels.app));
      expect(await pinnedNames()).toHaveLength(50);
    }, 280_000);
    expect(most).toBe(3);
  });

  test.concurrent(
    'waits for a workload that is unhealthy, and pins it once it is well',
    async () => {
      const s = await scene(hold);
      const pinned = await s.push();
      await s.create(s.manifest(s.tag(), { podAnnotations: { [podKnobs.neverReady]: 'true' } }));
      const [pod] = await eventually(async () => {
        const pods = await world.list('Pod', s.ns);
        expect(pods).toMatchObject([{ status: { phase: 'Running' } }]);
        return pods;
      });
      expect((await s.look()).findings).toMatchObject([
        { message: expect.stringContaining('waits') },
      ]);
      expect(imageOf(await s.get())).toBe(s.tag());
      await world.patch('Pod', s.ns, pod.metadata.name, {
        metadata: { annotations: { [podKnobs.neverReady]: null } },
      });
      await eventually(async () => expect(imageOf(await s.get())).toBe(pinned));
    },
  );

  test.concurrent('only reports what another owns, and names the owner', async () => {
    const s = await scene(hold, { mute: true });
    await s.push();
    const owner = await s.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'boss', namespace: s.ns },
    });
    const ownerReferences = [
      {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        name: 'boss',
        uid: owner.metadata.uid,
        controller: true,
      },
    ];
    const cases = [
      ['owned', 'ConfigMap boss', 'test', { ownerReferences }],
      ['add-on', 'EKS add-on', 'eks', {}],
      ['argo', 'Argo CD', 'test', { annotations: { 'argocd.argoproj.io/tracking-id': 'x' } }],
      ['flux', 'Flux', 'kustomize-controller', {}],
    ];
    for (const [name, named, fieldManager, metadata] of cases) {
      const object = s.manifest(s.tag(), { replicas: 0 }, 'Deployment', name);
      Object.assign(object.metadata, metadata);
      await world.admin.write({ verb: 'create', object }, { fieldManager });
      expect(await s.look('Deployment', name)).toMatchObject({
        actions: [],
        findings: [{ reason: 'UnpinnedImage', message: expect.stringContaining(named) }],
      });
    }
  });

  test.concurrent(
    'gives up its fields on the next look when it was killed after the pin',
    async () => {
      const s = await scene(hold, { mute: true });
      const pinned = await s.push();
      await s.apply(s.manifest(s.tag(), { replicas: 0 }), '--server-side');
      const cluster = killedAfter(world.clusterFor(pinImages.name), 1);
      await s.look('Deployment', 'web', { cluster }).catch(() => undefined);
      expect(imageOf(await s.get())).toBe(pinned);
      const deploy = () => s.apply(s.manifest(s.tag('2'), { replicas: 0 }), '--server-side');
      await expect(deploy()).rejects.toThrow('conflict');
      await s.look();
      await deploy();
    },
  );

  test.concurrent('unpins for good, and leaves the digests that the user wrote', async () => {
    const s = await scene(hold);
    const [pinned, theirs] = [await s.push(), await s.push('own')];
    const version = (image) =>
      s.manifest(image, { pod: { initContainers: [{ name: 'own', image: theirs }] } });
    await s.apply(version(s.tag()), '--server-side');
    await s.runs(pinned);
    const rehearsal = await world.cli(['unpin', '-n', s.ns, '--dry-run', '-o', 'json']);
    expect(JSON.parse(rehearsal.stdout).actions).toMatchObject([{ reason: 'ImagesUnpinned' }]);
    expect(imageOf(await s.get())).toBe(pinned);

    expect(await world.cli(['unpin', 'deploy/web', '-n', s.ns])).toMatchObject({ code: 0 });
    const { metadata, spec } = await s.runs(s.tag());
    expect(metadata.annotations[recordKey]).toBeUndefined();
    expect(spec.template.spec.initContainers[0].image).toBe(theirs);
    expect((await s.look()).actions).toEqual([]);
    await s.apply(version(s.tag('2')), '--server-side');
    const absent = await world.cli(['unpin', 'deploy/none', '-n', s.ns]);
    expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining('does not exist') });
  });
});

describe('registries', () => {
  test.concurrent(
    "pins the other registries' images when one fails, and names the cause",
    async () => {
      const failing = await serve((request, response) => response.writeHead(503).end());
      const s = await scene(hold, { mute: true });
      const pinned = await s.push();
      const initContainers = [{ name: 'first', image: `${failing.host}/tool:1` }];
      await s.create(s.manifest(s.tag(), { replicas: 0, pod: { initContainers } }));
      const { findings, againAt } = await s.look('Deployment', 'web', allowing(failing.host));
      expect(findings).toMatchObject([
        { reason: 'ImageLookupFailed', message: expect.stringContaining('HTTP 503') },
      ]);
      expect(againAt).toBeDefined();
      expect((await s.get()).spec.template.spec).toMatchObject({
        initContainers,
        containers: [{ image: pinned }],
      });
    },
  );

  test.concurrent('uses a pull secret only once its namespace grants access to it', async () => {
    const guarded = await serve(({ authorization }, response) => {
      if (authorization === basic('robot', 'sesame')) sendIndex(response);
      else response.writeHead(401, { 'www-authenticate': 'Basic realm="x"' }).end();
    });
    const image = `${guarded.host}/app:1`;
    const options = allowing(guarded.host);
    const [s, other] = [await scene(hold, { mute: true }), await scene(hold, { mute: true })];
    await s.kubectl(
      'create',
      'secret',
      'docker-registry',
      'pull',
      `--docker-server=${guarded.host}`,
      '--docker-username=robot',
      '--docker-password=sesame',
    );
    for (const one of [s, other]) {
      await one.create(
        one.manifest(image, { replicas: 0, pod: { imagePullSecrets: [{ name: 'pull' }] } }),
      );
    }
    const { findings } = await s.look('Deployment', 'web', options);
    expect(findings).toMatchObject([
      { message: expect.stringContaining('does not grant access to the pull secret pull') },
    ]);

    await s.kubectl(
      'create',
      'role',
      'pull',
      '--verb=get',
      '--resource=secrets',
      '--resource-name=pull',
    );
    await s.kubectl('create', 'rolebinding', 'pull', '--role=pull', '--user=kubetender:pin-images');
    await eventually(async () => {
      await s.look('Deployment', 'web', options);
      expect(imageOf(await s.get())).toBe(`${image}@${indexDigest}`);
    });
    expect(reasonsOf(await other.look('Deployment', 'web', options))).toEqual([
      'ImageLookupFailed',
    ]);
    expect(JSON.stringify(world.events)).not.toMatch(/sesame|cm9ib3Q6/);
  });
});

test('no function has logged an error', () => expect(world.errors).toEqual([]));
