import { randomUUID } from 'node:crypto';
import { day, minute } from '../../events/duration.ts';
import { journalNamespaceLabel } from '../../functions/shared/chores/journals.ts';
import { claimTools, PVC } from '../support/claims.ts';
import {
  after,
  failingCreates,
  protect,
  reasonsIn,
  stoppingAt,
  useBareCluster,
  withoutHistory,
} from '../support/hold.ts';
import { statefulSet, workload } from '../support/manifests.ts';
import { addOwners, configMap, ownedBy, referenceTo } from '../support/namespaces.ts';

// A relabel that does not end as planned leaves no claim to its other owners alone.

const cluster = useBareCluster();
const { world, cli, succeed, createClaim, createSet } = cluster;
const tools = claimTools(world);

const relabel = (namespace, ...words) => ['relabel', ...words, '-n', namespace];
const web = (namespace, app = 'web') =>
  workload('Deployment', namespace, 'web', { labels: { app } });

/** A Deployment that owns the claim `data`. */
async function ownedClaim() {
  const namespace = await world.namespace();
  await createClaim(namespace, 'data');
  await addOwners(world, namespace, 'data', await world.create(web(namespace)));
  await world.ready('Deployment', namespace, 'web');
  return namespace;
}

async function keepOnly(namespace, kind) {
  const { metadata } = await world.get(PVC, namespace, 'data');
  const ownerReferences = metadata.ownerReferences.filter((owner) => owner.kind === kind);
  await world.patch(PVC, namespace, 'data', { metadata: { ownerReferences } });
}

/** Two Deployments own a claim, and one of them is away. */
async function sharedClaim() {
  const namespace = await world.namespace();
  await createClaim(namespace, 'shared');
  const manifests = [web(namespace), workload('Deployment', namespace, 'worker')];
  await addOwners(
    world,
    namespace,
    'shared',
    ...(await Promise.all(manifests.map((one) => world.create(one)))),
  );
  for (const name of ['web', 'worker']) await world.ready('Deployment', namespace, name);
  await cli(relabel(namespace, 'deploy/web', 'app=www'), failingCreates);
  return namespace;
}

test.concurrent('--forget leaves the guard beside another owner, and says so', async () => {
  const namespace = await sharedClaim();
  await world.create(web(namespace, 'www'));
  const { output } = await succeed(relabel(namespace, 'deploy/web', '--forget'), after(minute));
  expect(output).toMatch(/The Namespace stays an owner of \S+ \S+shared/);
  await world.remove('Deployment', namespace, 'worker');
  await tools.expectOwners(namespace, { shared: ['Namespace'] });
  const { annotations, ownerReferences } = (await world.get(PVC, namespace, 'shared')).metadata;
  const records = Object.entries(annotations).filter(([key]) => key.includes('kubetender'));
  const other = await world.namespace({ 'reconcile-claims': 'enabled' });
  await createClaim(other, 'copy', { ownerReferences, annotations: Object.fromEntries(records) });
  await cluster.sweep(other);
  expect(await tools.owners(other)).toEqual({ copy: [] });
});

test.concurrent('two relabels take turns with a claim that they share', async () => {
  const namespace = await sharedClaim();
  const second = relabel(namespace, 'deploy/worker', 'app=work');
  expect(await cli(second)).toMatchObject({
    code: 1,
    output: expect.stringMatching(/shares .*shared with .*web/),
  });
  await succeed(relabel(namespace, 'deploy/web', 'app=www'), after(minute));
  await succeed(second);
  await tools.expectOwners(namespace, { shared: ['Deployment', 'Deployment'] });
});

test.concurrent('a journal that cannot be read may share anything', async () => {
  const namespace = await sharedClaim();
  const { metadata, data } = (await world.list('ConfigMap', 'kubetender')).find(
    (one) => one.metadata.labels?.[journalNamespaceLabel] === namespace,
  );
  const later = Object.fromEntries(Object.keys(data).map((key) => [key, '{"version":2}']));
  await world.patch('ConfigMap', 'kubetender', metadata.name, { data: later });
  expect(await cli(relabel(namespace, 'deploy/worker', 'app=work'))).toMatchObject({
    code: 1,
    output: expect.stringContaining(`The journal ConfigMap kubetender/${metadata.name}`),
  });
});

test.concurrent.each([
  ['as it was', {}, 'StatefulSet'],
  ['with Retain', withoutHistory, 'Namespace'],
])("a set's claim outlasts its second owner if the set comes back %s", async (_, call, keeper) => {
  const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
  await createSet(namespace, { whenDeleted: 'Delete' });
  await cluster.sweep(namespace);
  await addOwners(world, namespace, 'data-db-0', await world.create(configMap(namespace, 'app')));
  await cli(relabel(namespace, 'sts/db', 'app=pg'), failingCreates);
  await succeed(relabel(namespace, 'sts/db', 'app=pg'), call);
  await world.annotate('Namespace', '', namespace, { 'reconcile-claims': null });
  await cluster.sweep(namespace);
  await succeed(['claims', '--release', '-n', namespace]);
  expect(await tools.state(namespace, 'data-db-0', 'guard')).toBeUndefined();
  await world.remove('Pod', namespace, 'db-0');
  await world.remove('ConfigMap', namespace, 'app');
  await tools.expectOwners(namespace, { 'data-db-0': [keeper] });
});

test.concurrent(
  "a pod's claim outlasts the rollout of the workload that --forget keeps",
  async () => {
    const namespace = await world.namespace();
    await createSet(namespace);
    const volume = await createClaim(
      namespace,
      'work',
      ownedBy(await world.get('Pod', namespace, 'db-0')),
    );
    await cli(relabel(namespace, 'sts/db', 'tier=x'), failingCreates);
    await world.create(
      statefulSet(namespace, 'db', { spec: { updateStrategy: { type: 'OnDelete' } } }),
    );
    await succeed(relabel(namespace, 'sts/db', '--forget'), after(minute));
    await world.remove('Pod', namespace, 'db-0');
    await tools.expectOwners(namespace, { 'data-db-0': [], work: ['Namespace'] });
    expect(await cluster.dataOf(namespace, 'work')).toBe(volume);
  },
);

test.concurrent.each([
  ['app=pg', 'pg'],
  ['--abort', 'db'],
])(
  '%s brings a set back paused and with no owners if one has gone meanwhile',
  async (word, app) => {
    const namespace = await world.namespace({ 'collect-claims': 'when-deleted' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    const owners = await Promise.all(
      ['app', 'other'].map((name) => world.create(configMap(namespace, name))),
    );
    // The garbage collector leaves an object whose owner's kind is not served.
    const unserved = { apiVersion: 'example.com/v1', kind: 'Thing', name: 'a', uid: randomUUID() };
    const ownerReferences = word === '--abort' ? [unserved] : owners.map(referenceTo);
    await world.patch('StatefulSet', namespace, 'db', { metadata: { ownerReferences } });
    await cli(relabel(namespace, 'sts/db', 'app=pg'), failingCreates);
    if (word !== '--abort') await world.remove('ConfigMap', namespace, 'app', 'Orphan');
    const again = relabel(namespace, 'sts/db', word, '--timeout', '60s');
    expect((await succeed(again, after(minute))).output).toContain('It has no owners now');
    const set = await world.get('StatefulSet', namespace, 'db');
    expect([set.metadata.ownerReferences, set.spec.selector.matchLabels.app]).toEqual([
      undefined,
      app,
    ]);
    expect(set.metadata.annotations).toMatchObject({ 'kubetender.io/paused': 'enabled' });
    expect(await cluster.dataOf(namespace, 'data-db-0')).toBe(volume);
  },
);

test.concurrent(
  'a workload is neither deleted nor made while its owner cannot be read',
  async () => {
    const namespace = await world.namespace();
    await createSet(namespace, { whenDeleted: 'Delete' });
    const metadata = { namespace, name: 'app' };
    const owner = await world.create({ apiVersion: 'v1', kind: 'Secret', metadata });
    await world.patch('StatefulSet', namespace, 'db', {
      metadata: { ownerReferences: [referenceTo(owner)] },
    });
    const command = relabel(namespace, 'sts/db', 'app=pg');
    const blind = {
      faultFor: ({ url }) =>
        url.includes('/secrets') ? { status: 403, reason: 'Forbidden' } : { ahead: minute },
    };
    for (const [stop, isThere] of [
      [stoppingAt(/^PATCH .*pods/), true],
      [{ faultFor: (request) => failingCreates.faultFor(request) ?? { ahead: minute } }, false],
    ]) {
      await cli(command, stop);
      expect((await cli(command, blind)).output).toContain('no Secret could be read');
      expect(!!(await world.get('StatefulSet', namespace, 'db'))).toBe(isThere);
    }
  },
);

test.concurrent('what is disowned before the delete is not owned again', async () => {
  const namespace = await world.namespace();
  const ownerReferences = [referenceTo(await world.create(web(namespace)))];
  const metadata = { namespace, name: 'app', ownerReferences };
  await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  await world.ready('Deployment', namespace, 'web');
  const command = relabel(namespace, 'deploy/web', 'app=www');
  await cli(command, stoppingAt(/^PATCH .*pods/));
  await world.patch('ConfigMap', namespace, 'app', { metadata: { ownerReferences: null } });
  expect((await cli(command, after(minute))).output).toContain('it no longer owns ConfigMap');
  expect((await world.get('ConfigMap', namespace, 'app')).metadata.ownerReferences).toBeUndefined();
});

test.concurrent.each([
  ['app=www', 'Relabelled', ['Deployment']],
  ['--abort', 'it no longer owns', ['Deployment']],
  ['app=www', 'Relabelled', ['Deployment', 'Namespace']],
  ['--abort', 'it no longer owns', ['Deployment', 'Namespace']],
])('nor after the hand-back, by %s: %s, with the owners %j', async (word, said, owners) => {
  const namespace = await ownedClaim();
  // After the create come the claim's hand-back, the removal of its guard, and a last patch of the workload.
  const seen = { isMade: false, patches: 0 };
  function faultFor({ method, url }) {
    if (!/deployments|persistentvolumeclaims/.test(url) || url.includes('dryRun')) return undefined;
    seen.isMade ||= method === 'POST';
    const isTooMany = seen.isMade && method === 'PATCH' && ++seen.patches > 3 - owners.length;
    return isTooMany ? { status: 401, reason: 'Unauthorized' } : undefined;
  }
  await cli(relabel(namespace, 'deploy/web', 'app=www'), { faultFor });
  await tools.expectOwners(namespace, { data: owners });
  await keepOnly(namespace, 'Namespace');
  expect((await cli(relabel(namespace, 'deploy/web', word), after(minute))).output).toContain(said);
  expect(await tools.owners(namespace)).toEqual({ data: [] });
});

test.concurrent('nor if its owners were cleared while the workload was away', async () => {
  const namespace = await ownedClaim();
  await cli(relabel(namespace, 'deploy/web', 'app=www'), failingCreates);
  await world.patch(PVC, namespace, 'data', { metadata: { ownerReferences: null } });
  await succeed(relabel(namespace, 'deploy/web', 'app=www'), after(minute));
  expect(await tools.owners(namespace)).toEqual({ data: [] });
});

test.concurrent('nor after an abort has guarded it again', async () => {
  const namespace = await ownedClaim();
  await cli(relabel(namespace, 'deploy/web', 'app=www'), stoppingAt(/^DELETE .*configmaps/));
  const abort = relabel(namespace, 'deploy/web', '--abort');
  const { faultFor } = stoppingAt(/^DELETE .*deployments/);
  await cli(abort, { faultFor: (request) => faultFor(request) ?? { ahead: minute } });
  await tools.expectOwners(namespace, { data: ['Deployment', 'Namespace'] });
  await keepOnly(namespace, 'Namespace');
  expect((await cli(abort, after(2 * minute))).output).toContain('it no longer owns');
  expect(await tools.owners(namespace)).toEqual({ data: [] });
});

test.concurrent.each([
  [PVC, 'Deployment'],
  [PVC, 'ReplicaSet'],
  ['ConfigMap', 'Deployment'],
])('a %s that the %s comes to own before the delete stays so', async (kind, ownerKind) => {
  const namespace = await world.namespace();
  await world.create(web(namespace));
  await world.ready('Deployment', namespace, 'web');
  const added = referenceTo((await world.list(ownerKind, namespace))[0]);
  const [pod] = await world.list('Pod', namespace);
  const owner = kind === PVC ? pod : await world.create(configMap(namespace, 'data'));
  await createClaim(namespace, 'data', { ownerReferences: [referenceTo(owner)] });
  const command = relabel(namespace, 'deploy/web', 'app=www');
  await cli(command, stoppingAt(/^PATCH .*pods/));
  const { ownerReferences = [] } = (await world.get(kind, namespace, 'data')).metadata;
  const metadata = { ownerReferences: [...ownerReferences, added] };
  await world.patch(kind, namespace, 'data', { metadata });
  expect((await cli(command, after(minute))).output).toContain(`it has come to own ${kind}`);
  expect((await world.get(kind, namespace, 'data')).metadata.ownerReferences).toContainEqual(added);
});

test.concurrent.each([
  ['lacks the claim template data', {}, { templates: ['store'] }],
  ['does not name the PVC backups', { pod: { claims: ['backups'] } }, {}],
  ['lacks the owner ConfigMap app', {}, {}],
])('--forget refuses a set that %s', async (words, ours, theirs) => {
  const namespace = await world.namespace();
  await createClaim(namespace, 'backups');
  await createSet(namespace, ours);
  const ownerReferences = [referenceTo(await world.create(configMap(namespace, 'app')))];
  await world.patch('StatefulSet', namespace, 'db', { metadata: { ownerReferences } });
  await cli(relabel(namespace, 'sts/db', 'app=pg'), failingCreates);
  await world.create(statefulSet(namespace, 'db', theirs));
  expect(await cli(relabel(namespace, 'sts/db', '--forget'), after(minute))).toMatchObject({
    code: 1,
    output: expect.stringContaining(words),
  });
});

test.concurrent('the claims go by the set that --forget keeps, not by the old one', async () => {
  const namespace = await world.namespace({ 'reconcile-claims': 'guarded', grace: '0s' });
  const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
  await cluster.sweep(namespace);
  await cli(relabel(namespace, 'sts/db', 'tier=x'), failingCreates);
  await world.create(statefulSet(namespace, 'db'));
  await succeed(relabel(namespace, 'sts/db', '--forget'), after(minute));
  await tools.deleteSet(namespace);
  await cluster.sweep(namespace, after(minute));
  expect(await cluster.stateOf(volume)).toBe('Bound/Delete');
});

test.concurrent("a claim that was made by hand does not become the set's", async () => {
  const namespace = await world.namespace();
  await createSet(namespace);
  await createClaim(namespace, 'data-db-99', { labels: { app: 'pg' } });
  const command = relabel(namespace, 'sts/db', 'app=pg');
  expect((await cli(command)).output).toContain('data-db-99 looks made by hand');
  await world.annotate(PVC, namespace, 'data-db-99', { 'collect-claims': 'disabled' });
  await succeed(command);
});

test.concurrent(
  '--forget refuses a Deployment that does not name a claim of the deleted revisions',
  async () => {
    const namespace = await world.namespace();
    await createClaim(namespace, 'data');
    await world.create(
      workload('Deployment', namespace, 'web', {
        labels: { app: 'web' },
        pod: { claims: ['data'] },
      }),
    );
    await world.ready('Deployment', namespace, 'web');
    await cli(relabel(namespace, 'deploy/web', 'app=www'), failingCreates);
    await world.create(web(namespace, 'www'));
    expect(await cli(relabel(namespace, 'deploy/web', '--forget'), after(minute))).toMatchObject({
      code: 1,
      output: expect.stringContaining('does not name the PVC data'),
    });
  },
);

test.concurrent('the claim of a workload that is away is no orphan', async () => {
  const namespace = await world.namespace({ 'collect-claims': 'when-unused' });
  await createClaim(namespace, 'data');
  await world.create(
    workload('Deployment', namespace, 'web', { replicas: 0, pod: { claims: ['data'] } }),
  );
  await world.ready('Deployment', namespace, 'web');
  await cli(relabel(namespace, 'deploy/web', 'app=www'), failingCreates);
  expect(
    reasonsIn(await cluster.sweep(namespace, { config: { chores: ['collect-claims'] } })),
  ).toEqual([]);
});

test.concurrent('a volume that a set asks for is left alone while that is away', async () => {
  const namespace = await world.namespace(protect);
  const [volume] = await createSet(namespace);
  await cluster.sweep(namespace);
  await tools.scale(namespace, 0);
  await cluster.quarantine(namespace, volume, 'data-db-0');
  await cli(relabel(namespace, 'sts/db', 'app=pg'), failingCreates);
  await world.annotate('Namespace', '', namespace, { 'undo-window': '9d' });
  expect(reasonsIn(await cluster.sweep(namespace, after(9 * day)))).not.toContain('PurgeImminent');
  expect(await cluster.termsOf(volume)).toMatchObject({ suspended: true, undoWindow: 9 * day });
  const cancel = await cli(['teardown', 'sts/db', '--cancel', '-n', namespace]);
  expect(cancel.output).toContain('comes back with any teardown');
  expect(await cli(['collect', `pv/${volume}`])).toMatchObject({
    code: 1,
    output: expect.stringContaining('is being relabelled'),
  });
});
