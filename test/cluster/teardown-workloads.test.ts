import { readFileSync } from 'node:fs';
import { day, hour, minute } from '../../events/duration.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { eventually } from '../support/eventually.ts';
import { statefulSet, workload } from '../support/manifests.ts';
import { keyOf, reasonsOf } from '../support/runs.ts';
import { teardownsIn } from '../support/teardown.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ config: { teardown: { namespaces: ['test-*'] } }, users: ['viewer'] });
const teardowns = teardownsIn(world);
const { muted, get, patch, run, start, settle } = teardowns;
const { startSet, podsOf, request, swept, expectIntact } = teardowns;

const after = (milliseconds) => ({ now: () => new Date(Date.now() + milliseconds) });
const gone = (key) => eventually(async () => expect(await get(key)).toBeUndefined());
const neverStop = { [podKnobs.neverStop]: 'true' };
const kubectl = (key, ...args) => world.kubectl(['-n', key.namespace, ...args]);

const audited = (namespace) =>
  readFileSync(world.sandbox.auditLog, 'utf8')
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.includes(`"namespace":"${namespace}"`))
    .map((line) => JSON.parse(line))
    .filter(({ responseStatus }) => responseStatus?.code < 300);
const deletesIn = (namespace) => audited(namespace).filter(({ verb }) => verb === 'delete');

async function letPodsStop(key) {
  for (const { metadata } of await podsOf(key)) {
    const annotations = { [podKnobs.neverStop]: null };
    await world.patch('Pod', key.namespace, metadata.name, { metadata: { annotations } });
  }
}

/** A Deployment in mid-teardown, whose pods do not stop. */
async function stopping(namespace) {
  const options = { replicas: 2, podAnnotations: neverStop };
  const key = await start(workload('Deployment', namespace, 'web', options));
  await request(key, 'now');
  await eventually(async () => {
    await run(key);
    const { status, spec } = await get(key);
    expect([spec.replicas, status.replicas]).toEqual([0, undefined]);
  });
  return key;
}

async function roll(key, version) {
  await patch(key, { spec: { template: { metadata: { annotations: { version } } } } });
  await world.ready('Deployment', key.namespace, key.name);
}

async function undo(key) {
  await kubectl(key, 'rollout', 'undo', 'deploy/web');
  await world.ready('Deployment', key.namespace, key.name);
}

/** Sets the annotation as a person would, and waits until the controller has copied it. */
async function annotate(key, change) {
  await kubectl(key, 'annotate', '--overwrite', 'deploy/web', `kubetender.io/teardown${change}`);
  await world.ready('Deployment', key.namespace, key.name);
}

describe('the setting', () => {
  test.concurrent.each(['Deployment', 'StatefulSet', 'ReplicaSet', 'ReplicationController'])(
    'an event and later looks take a %s down, its pods first',
    async (kind) => {
      const namespace = await world.namespace();
      const key = await start(workload(kind, namespace, 'web', { replicas: 2 }));
      await request(key, 'now');
      await gone(key);
      expect(await podsOf(key)).toEqual([]);
      await eventually(() => {
        const deletes = deletesIn(namespace);
        const at = deletes.findIndex(({ user }) => user.username === 'kubetender:teardown');
        expect(at).toBeGreaterThanOrEqual(2);
        expect(deletes.slice(at).map(({ objectRef }) => objectRef.resource)).not.toContain('pods');
      });
    },
  );

  test.concurrent('a controller that is still creating 200 pods leaves none behind', async () => {
    const namespace = await muted();
    const options = {
      replicas: 200,
      pod: { schedulerName: 'none' },
      settings: { teardown: 'now' },
    };
    const key = keyOf(
      await world.create(workload('ReplicationController', namespace, 'rc', options)),
    );
    await eventually(async () => expect(await podsOf(key)).not.toEqual([]));
    const cluster = world.clusterFor('teardown');
    // Without the garbage collector's help, so that any pod left would stay.
    const write = (one) =>
      cluster.write(one.object.kind === key.kind ? { ...one, propagation: 'Orphan' } : one);
    await settle(key, { cluster: { ...cluster, write } });
    await gone(key);
    expect(await podsOf(key)).toEqual([]);
  });

  test.concurrent.each([
    ['healthy', []],
    ['crash-looping', [0, 1, 2]],
  ])('a %s StatefulSet comes down from its highest ordinal', async (_, crashing) => {
    const namespace = await muted();
    const spec = { podManagementPolicy: 'OrderedReady' };
    const key = await start(statefulSet(namespace, 'db', { replicas: 3, templates: [], spec }));
    for (const ordinal of crashing) {
      const annotations = { [podKnobs.crashLoop]: 'true' };
      await world.patch('Pod', namespace, `db-${ordinal}`, { metadata: { annotations } });
    }
    await eventually(async () => {
      expect((await get(key)).status.readyReplicas ?? 0).toBe(3 - crashing.length);
    });
    await request(key, 'now');
    const { actions } = await settle(key);

    expect(reasonsOf(actions).includes('UnreadyPodStopped')).toBe(crashing.length > 0);
    await eventually(() => {
      const names = deletesIn(namespace)
        .filter(({ objectRef }) => ['pods', 'statefulsets'].includes(objectRef.resource))
        .map(({ objectRef }) => objectRef.name);
      expect(names.filter((name, at) => name !== names[at - 1])).toEqual([
        'db-2',
        'db-1',
        'db-0',
        'db',
      ]);
    });
  });

  test.concurrent('a crash-looping StatefulSet with an evicted pod comes down', async () => {
    const namespace = await muted();
    const spec = { podManagementPolicy: 'OrderedReady' };
    const key = await start(statefulSet(namespace, 'db', { replicas: 2, templates: [], spec }));
    const annotations = { [podKnobs.crashLoop]: 'true' };
    await world.patch('Pod', namespace, 'db-0', { metadata: { annotations } });
    await eventually(async () => expect((await get(key)).status.readyReplicas).toBe(1));
    const failed = JSON.stringify({ status: { phase: 'Failed', conditions: null } });
    await kubectl(key, 'patch', 'pod/db-1', '--subresource=status', '-p', failed);
    await request(key, 'now');
    await settle(key);
    expect([await get(key), await podsOf(key)]).toEqual([undefined, []]);
  });

  test.concurrent('a pod that will not stop is named, and never forced', async () => {
    const key = await stopping(await muted());
    expect((await run(key)).findings).toEqual([]);
    const { findings, actions, againAt } = await run(key, after(5 * minute));
    const pods = await podsOf(key);
    expect(findings).toMatchObject(
      pods.map(({ metadata }) => ({
        reason: 'PodWillNotStop',
        message: expect.stringContaining(metadata.name),
      })),
    );
    expect([pods.length, actions, againAt]).toEqual([2, [], expect.any(Date)]);
    await letPodsStop(key);
    expect(reasonsOf((await settle(key)).actions)).toEqual(['WorkloadDeleted']);
  });

  test.concurrent('whoever scales the workload up again is named, and not fought', async () => {
    const key = await stopping(await muted());
    await kubectl(
      key,
      'patch',
      'deploy/web',
      '--field-manager=keda',
      '-p',
      '{"spec":{"replicas":5}}',
    );
    const { findings, actions } = await run(key);
    expect(findings).toMatchObject([
      { reason: 'ScaledUpAgain', message: expect.stringContaining('keda') },
    ]);
    expect(actions).toEqual([]);
    await request(key, null);
    await settle(key);
    expect((await get(key)).spec.replicas).toBe(5);
  });

  test.concurrent(
    'after a cancel, a server-side apply of other replicas goes through',
    async () => {
      const namespace = await muted();
      const apply = (replicas) =>
        world.kubectl(
          ['apply', '--server-side', '-f', '-'],
          JSON.stringify(
            workload('Deployment', namespace, 'web', { replicas, podAnnotations: neverStop }),
          ),
        );
      const key = { kind: 'Deployment', namespace, name: 'web' };
      await apply(2);
      await world.ready('Deployment', namespace, 'web');
      await request(key, 'now');
      await eventually(async () =>
        expect(reasonsOf((await run(key)).actions)).toContain('ScaledToZero'),
      );
      await request(key, null);
      await settle(key);
      expect((await get(key)).spec.replicas).toBe(2);
      expect(await swept(namespace)).toEqual([]);
      await apply(3);
      expect((await get(key)).spec.replicas).toBe(3);
    },
  );

  test.concurrent('a duration counts from first sight, and an Event warns ahead', async () => {
    const key = await start(workload('Deployment', await muted(), 'web'));
    await annotate(key, '=7d');
    expect(reasonsOf((await run(key, after(day))).findings)).toEqual(['TeardownScheduled']);
    await world.ready('Deployment', key.namespace, 'web');
    const near = await run(key, after(8 * day - hour));
    expect(near.actions).toEqual([]);
    expect(await world.list('Event', key.namespace)).toContainEqual(
      expect.objectContaining({
        type: 'Warning',
        reason: 'TeardownImminent',
        message: expect.stringContaining(near.againAt.toISOString()),
      }),
    );
    await settle(key, { now: () => near.againAt });
    expect(await get(key)).toBeUndefined();
  });

  test.concurrent('a later time puts a stopping workload back', async () => {
    const key = await stopping(await muted());
    await request(key, '7d');
    expect(reasonsOf((await run(key)).findings)).toEqual(['TeardownScheduled']);
    expect((await get(key)).spec.replicas).toBe(2);
  });

  test.concurrent.each(['seen', 'unseen'])(
    'a request that rollout undo brings back is only reported (%s before)',
    async (before) => {
      const key = await start(workload('Deployment', await muted(), 'web'));
      await annotate(key, '=1h');
      if (before === 'seen') await run(key);
      await annotate(key, '-');
      await settle(key);
      await roll(key, '2');
      await undo(key);
      for (const later of [0, day]) {
        expect(reasonsOf((await settle(key, after(later))).findings)).toEqual(['StaleTeardown']);
      }

      await patch(key, { spec: { revisionHistoryLimit: 0 } });
      await roll(key, '3');
      await eventually(async () =>
        expect(await world.list('ReplicaSet', key.namespace)).toHaveLength(1),
      );
      expect(reasonsOf((await settle(key, after(day))).findings)).toEqual(['StaleTeardown']);
    },
  );

  test.concurrent('a new request on a Deployment that was once rolled back is obeyed', async () => {
    const key = await start(workload('Deployment', await muted(), 'web'));
    await roll(key, '2');
    await undo(key);
    await annotate(key, '=now');
    await settle(key);
    expect(await get(key)).toBeUndefined();
  });

  test.concurrent(
    'a request by the tool that returned to a template is only reported',
    async () => {
      const key = await start(workload('Deployment', await muted(), 'web'));
      await roll(key, '2');
      await roll(key, null);
      await request(key, 'now');
      await world.ready('Deployment', key.namespace, 'web');
      expect(reasonsOf((await settle(key)).findings)).toEqual(['StaleTeardown']);
      expect((await get(key)).spec.replicas).toBe(1);
    },
  );

  test.concurrent('an undo that takes request and record away puts the replicas back', async () => {
    const namespace = await muted();
    const key = await start(workload('Deployment', namespace, 'web', { replicas: 2 }));
    await patch(key, { spec: { template: { metadata: { annotations: neverStop } } } });
    await world.ready('Deployment', namespace, 'web');
    await annotate(key, '=now');
    await run(key);
    await undo(key);
    expect((await get(key)).metadata.annotations['state.kubetender.io/teardown']).toBeUndefined();
    await settle(key);
    expect((await get(key)).spec.replicas).toBe(2);
    expect(await swept(namespace)).toEqual([]);
  });

  test.concurrent(
    'a workload restored from a copy made in mid-teardown is not touched',
    async () => {
      const key = await stopping(await muted());
      const { metadata, spec } = await get(key);
      await world.remove('Deployment', key.namespace, 'web');
      const { name, namespace, annotations } = metadata;
      const copy = { name, namespace, annotations };
      await world.create({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: copy, spec });
      const { actions, findings } = await settle(key);
      expect([actions, reasonsOf(findings)]).toEqual([[], ['StaleTeardown']]);
    },
  );
});

describe('the command', () => {
  const unlisted = (name) => world.namespace({}, { name: `shop-${name}` });
  const teardown = (key, target, ...flags) =>
    world.cli(['teardown', target, '-n', key.namespace, ...flags]);

  test.concurrent('needs neither the annotation nor a listed namespace', async () => {
    const options = { replicas: 2, whenScaled: 'Delete' };
    const { key, uids } = await startSet(await unlisted('plain'), 'db', options);
    const before = await get(key);
    const rehearsal = await teardown(key, 'sts/db', '--dry-run');
    expect(rehearsal).toMatchObject({ code: 0, stdout: expect.stringContaining('(dry run)') });
    expect(rehearsal.stderr).toContain(
      'kept (whenDeleted: Retain): data-db-0, data-db-1, data-db-7',
    );
    expect((await get(key)).metadata.annotations).toEqual(before.metadata.annotations);

    const { code, stdout, stderr } = await teardown(key, 'sts/db', '-o', 'json');
    expect([code, stderr]).toEqual([0, expect.stringContaining('is gone')]);
    expect(reasonsOf(JSON.parse(stdout).actions)).toContain('WorkloadDeleted');
    expect(await get(key)).toBeUndefined();
    await expectIntact(key, uids);
  });

  test.concurrent('names the pod at its timeout, and --cancel puts all back', async () => {
    const options = { whenDeleted: 'Delete', podAnnotations: neverStop };
    const { key, uids } = await startSet(await unlisted('timeout'), 'db', options);
    const { code, stderr } = await teardown(key, 'sts/db', '--timeout', '1s');
    expect([code, stderr]).toEqual([1, expect.stringContaining('waits for 1 pod to stop (db-0)')]);

    // The installed chore neither finishes what the command began, nor cancels it.
    await eventually(async () =>
      expect((await podsOf(key))[0].metadata.deletionTimestamp).toBeDefined(),
    );
    await letPodsStop(key);
    await eventually(async () => expect(await podsOf(key)).toEqual([]));
    const { actions, findings } = await run(key, after(hour));
    expect([actions, reasonsOf(findings)]).toEqual([[], ['TeardownStalled']]);

    expect((await teardown(key, 'sts/db', '--cancel')).code).toBe(0);
    const { spec, metadata } = await get(key);
    expect([spec.replicas, metadata.finalizers]).toEqual([1, undefined]);
    await expectIntact(key, uids);
  });

  test.concurrent('stops when someone else cancels, and does not begin again', async () => {
    const options = { podAnnotations: neverStop };
    const key = await start(workload('Deployment', await unlisted('two'), 'web', options));
    const first = teardown(key, 'deploy/web', '--timeout', '1m');
    await eventually(async () => expect((await get(key)).spec.replicas).toBe(0));
    expect((await teardown(key, 'deploy/web', '--cancel')).code).toBe(0);
    expect(await first).toMatchObject({ code: 1, stderr: expect.stringContaining('cancelled') });
    expect((await get(key)).spec.replicas).toBe(1);
  });

  test.concurrent('refuses with the cause, and changes nothing', async () => {
    const namespace = await unlisted('refusals');
    const key = await start(workload('Deployment', namespace, 'web'));
    await start(workload('Deployment', namespace, 'held', { settings: { paused: 'true' } }));
    const [, revision] = await world.list('ReplicaSet', namespace);
    const viewer = ['--kubeconfig', world.sandbox.kubeconfigFor('viewer')];
    for (const [args, code, cause] of [
      [['deploy/none'], 1, 'There is no Deployment'],
      [['deploy/held'], 1, 'is paused'],
      [[`rs/${revision.metadata.name}`], 1, 'a revision of a Deployment'],
      [['deploy/web', ...viewer], 1, 'may not'],
      [['svc/web'], 2, 'expected KIND/NAME'],
      [['deploy/web', '--timeout', 'soon'], 2, 'a duration such as'],
    ]) {
      expect(await teardown(key, ...args)).toMatchObject({
        code,
        stderr: expect.stringContaining(cause),
      });
    }
    expect((await get(key)).metadata.generation).toBe(1);
  });
});
