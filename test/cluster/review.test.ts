import { day } from '../../events/duration.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { idleKey } from '../../functions/shared/storage/idle.ts';
import { claimTools, later, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { pod } from '../support/manifests.ts';
import {
  snapshot,
  snapshotContent,
  snapshotContentDefinition,
  snapshotDefinition,
} from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

// A month's review of idle storage: cut a list for an owner, and collect what comes back.

const world = useWorld({ config: { claims: { quarantinesPerHour: 3 } } });
const { createClaim, createSet, expectVolume, volume: phaseOf } = claimTools(world);

async function succeed(...args) {
  const result = await world.cli(args);
  expect(result).toMatchObject({ code: 0 });
  return result;
}
const list = async (...args) => JSON.parse((await succeed('claims', ...args, '-o', 'json')).stdout);
const namesIn = (entries) => entries.map(({ claim, object }) => claim ?? object.name).sort();

test.concurrent(
  'a list for one owner comes back, and the dry run tells what the run does',
  async () => {
    const namespace = await world.namespace({}, { labels: { team: 'payments' }, mute: true });
    const names = ['007', 'a', 'b', 'c', 'reborn', 'spared', 'used'];
    const volumes = await Promise.all(names.map((name) => createClaim(namespace, name)));
    await createClaim(namespace, 'theirs', { labels: { team: 'search', tier: 'cache' } });
    const [csv, bySelector] = await Promise.all([
      succeed('claims', '--owner', 'Payments', '-o', 'csv'),
      list('-l', 'tier in (cache,web),!x'),
    ]);
    expect(namesIn(bySelector.storage)).toEqual(['theirs']);
    expect(csv.stdout).toContain(`"'007"`);

    await world.remove(PVC, namespace, 'reborn');
    await expectVolume(volumes[4], 'gone');
    await createClaim(namespace, 'reborn');
    await world.create(pod(namespace, 'late', { claims: ['used'] }));
    const rows = csv.stdout.split('\n').filter((row) => row && !row.includes('"spared"'));
    rows.push(rows[1].replace('"sandbox"', '"other"'));
    const input =
      `\ufeff${rows.map((row) => row.replaceAll('"', '').split(',').join(';')).join('\r\n')}`.replace(
        /; not opted in[^\r]*?\)/g,
        '',
      );
    const collect = async (...flags) => {
      const { code, stdout } = await world.cli(['collect', '-f', '-', '-o', 'json', ...flags], {
        input,
      });
      const { collected, left } = JSON.parse(stdout);
      return { code, collected: namesIn(collected), left: left.map(({ why }) => why) };
    };
    const outcome = {
      code: 1,
      collected: ['007', 'a', 'b'],
      left: [
        expect.stringContaining('listed in the cluster other'),
        expect.stringMatching(/\/c stays: it is over the cap of 3 an hour.*run the command again/),
        expect.stringContaining('reborn stays: its UID differs'),
        expect.stringContaining('used stays: Pod late refers to it'),
      ],
    };
    expect(await collect('--dry-run')).toEqual(outcome);
    expect(await phaseOf(volumes[0])).toBe('Bound/Delete');
    expect(await collect()).toEqual(outcome);
    expect(await collect('--dry-run')).toEqual(outcome);
    await Promise.all(volumes.slice(0, 3).map((one) => expectVolume(one, 'Released/Retain')));
    for (const index of [3, 5, 6]) expect(await phaseOf(volumes[index])).toBe('Bound/Delete');
  },
);

test.concurrent(
  'an installation remembers since when a claim is idle, until a pod uses it',
  async () => {
    const namespace = await world.namespace();
    await Promise.all(['idle', 'visited'].map((name) => createClaim(namespace, name)));
    const before = await world.list(PVC, namespace);
    const unknown = await list('-n', namespace, '--older-than', '1s');
    expect([unknown.storage, unknown.notes]).toEqual([
      [],
      [expect.stringContaining('leaves out 2')],
    ]);

    await world.sweep();
    const { storage } = await list('-n', namespace);
    expect(storage).toMatchObject(Array(2).fill({ since: expect.any(String), atLeast: true }));
    expect(await world.list(PVC, namespace)).toEqual(before);

    await world.create(pod(namespace, 'visitor', { claims: ['visited'] }));
    await world.kubectl(['delete', 'pod', 'visitor', '-n', namespace]);
    await eventually(async () =>
      expect(namesIn((await list('-n', namespace, '--older-than', '1s')).storage)).toEqual([
        'idle',
      ]),
    );
    await world.run(collectClaims, idleKey(namespace), { now: later(day) });
    expect((await list('-n', namespace)).storage[0].since).toBe(storage[0].since);
    expect((await succeed('claims', '-n', namespace)).stdout).toMatch(/idle +idle .* at least 20/);
  },
);

test.concurrent(
  'what is kept is shown apart, and so is a snapshot that nothing names',
  async () => {
    const namespace = await world.namespace({}, { mute: true });
    await Promise.all([
      createClaim(namespace, 'marked', { settings: { keep: 'enabled' } }),
      createClaim(namespace, 'helm', { annotations: { 'helm.sh/resource-policy': 'keep' } }),
      createClaim(namespace, 'busy', { settings: { keep: 'enabled' } }),
      world.create(pod(namespace, 'user', { claims: ['busy'] })),
      ...[snapshotDefinition, snapshotContentDefinition].map(world.create),
    ]);
    await eventually(() => world.create(snapshot(namespace, 'live', 'busy', '1Gi')));
    await eventually(() => world.create(snapshotContent('bound', { namespace, name: 'live' })));
    await world.create(snapshotContent('left', { namespace, name: 'live', uid: 'an-earlier-one' }));
    await world.create(snapshotContent('going', { namespace, name: 'gone' }, 'Delete'));
    const [report, { stdout }] = await Promise.all([
      list('-n', namespace),
      succeed('claims', '-n', namespace),
    ]);
    expect(namesIn(report.kept)).toEqual(['helm', 'marked']);
    expect(report).toMatchObject({
      storage: [{ state: 'snapshot', object: { name: 'left' }, gib: 3, namespace }],
      storageTotal: { count: 1 },
      keptTotal: { count: 2, unpricedGib: 2 },
    });
    expect(stdout).toMatch(/Kept on purpose.*2 unused disks, 2 GiB.* marked .*it is marked keep/s);

    await createClaim(namespace, 'plain');
    const input = JSON.stringify(await list('-n', namespace));
    const { code, stderr } = await world.cli(['collect', '-f', '-', '-n', 'other'], { input });
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(
        /2 left:.*left stays: only a claim or a volume.*plain stays: it is not of the namespace other/s,
      ),
    ]);
  },
);

test.concurrent("a deleted namespace's disks keep their owner", async () => {
  const labels = { team: 'growth', 'app.kubernetes.io/instance': 'funnel' };
  const namespace = await world.namespace({}, { labels });
  const [volume] = await createSet(namespace);
  await succeed('protect', namespace, '--claims-only');
  await world.kubectl(['delete', 'namespace', namespace]);
  await expectVolume(volume, 'Released/Retain');
  expect((await list('--owner', 'funnel')).storage).toMatchObject([
    { state: 'quarantined', owner: 'growth, release funnel' },
  ]);
  const input = JSON.stringify(await list('--owner', 'growth'));
  expect(await world.cli(['collect', '-f', '-'], { input })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`${volume} is quarantined`),
  });
});
