import { parseConfig } from '../../events/config/config.ts';
import { day, hour, minute } from '../../events/duration.ts';
import { notRead } from '../../functions/shared/kubernetes/known.ts';
import {
  isInRange,
  membershipsAmong,
  setNamesFor,
} from '../../functions/shared/storage/claim/membership.ts';
import { fateOf } from '../../functions/shared/storage/claim/origin.ts';
import { stateOf } from '../../functions/shared/storage/claim/state.ts';
import { bytesOf } from '../../functions/shared/storage/cost.ts';
import { factsOf } from '../../functions/shared/storage/facts.ts';
import {
  exemptLabel,
  purgeTimeOf,
  recordOf,
} from '../../functions/shared/storage/volume/record.ts';
import { demandFor } from '../../functions/shared/storage/volume/state.ts';
import { recordFor, transition } from '../../functions/shared/storage/volume/transition.ts';
import { restoreStep } from '../../infra/cli/operations/restore/steps.ts';
import {
  ago,
  claimWith,
  collecting,
  holdWith,
  namespaceWith,
  now,
  originWith,
  ownerOf,
  patched,
  podWith,
  protecting,
  reconciling,
  revisionWith,
  setWith,
  volumeWith,
} from '../support/claim-scenes.ts';

const enabled = namespaceWith({ 'reconcile-claims': 'enabled' });
const unused = namespaceWith({ 'collect-claims': 'when-unused' });
const going = { deletionTimestamp: ago(0) };

describe('membership', () => {
  const membershipsOf = membershipsAmong([
    setWith({ templates: ['data', 'write-ahead'] }),
    setWith({ name: 'a-b' }),
    setWith({ name: 'b', templates: ['data-a'] }),
  ]);

  test.each([
    ['data-db-0', ['db 0']],
    ['write-ahead-db-12', ['db 12']],
    ['data-a-b-0', ['a-b 0', 'b 0']],
    ...['data-db-01', 'data-db-', 'data-db', 'data-db--1', 'data-db-1e3', 'logs-db-0', '0'].map(
      (name) => [name, []],
    ),
  ])('of %s is %j', (name, expected) => {
    const found = membershipsOf(name).map(({ set, ordinal }) => `${set.metadata.name} ${ordinal}`);
    expect(found).toEqual(expected);
  });

  test.each([
    ['data-db-0', ['db']],
    ['data-a-b-12', ['a-b', 'b']],
    ['db-0', []],
    ['data-db-01', []],
  ])('of %s is possible for sets named %j', (name, expected) =>
    expect(setNamesFor(name)).toEqual(expected),
  );

  test('has a range that begins at ordinals.start', () => {
    const set = setWith({ replicas: 2, spec: { ordinals: { start: 3 } } });
    expect([0, 2, 3, 4, 5].filter((ordinal) => isInRange({ set, ordinal }))).toEqual([3, 4]);
  });
});

test("a claim's settings do not pass to its neighbours", async () => {
  const { view } = await reconciling([
    namespaceWith({ grace: '1m' }),
    setWith({ settings: { grace: '2m' } }),
    claimWith('data-db-0', { settings: { grace: '3m' } }),
    claimWith('data-db-1'),
    claimWith('data-db-2', { settings: { grace: '4m' } }),
    claimWith('first', { origin: { settings: { grace: '5m' } } }),
    claimWith('second'),
    claimWith('third', { origin: { settings: { grace: '6m' } } }),
  ]);
  expect([...view.claims.values()].map(({ settings }) => settings.grace.value / minute)).toEqual([
    3, 2, 4, 5, 1, 6,
  ]);
});

test.each([
  ['Delete', true],
  ['Retain', false],
])('without the policy, a volume that is %s is said to wait for it: %s', async (policy, waits) => {
  const claim = claimWith('data', { settings: { 'protect-claims': 'enabled' } });
  const { actions } = await protecting([namespaceWith(), claim, volumeWith({ policy })]);
  const { message } = actions.find(({ reason }) => reason === 'VolumeProtected');
  expect(message.includes('once the policy')).toBe(waits);
});

describe('the owner plan', () => {
  /** The kinds of a claim's owners after one step. */
  async function ownersAfter(claim, ...others) {
    const [action] = (await reconciling([claim, ...others])).actions;
    const { ownerReferences = [] } = (action ? patched(action.write) : claim).metadata;
    return ownerReferences.map(({ kind }) => kind).join('+');
  }

  const added = 'StatefulSet+Namespace';
  // For each policy and place: what becomes of no owner, of the set as owner, and of the pod.
  test.each([
    ['Retain', 'Retain', 'in range', ['', '', '']],
    ['Retain', 'Retain', 'leaving', ['', '', '']],
    ['Retain', 'Retain', 'left', ['', '', '']],
    ['Delete', 'Retain', 'in range', ['', 'StatefulSet', '']],
    ['Delete', 'Retain', 'leaving', ['', 'StatefulSet', '']],
    ['Delete', 'Retain', 'left', ['', 'StatefulSet', '']],
    ['Retain', 'Delete', 'in range', ['', '', '']],
    ['Retain', 'Delete', 'leaving', ['', '', 'Pod']],
    ['Retain', 'Delete', 'left', ['', '', 'Pod']],
    ['Delete', 'Delete', 'in range', ['', 'StatefulSet', '']],
    ['Delete', 'Delete', 'leaving', ['', 'StatefulSet', 'Pod']],
    ['Delete', 'Delete', 'left', ['', 'StatefulSet', 'Pod']],
  ])('under %s/%s for a claim that is %s', async (whenDeleted, whenScaled, place, expected) => {
    const set = setWith({ whenDeleted, whenScaled, replicas: place === 'in range' ? 2 : 1 });
    const pod = podWith('db-1', ['data-db-1']);
    const others = [enabled, set, ...(place === 'left' ? [] : [pod])];
    const results = [[], [ownerOf(set)], [ownerOf(pod)]].map((ownerReferences) =>
      ownersAfter(claimWith('data-db-1', { ownerReferences }), ...others),
    );
    expect(await Promise.all(results)).toEqual(expected);
  });

  const operator = {
    apiVersion: 'example.com/v1',
    kind: 'Database',
    name: 'db',
    uid: 'operator',
    controller: true,
  };
  test.each([
    ['is keep', { settings: { keep: 'true' } }, {}, 'Namespace'],
    ['is paused', { settings: { paused: 'true' } }, {}, ''],
    ['has another controller', { ownerReferences: [operator] }, {}, 'Database'],
    ['is held by a teardown', { guard: 'teardown' }, {}, 'Namespace'],
    ['has a damaged record', { annotations: { 'state.kubetender.io/origin': '{' } }, {}, ''],
    ['has a set that is being deleted', {}, going, ''],
    ["has an operator's set", {}, { ownerReferences: [operator] }, ''],
    ['has a set whose controller lags', {}, { generation: 2 }, ''],
  ])('never adds the set to a claim that %s', async (_, options, metadata, expected) => {
    const set = setWith({ whenDeleted: 'Delete', metadata });
    expect(await ownersAfter(claimWith('data-db-1', options), enabled, set)).toBe(expected);
  });

  test.each([
    ['enabled', {}, 'StatefulSet'],
    ['guarded', {}, added],
    ['guraded', {}, added],
    ['disabled', {}, 'StatefulSet'],
    ['enabled', { ownedAt: ago(minute) }, ''],
    ['guarded', { ownedAt: ago(minute) }, 'Namespace'],
    ['disabled', { ownedAt: ago(minute) }, ''],
  ])(
    'under %s, of a guarded claim with the origin %j, leaves %j',
    async (mode, origin, expected) => {
      const set = setWith({ whenDeleted: 'Delete' });
      const ownerReferences = [ownerOf(set)];
      const claim = claimWith('data-db-1', { ownerReferences, guard: 'reconcile-claims', origin });
      expect(await ownersAfter(claim, namespaceWith({ 'reconcile-claims': mode }), set)).toBe(
        expected,
      );
    },
  );

  test.each([
    ['Retain', {}, ['ClaimAtRisk']],
    ['Retain', { guard: 'reconcile-claims' }, []],
    ['Retain', { settings: { 'protect-claims': 'enabled' } }, []],
    ['Delete', {}, []],
  ])('under %s, says of a foreign owner and %j: %j', async (whenDeleted, options, expected) => {
    const claim = claimWith('data-db-0', { ownerReferences: [operator], ...options });
    const { findings } = await reconciling([enabled, setWith({ whenDeleted }), claim]);
    expect(findings.map(({ reason }) => reason)).toEqual(expected);
  });
});

describe('the fate of a set that is gone', () => {
  const unrecorded = (creationTimestamp) =>
    revisionWith('other', {
      name: 'db-abc',
      labels: { 'controller.kubernetes.io/hash': 'abc' },
      creationTimestamp,
    });
  const ownedBy = (name) =>
    revisionWith('revision', { ownerReferences: [ownerOf(setWith({ name }))] });

  test.each([
    ['no revision is left', 'deleted', {}, []],
    ['its revision still names it', 'being-deleted', {}, [ownedBy('db')]],
    ['its revision has no owner', 'orphan-deleted', {}, [revisionWith('revision')]],
    ['another set adopted its revision', 'orphan-deleted', {}, [ownedBy('heir')]],
    ['it left a later revision', 'orphan-deleted', {}, [unrecorded('2030-02-01T00:00:00Z')]],
    ['an earlier namesake left one', 'deleted', {}, [unrecorded('2029-01-01T00:00:00Z')]],
    ['an orphan delete was noted', 'orphan-deleted', { orphanDeleted: true }, []],
    ['no revision was ever recorded', 'unknown', { revisions: [] }, []],
  ])('when %s is %s', (_, expected, fields, revisions) => {
    expect(fateOf(originWith(fields), revisions)).toBe(expected);
  });
});

async function assessed(objects, options?) {
  const { view, context } = await collecting(objects, options);
  const { state, isCollected } = stateOf([...view.claims.values()][0], context);
  return { state: isCollected ? 'orphaned' : 'wanted', word: state };
}

describe('protections', () => {
  const config = parseConfig({ claims: { protectedLabels: ['team=data-*'] } });
  const stateWith = async (options) =>
    (await assessed([unused, claimWith('data', options)], { config })).state;
  const label = (key, value = 'x') => ({ labels: { [key]: value } });
  const annotation = (key, value) => ({ annotations: { [key]: value } });
  const argo = (value) => annotation('argocd.argoproj.io/sync-options', value);

  test.each([
    label('hub.jupyter.org/username', ''),
    label('strimzi.io/cluster'),
    label('cnpg.io/cluster'),
    label('elasticsearch.k8s.elastic.co/cluster-name'),
    label('postgres-operator.crunchydata.com/cluster'),
    label('app.kubernetes.io/managed-by', 'percona-server-mongodb-operator'),
    label('team', 'data-science'),
    label('kustomize.toolkit.fluxcd.io/prune', 'disabled'),
    annotation('kustomize.toolkit.fluxcd.io/prune', 'Disabled'),
    annotation('helm.sh/resource-policy', 'keep'),
    argo('Prune=false'),
    argo('Validate=false, Delete=false'),
    argo('Prune=confirm'),
    { settings: { keep: 'true' } },
    { settings: { keep: 'perhaps' } },
    { finalizers: ['snapshot.storage.kubernetes.io/pvc-as-source-protection'] },
    { ownerReferences: [ownerOf(podWith('web'))] },
    { ownerReferences: [ownerOf(unused, false)] },
  ])('keep a claim with %j', async (options) => expect(await stateWith(options)).toBe('wanted'));

  test.each([
    {},
    label('app.kubernetes.io/managed-by', 'Helm'),
    label('team', 'web'),
    annotation('kustomize.toolkit.fluxcd.io/prune', 'enabled'),
    argo('Validate=false,PruneLast=false'),
    { settings: { keep: 'false' } },
    { finalizers: ['kubernetes.io/pvc-protection'] },
    { guard: 'reconcile-claims' },
  ])('do not keep a claim with %j', async (options) =>
    expect(await stateWith(options)).toBe('orphaned'),
  );
});

describe('a claim that nothing uses', () => {
  const member = (options?) => claimWith('data-db-1', options);
  const heldBack = member({ origin: { whenDeleted: 'Delete' }, guard: 'reconcile-claims' });
  // Under reconcile-claims alone, then with when-deleted, when-scaled, when-unused and disabled.
  test.each([
    ['has no origin', [member()], '- - - orphaned -'],
    ['lost its set', [member({ origin: {} })], '- orphaned - orphaned -'],
    ["was held back from its set's Delete", [heldBack], 'orphaned orphaned orphaned orphaned -'],
    ['has the origin of a copy', [member({ origin: { uid: 'original' } })], '- - - orphaned -'],
    ['was orphan-deleted', [heldBack, revisionWith('revision')], '- - - - -'],
    ["was an operator's", [member({ origin: { operator: 'Database.example.com' } })], '- - - - -'],
    ['lost a keep set', [member({ origin: { settings: { keep: 'true' } } })], '- - - - -'],
    ['was just restored', [member({ restored: ago(6 * day) })], '- - - - -'],
    ['was restored long ago', [member({ restored: ago(8 * day) })], '- - - orphaned -'],
    [
      'is a leftover of a deleted set under Delete',
      [member({ origin: { whenDeleted: 'Delete', leftover: 'reconcile-claims' } })],
      'orphaned orphaned orphaned orphaned -',
    ],
    [
      'has a sibling that Delete would have taken',
      [
        member({
          origin: { whenDeleted: 'Delete', leftover: 'reconcile-claims', witness: 'data-db-0' },
        }),
        claimWith('data-db-0', { origin: { whenDeleted: 'Delete' } }),
      ],
      '- orphaned - orphaned -',
    ],
    ['lacks the labels of its set', [member({ labels: {} }), setWith()], '- - - orphaned -'],
    ['has a date for an ordinal', [claimWith('data-db-2030'), setWith()], '- - - orphaned -'],
    ['was made by hand', [member({ origin: { madeBy: 'hand' } })], '- - - orphaned -'],
    [
      'has a keep volume',
      [member(), setWith(), volumeWith({ settings: { keep: 'true' } })],
      '- - - - -',
    ],
    ['has no volume', [member({ spec: { volumeName: undefined } }), setWith()], '- - - - -'],
    ['is out of range', [member(), setWith()], '- - orphaned orphaned -'],
    [
      'was missed by Delete',
      [member(), setWith({ whenScaled: 'Delete' })],
      'orphaned orphaned orphaned orphaned -',
    ],
    ['is in range', [member(), setWith({ replicas: 2 })], '- - - - -'],
    ['has a set at 0', [member(), setWith({ replicas: 0, whenScaled: 'Delete' })], '- - - - -'],
    ['has a set that is going', [member(), setWith({ metadata: going })], '- - - - -'],
  ])('and %s is judged by its trigger', async (_, objects, expected) => {
    const results = [undefined, 'when-deleted', 'when-scaled', 'when-unused', 'disabled'].map(
      async (trigger) => {
        const namespace = namespaceWith({
          'reconcile-claims': 'enabled',
          'collect-claims': trigger,
        });
        const { state } = await assessed([namespace, ...objects]);
        return state === 'orphaned' ? state : '-';
      },
    );
    expect((await Promise.all(results)).join(' ')).toBe(expected);
  });
});

describe('a quarantined volume', () => {
  const markedAt = ago(day);
  const released = (record = {}, options = {}) => ({ phase: 'Released', record, ...options });
  const successor = (options = {}) =>
    claimWith('data', { uid: 'newer', spec: { volumeName: 'other' }, ...options });
  const restore = { name: 'data', at: ago(0) };
  const boundTo = (name, uid?) => ({ claimRef: { namespace: 'shop', name, uid } });

  test.each([
    ['with its claim', 'that is there', { record: { markedAt } }, [claimWith('data')]],
    ['with its claim', 'that is going', { record: { markedAt } }, [claimWith('data', going)]],
    ['releasing', 'it is not released yet', { record: { markedAt } }, []],
    ['held', 'its namespace is listed', {}, holdWith()],
    ['held', 'it never bound', { phase: 'Pending' }, holdWith()],
    ['held', 'it has been set to Delete before its release', { record: {}, policy: 'Delete' }, []],
    ['unmanaged', 'its namespace is not listed', {}, holdWith(null)],
    ['unmanaged', 'it is Retain by itself', { policy: 'Retain' }, holdWith()],
    ['unmanaged', 'it is exempt', { metadata: { labels: { [exemptLabel]: 'claim' } } }, holdWith()],
    [
      'held',
      'an earlier claim was exempt',
      { metadata: { labels: { [exemptLabel]: 'old' } } },
      holdWith(),
    ],
    ['waiting', 'it is released', released(), []],
    ['purging', 'it has Delete back', released({}, { policy: 'Delete' }), []],
    ['kept', 'it is keep', released({}, { settings: { keep: 'true' } }), []],
    ['kept', 'its claim was keep', released({ keptBy: 'claim' }), []],
    [
      'waiting',
      'it overrides that',
      released({ keptBy: 'claim' }, { settings: { keep: 'false' } }),
      [],
    ],
    ['suspended', 'a claim has its name', released(), [successor()]],
    ['suspended', 'a pod asks for its name', released(), [podWith('web', ['data'])]],
    ['suspended', 'another was restored since', released(), [successor({ restored: ago(0) })]],
    ['waiting', 'it was replaced', released({ cause: 'replaced' }), [successor()]],
    ['rebinding', 'its claimRef lost its UID', { record: {}, ...boundTo('data') }, []],
    ['rebound', 'another claim has it', { record: {}, ...boundTo('mine', 'mine') }, []],
    ['restoring', 'it is reserved', { record: { restore }, ...boundTo('data') }, []],
  ])('is %s if %s', async (expected, _, options, others) => {
    const { view } = await protecting([namespaceWith(), volumeWith(options), ...others]);
    const facts = view.volumes.get('volume');
    const inQuarantine = () =>
      demandFor(facts, now)
        ? 'suspended'
        : purgeTimeOf(facts.volume, facts.record)
          ? 'waiting'
          : 'kept';
    const state = facts?.state ?? 'with its claim';
    expect(state === 'quarantined' ? inQuarantine() : state).toBe(expected);
  });

  test.each([
    [{}, {}, {}, 2 * hour],
    [{ resumedAt: ago(0) }, {}, {}, 3 * hour],
    [{}, { 'undo-window': '1m' }, {}, 2 * hour],
    [{}, { 'undo-window': '5h' }, {}, 4 * hour],
    [{}, { 'undo-window': '5h' }, { 'undo-window': '2h' }, hour],
    [{}, { 'undo-window': 'long' }, {}, undefined],
  ])(
    'with %j, in a namespace with %j and itself with %j, waits %s ms',
    async (fields, values, settings, wait) => {
      const record = { at: ago(hour), undoWindow: 3 * hour, ...fields };
      const { againAt } = await protecting([
        namespaceWith(values),
        volumeWith(released(record, { settings })),
      ]);
      expect(againAt && againAt - now).toBe(wait);
    },
  );
});

describe('cost', () => {
  test.each([
    ['10Gi', 10 * 2 ** 30],
    ['1.5Ti', 1.5 * 2 ** 40],
    ['500M', 5e8],
    ['1k', 1000],
    ['1e9', 1e9],
    ['1E', 1e18],
    ['1500m', 2],
    ['1024', 1024],
    ['ten', 0],
    ['-1Gi', 0],
    ['', 0],
    [undefined, 0],
  ])('counts %s as %d bytes', (quantity, bytes) => expect(bytesOf(quantity)).toBe(bytes));
});

describe('a restore', () => {
  const reservation = { record: { restore: { name: 'data', at: ago(0) } } };
  const claimRef = { namespace: 'shop', name: 'data' };
  const released = volumeWith({ phase: 'Released', record: {} });
  const reserved = volumeWith({ ...reservation, phase: 'Available', claimRef });
  const rebound = volumeWith({ ...reservation, claimRef: { ...claimRef, uid: 'newer' } });
  const newer = ({ spec = {}, ...options } = {}) =>
    claimWith('data', { uid: 'newer', spec: { volumeName: 'other', ...spec }, ...options });
  const mark = { cause: 'replaced', since: ago(0) };
  const other = (markedAt?) => {
    const volume = volumeWith({ name: 'other', claimRef: { ...claimRef, uid: 'newer' } });
    if (!markedAt) return volume;
    const terms = { cause: 'replaced', markedAt, undoWindow: 7 * day, windowBy: 'defaults' };
    const record = recordFor(volume, { claim: newer() }, { ...terms, keptBy: 'replace' }, now);
    return patched(transition(volume, { state: 'quarantined', record }));
  };
  const bare = podWith('db-0');
  const pods = [{ ...bare, metadata: { ...bare.metadata, ownerReferences: [ownerOf(setWith())] } }];

  const config = parseConfig({});

  function next({ claim, claimVolume, ...view }, replace = false) {
    const [facts] = factsOf(claim ? [claim] : [], [], namespaceWith(), config);
    if (facts) facts.volume = claimVolume;
    const record = recordOf(view.volume);
    const whole = { record, name: 'data', pods: [], alongside: [], facts, replace, ...view };
    const step = restoreStep(whole, { config, now });
    return step.refusal ?? step.actions.map(({ reason }) => reason).join();
  }

  test.each([
    ['VolumeReserved', { volume: released }],
    ['ClaimRecreated', { volume: reserved }],
    ['VolumeReserved', { volume: reserved, name: 'elsewhere' }],
    [
      'ClaimRestored',
      { volume: rebound, claim: claimWith('data', { uid: 'newer', restored: ago(0) }) },
    ],
    ['Pass --replace', { volume: released, claim: newer() }],
    ['nothing to restore', { volume: volumeWith({ record: {} }), claim: claimWith('data') }],
    ['is being deleted', { volume: volumeWith({ record: {}, metadata: going }) }],
  ])('comes to "%s" (%#)', (expected, view) => expect(next(view)).toContain(expected));

  test('waits for a new claim that is about to take the reserved volume', () => {
    const claim = newer({ spec: { volumeName: undefined } });
    expect(next({ volume: reserved, claim })).toBe('');
    expect(next({ volume: released, claim })).toContain('Pass --replace');
  });

  test.each([
    ['VolumeReserved', { volume: released, claim: newer() }],
    ['ClaimMarked', { claim: newer() }],
    ['VolumeKept', { claim: newer({ mark }) }],
    ['VolumeKept', { claim: newer({ mark }), claimVolume: other(ago(hour)) }],
    ['ClaimQuarantined', { claim: newer({ mark }), claimVolume: other(mark.since) }],
    ['ClaimPodDeleted', { claim: newer({ mark, ...going }), claimVolume: other(mark.since) }],
    ['nothing would start it again', { claim: newer(), pods: [bare] }],
    ['is larger', { claim: newer({ spec: { resources: { requests: { storage: '2Gi' } } } }) }],
    ['another volume mode', { claim: newer({ spec: { volumeMode: 'Block' } }) }],
    [
      'volumeAttributesClassName',
      { claim: newer({ spec: { volumeAttributesClassName: 'fast' } }) },
    ],
    ['is paused', { claim: newer({ settings: { paused: 'true' } }) }],
    ['its volume is not known', { claim: newer(), claimVolume: notRead }],
    [
      'records cannot be read',
      { claim: newer({ annotations: { 'state.kubetender.io/orphaned': '{"version":2}' } }) },
    ],
  ])('with --replace comes to "%s" (%#)', (expected, view) => {
    const whole = { volume: reserved, claimVolume: other(), pods, ...view };
    expect(next(whole, true)).toContain(expected);
  });

  test('with --replace reads again if the claim has gone between two reads', () => {
    const claimVolume = { ...other(mark.since), status: { phase: 'Released' } };
    const view = { volume: reserved, claim: newer({ mark, ...going }), claimVolume, pods };
    expect(next(view, true)).toBe('');
  });
});
