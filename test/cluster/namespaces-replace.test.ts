import { quarantineLabel } from '../../events/names.ts';
import { PV, PVC } from '../support/claims.ts';
import { keep, useBareCluster } from '../support/hold.ts';
import { pod } from '../support/manifests.ts';
import {
  lateTools,
  namespaceTools,
  onDay,
  ownedBy,
  pastSecondOf,
  secret,
} from '../support/namespaces.ts';

// `restore ns/NAME --replace` leaves no disk without its password.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, createClaim } = cluster;
const { password, copies, deleteNamespace } = namespaceTools(world);
const { restore, protectedNamespace } = lateTools(cluster);

test.concurrent('--replace swaps an immutable Secret once, and leaves what it owns', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  const old = await world.get('Secret', namespace, 'db');
  await world.remove('Secret', namespace, 'db');
  await sweep(namespace);
  await pastSecondOf(old);
  const newer = await world.create({ ...secret(namespace, 'db', 'newer'), immutable: true });
  await createClaim(namespace, 'owned', ownedBy(newer));
  for (const days of [1, 2]) await restore(namespace, days, '--replace');
  const { metadata } = await world.get(PVC, namespace, 'owned');
  expect([await password(namespace), metadata.ownerReferences]).toEqual(['old', undefined]);
});

test.concurrent('a Secret whose swap was refused comes back with its namespace', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await world.remove('Secret', namespace, 'db');
  await sweep(namespace);
  await world.create({ ...secret(namespace, 'db', 'newer'), immutable: true });
  const faultFor = ({ method, url }) =>
    method === 'DELETE' && url.includes(`/${namespace}/secrets`)
      ? { status: 403, reason: 'Forbidden' }
      : undefined;
  const { code } = await cli(['restore', `ns/${namespace}`, '--yes', '--replace'], { faultFor });
  expect(code).toBe(1);
  await deleteNamespace(namespace);
  await restore(namespace, 1);
  expect(await password(namespace)).toBe('newer');
});

test.concurrent(
  '--replace swaps a password that was uninstalled before its namespace went',
  async () => {
    const { namespace, volume } = await protectedNamespace();
    await world.remove('Secret', namespace, 'db');
    await deleteNamespace(namespace);
    await sweep(namespace);
    await world.namespace({}, { name: namespace });
    await world.create(secret(namespace, 'db', 'newer'));
    await createClaim(namespace, 'data');
    expect(await restore(namespace, 0, '--into-existing', '--replace')).toMatchObject({ code: 0 });
    expect(await cluster.dataOf(namespace, 'data')).toBe(volume);
    expect(await password(namespace)).toBe('old');
  },
);

test.concurrent("--replace gives one namespace's disk no other namespace's password", async () => {
  const { namespace, volume } = await protectedNamespace();
  const first = await world.get('Namespace', '', namespace);
  await deleteNamespace(namespace);
  await sweep(namespace);
  await pastSecondOf(first);
  await world.namespace({}, { name: namespace });
  await world.create(secret(namespace, 'db', 'second'));
  await createClaim(namespace, 'data');
  await succeed(['protect', namespace]);
  await deleteNamespace(namespace);
  await sweep(namespace);
  expect(await restore(namespace, 0)).toMatchObject({ code: 0 });

  const flags = ['--uid', first.metadata.uid, '--into-existing', '--replace'];
  const { code, output } = await restore(namespace, 0, ...flags);
  expect([code, await password(namespace)]).toEqual([1, 'second']);
  await succeed(/"kubetender (restore data .*?)"/.exec(output)[1].split(' '));
  expect(await restore(namespace, 0, ...flags)).toMatchObject({ code: 0 });
  expect(await cluster.dataOf(namespace, 'data')).toBe(volume);
  expect(await password(namespace)).toBe('old');
});

test.concurrent('a value that was swapped out can be swapped back weeks later', async () => {
  const { namespace } = await protectedNamespace();
  await world.remove('Secret', namespace, 'db');
  await world.create(secret(namespace, 'db', 'rotated'));
  await sweep(namespace);
  const swap = await restore(namespace, 1, '--replace');
  await sweep(namespace, onDay(20));
  const [, uid] = /another value.*--uid (\S+)/.exec((await restore(namespace, 20)).output);
  expect(swap.output).toContain(`--uid ${uid}`);
  await restore(namespace, 20, '--replace', '--uid', uid);
  expect(await password(namespace)).toBe('rotated');
});

test.concurrent(
  'a namespace that someone has made again is told what it lacks, also at its delete',
  async () => {
    const { namespace, volume } = await protectedNamespace();
    await deleteNamespace(namespace);
    await sweep(namespace);
    await pastSecondOf(await world.get(PV, '', volume));
    await world.namespace({}, { name: namespace });
    await world.create(secret(namespace, 'db', 'newer'));
    const first = await restore(namespace, 0, '--into-existing', '--replace');
    expect(first.output).toMatch(/kubectl annotate namespace .*protect-objects=enabled/);

    await deleteNamespace(namespace);
    await sweep(namespace, onDay(1));
    const { code, output } = await restore(namespace, 1);
    expect([code, output]).toEqual([1, expect.stringContaining('was not being copied')]);
    expect(output).toContain(`--volume ${volume}`);
  },
);

describe('--replace after a reinstall', () => {
  const quarantinedIn = async (namespace) =>
    (await world.list(PV, '')).filter(
      ({ metadata }) => metadata.labels?.[quarantineLabel] === namespace,
    );

  async function reinstalled(more = {}, settings = {}) {
    const { namespace } = await protectedNamespace();
    await world.annotate(PVC, namespace, 'data', settings);
    const old = await world.get('Secret', namespace, 'db');
    await world.remove('Secret', namespace, 'db');
    await cluster.deleteClaim(namespace);
    await sweep(namespace);
    await pastSecondOf(old);
    await world.create({ ...secret(namespace, 'db', 'newer'), ...more });
    await createClaim(namespace, 'data');
    return namespace;
  }

  test.concurrent.each([
    ['has had its disk for days', 3, null],
    ['is paused', 0, 'enabled'],
  ])('leaves the password of a PVC that %s', async (_, days, paused) => {
    const namespace = await reinstalled();
    await world.annotate('Namespace', '', namespace, { paused });
    const { code, output } = await restore(namespace, days, '--replace');
    expect([code, output]).toEqual([1, expect.stringContaining('keeps its value')]);
    expect(await password(namespace)).toBe('newer');
  });

  test.concurrent('leaves the password of a PVC whose swap would be refused', async () => {
    const namespace = await reinstalled();
    await world.create(pod(namespace, 'by-hand', { claims: ['data'] }));
    for (const flags of [['--dry-run'], []]) {
      const { code, output } = await restore(namespace, 0, '--replace', ...flags);
      expect([code, output]).toEqual([
        1,
        expect.stringMatching(/nothing would start it.*keeps its value/s),
      ]);
    }
    expect(await password(namespace)).toBe('newer');
  });

  async function reinstallAgain(namespace) {
    await cluster.deleteClaim(namespace);
    await sweep(namespace);
    await createClaim(namespace, 'data');
  }
  const restoreBeside = (namespace) => succeed(['restore', 'data', '--as', 'old', '-n', namespace]);
  const pause = (namespace) => world.annotate(PVC, namespace, 'data', { paused: 'enabled' });

  test.concurrent.each([
    ['has had several disks', reinstallAgain, []],
    ['has had its old disk restored under another name', restoreBeside, []],
    ['is named with it, and paused', pause, ['--only', 'secret/db,pvc/data']],
    ['is not asked for', () => undefined, ['--only', 'secret']],
  ])('leaves the password of a PVC that %s', async (_, prepare, flags) => {
    const namespace = await reinstalled();
    await prepare(namespace);
    const { code, output } = await restore(namespace, 0, '--replace', ...flags);
    expect([code, output]).toEqual([1, expect.stringContaining('keeps its value')]);
    expect(await password(namespace)).toBe('newer');
  });

  test.concurrent.each([
    ['in use', () => undefined],
    ['kept', (namespace) => succeed(['restore', 'data', '--replace', '-n', namespace], onDay(3))],
  ])('keeps the newer password for as long as its disk is %s', async (_, prepare) => {
    const namespace = await reinstalled();
    await prepare(namespace);
    await restore(namespace, 5, '--replace', '--only', 'secret/db');
    expect(await password(namespace)).toBe('old');
    for (const days of [6, 20]) await sweep(namespace, onDay(days));
    const [{ entries }] = await copies(namespace);
    expect(entries.map(({ object }) => object.data?.password)).toContain(btoa('newer'));
  });

  test.concurrent('swaps the password of a disk that was restored by its name', async () => {
    const namespace = await reinstalled();
    const [{ metadata }] = await quarantinedIn(namespace);
    await cluster.deleteClaim(namespace);
    await sweep(namespace);
    await succeed(['restore', 'data', '-n', namespace, '--volume', metadata.name]);
    expect(await restore(namespace, 0, '--replace')).toMatchObject({ code: 0 });
    expect(await cluster.dataOf(namespace, 'data')).toBe(metadata.name);
    expect(await password(namespace)).toBe('old');
  });

  test.concurrent('names the password of a disk that comes back alone', async () => {
    const [first, second] = await Promise.all([reinstalled(), reinstalled()]);
    const { output } = await restore(first, 0, '--replace', '--only', 'pvc/data');
    expect(output).toContain('after the disks are back: db');
    const alone = await succeed(['restore', 'data', '-n', second, '--replace']);
    expect(alone.output).toContain(`kubetender restore ns/${second}`);
  });

  test.concurrent('gives the PVC a keep that only the copy has', async () => {
    const namespace = await reinstalled({}, keep);
    expect(await restore(namespace, 0, '--replace')).toMatchObject({ code: 0 });
    const { annotations } = (await world.get(PVC, namespace, 'data')).metadata;
    expect(annotations['kubetender.io/keep']).toBe('enabled');
  });

  test.concurrent('leaves a copy that has the old password again', async () => {
    const namespace = await reinstalled();
    expect(await restore(namespace, 0, '--replace')).toMatchObject({ code: 0 });
    await deleteNamespace(namespace);
    await restore(namespace, 1);
    expect(await password(namespace)).toBe('old');
  });

  test.concurrent('is finished by a second run, once the newer Secret has gone', async () => {
    const namespace = await reinstalled({ immutable: true });
    const finalize = (finalizers) =>
      world.patch('Secret', namespace, 'db', { metadata: { finalizers } });
    await finalize(['example.com/cleanup']);
    const first = await restore(
      namespace,
      0,
      '--replace',
      '--only',
      'secret/db',
      '--timeout',
      '2s',
    );
    expect(first.output).toContain('still being deleted');
    await finalize(null);
    await restore(namespace, 0, '--replace', '--only', 'secret/db');
    expect(await password(namespace)).toBe('old');
  });
});
