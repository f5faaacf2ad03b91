import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { placeAtAdmission } from '../../functions/place-pods/admission.ts';
import { decide } from '../../functions/place-pods/decide.ts';
import { placed, withoutOurs } from '../../functions/place-pods/place.ts';
import { nothingPlaced } from '../../functions/place-pods/record.ts';
import { termOf } from '../../functions/place-pods/terms.ts';
import { copyOf } from '../../functions/shared/kubernetes/writes.ts';
import { blockedRollout } from '../../functions/shared/rollouts/blocked.ts';
import { readRoom } from '../../functions/shared/rollouts/room.ts';
import { nodesOf } from '../../infra/sandbox/nodes.ts';
import { workload } from '../support/manifests.ts';
import { host, onePerNode, required, zone } from '../support/placement.ts';

const config = parseConfig({});
const web = (options = {}, kind = 'Deployment') => copyOf(workload(kind, 'shop', 'web', options));
const termsOf = (object) => object.spec.template.spec.affinity?.podAntiAffinity?.[required];
const perRevision = { rules: [], perRevision: true };

describe('placing', () => {
  const rule = fc.record(
    {
      setting: fc.constantFrom('colocate', 'isolate'),
      labelKey: fc.constantFrom('app', 'tenant', 'absent'),
      topologyKey: fc.constantFrom(host, zone),
    },
    { noNullPrototype: true },
  );
  const wishes = fc.record({ rules: fc.array(rule, { maxLength: 3 }), perRevision: fc.boolean() });
  const ownTerm = fc.oneof(
    rule.map(termOf),
    fc.constantFrom(
      ...[{}, { matchLabelKeys: ['tenant'] }].map(
        (more) => termsOf(web(onePerNode('web', host, more)))[0],
      ),
      termsOf(web(onePerNode('web', zone, { matchLabelKeys: ['pod-template-hash'] })))[0],
      termsOf(web(onePerNode('other')))[0],
    ),
  );

  test("any series of settings settles at once, and leaves the user's template when it ends", () => {
    const property = fc.property(
      fc.array(ownTerm, { maxLength: 4 }),
      fc.array(wishes),
      (terms, series) => {
        const pod =
          terms.length > 0 ? { affinity: { podAntiAffinity: { [required]: terms } } } : {};
        const original = web({ labels: { app: 'web', tenant: 'a' }, pod });
        let state = { object: original, record: nothingPlaced };
        for (const wish of series) {
          state = placed(state.object, wish, state.record);
          const again = placed(state.object, wish, state.record);
          expect(again).toEqual({ ...state, changesSpec: false });
          expect(state.record.rules.map(({ labelKey }) => labelKey)).not.toContain('absent');
        }
        expect(withoutOurs(state.object, state.record)).toEqual(original);
      },
    );
    fc.assert(property, { seed: 7, numRuns: 300 });
  });

  const among = (...values) => ({ matchExpressions: [{ key: 'app', operator: 'In', values }] });
  test.each([
    ['its own label', {}, true],
    ['its own label, as an expression', { labelSelector: among('web') }, true],
    ['another workload', { labelSelector: among('db') }, false],
    ['itself and another workload', { labelSelector: among('web', 'db') }, false],
    ['every pod', { labelSelector: {} }, false],
    ['its label in every namespace', { namespaceSelector: {} }, false],
    ['its label in another namespace', { namespaces: ['other'] }, false],
  ])('per-revision, on a rule that selects %s', (_, more, isScoped) => {
    const outcome = placed(web(onePerNode('web', host, more)), perRevision, nothingPlaced);
    expect(outcome.changesSpec).toBe(isScoped);
  });

  test('a label that the controller adds needs no place in the template', () => {
    const rules = [{ setting: 'colocate', labelKey: 'pod-template-hash', topologyKey: zone }];
    const changes = (kind) => placed(web({}, kind), { rules }, nothingPlaced).changesSpec;
    expect([changes('Deployment'), changes('StatefulSet')]).toEqual([true, false]);
  });
});

describe('the decision', () => {
  const settings = { isolate: `app@${host}` };
  const record = 'state.kubetender.io/placement';
  function decideOn(options, metadata = {}, context = {}) {
    const object = web({ replicas: 0, settings, ...options });
    Object.assign(object.metadata, { uid: 'u', generation: 1, ...metadata });
    return decide({ key: {}, workload: object, pods: [] }, { config, now: new Date(), ...context });
  }

  test.each([
    ['nothing in the way', {}, {}, ['PlacementChanged']],
    ['no setting', { settings: {} }, {}, []],
    ['a pause', { settings: { ...settings, paused: 'true' } }, {}, []],
    ['an unreadable setting', { settings: { ...settings, colocate: 'x' } }, {}, ['InvalidSetting']],
    ['a missing label', { labels: { name: 'web' } }, {}, ['PlacementLabelMissing']],
    ['a later record', {}, { annotations: { [record]: '{"version":2}' } }, ['UnreadableRecord']],
    ['Argo CD', {}, { labels: { 'argocd.argoproj.io/instance': 'a' } }, ['PlacementDeferred']],
    ['an owner', {}, { ownerReferences: [{ controller: true }] }, ['PlacementDeferred']],
    [
      'a shared rule',
      {
        pod: onePerNode('web', host, { labelSelector: {} }).pod,
        settings: { 'place-pods': 'per-revision' },
      },
      {},
      ['RuleNotScoped'],
    ],
  ])('with %s', (_, options, metadata, expected) => {
    const { actions, findings } = decideOn(options, metadata);
    expect([...actions, ...findings].map(({ reason }) => reason)).toEqual(expected);
  });

  test('a ledger entry of a later version leads to no write', () => {
    const decision = decideOn({}, {}, { memory: { version: 2 } });
    expect(decision).toEqual({
      actions: [],
      findings: [expect.objectContaining({ reason: 'UnreadableRecord' })],
    });
  });
});

describe('admission', () => {
  function admit(draft, old?) {
    placeAtAdmission({ draft, old, config, warn: () => undefined });
    return draft;
  }
  const settings = { isolate: `app@${host}` };
  const image = 'example.test/web:1';

  test('a manifest that lacks only the pin brings no new rule in', () => {
    const old = web({ pod: { image: `${image}@sha256:${'a'.repeat(64)}` } });
    expect(termsOf(admit(web({ settings, pod: { image } }), old))).toBeUndefined();
    expect(termsOf(admit(web({ settings, pod: { image: `${image}.1` } }), old))).toHaveLength(1);
  });

  test('a setting that has become unreadable keeps the rules through a deploy', () => {
    const old = admit(web({ settings }));
    const draft = admit(web({ settings: { isolate: 'app' }, pod: { image } }), old);
    expect(termsOf(draft)).toEqual([expect.objectContaining({ mismatchLabelKeys: ['app'] })]);
  });

  test('a deploy that takes the label off loses the term, which would repel every tenant', () => {
    const old = admit(web({ settings }));
    const draft = copyOf(old);
    draft.spec.template.metadata.labels = { name: 'web' };
    expect(termsOf(admit(draft, old))).toBeUndefined();
  });
});

describe('a rollout, judged from files', () => {
  const rolling = (rollingUpdate) => ({ spec: { strategy: { rollingUpdate } } });
  const scoped = onePerNode('web', host, { matchLabelKeys: ['pod-template-hash'] });
  const withLast = (change) => [...nodesOf(3), { ...nodesOf(4)[3], ...change }];
  const taint = { spec: { taints: [{ key: 'gpu', effect: 'NoSchedule' }] } };
  const tolerant = { pod: { ...onePerNode('web').pod, tolerations: [{ operator: 'Exists' }] } };
  const inZoneA = { pod: { ...onePerNode('web').pod, nodeSelector: { [zone]: 'zone-a' } } };
  const judge = (object, nodes, next?) =>
    blockedRollout(object, { nodes, pods: [], namespaces: [] }, next);

  test.each([
    ['three replicas on three nodes', {}, nodesOf(3), 'maxUnavailable'],
    ['a spare node', {}, nodesOf(4), undefined],
    ['no known node', {}, [], undefined],
    [
      'a spare node that is cordoned',
      {},
      withLast({ spec: { unschedulable: true } }),
      'maxUnavailable',
    ],
    ['a spare node that is tainted', {}, withLast(taint), 'maxUnavailable'],
    ['a taint that is tolerated', tolerant, withLast(taint), undefined],
    ['spare nodes that the selector excludes', inZoneA, nodesOf(9), 'maxUnavailable'],
    ['spare nodes but no spare zone', onePerNode('web', zone), nodesOf(6), 'maxUnavailable'],
    ['maxUnavailable: 1', rolling({ maxUnavailable: 1 }), nodesOf(3), undefined],
    ['maxSurge: 0', rolling({ maxSurge: 0 }), nodesOf(3), undefined],
    ['25% of four replicas', { replicas: 4 }, nodesOf(4), undefined],
    ['Recreate', { spec: { strategy: { type: 'Recreate' } } }, nodesOf(3), undefined],
    ['a rule for each revision', scoped, nodesOf(3), undefined],
    ['more replicas than nodes', { ...scoped, replicas: 4 }, nodesOf(3), 'even when'],
    ['no replicas', { replicas: 0 }, nodesOf(3), undefined],
  ])('with %s', (_, options, nodes, cause) => {
    const blocked = judge(web({ ...onePerNode('web'), ...options }), nodes);
    expect(blocked?.finding.message).toEqual(cause && expect.stringContaining(cause));
  });

  test('a StatefulSet makes way first, so three on three is not blocked', () => {
    expect(judge(web(onePerNode('web'), 'StatefulSet'), nodesOf(3))).toBeUndefined();
  });

  test("scoping a rule is blocked by the old pods' own, even with maxUnavailable: 1", () => {
    const object = web({ ...onePerNode('web'), ...rolling({ maxUnavailable: 1 }) });
    const blocked = judge(object, nodesOf(3), web(scoped).spec.template);
    expect(blocked.finding.message).toContain('Recreate');
  });

  test.each([
    ['nothing', {}, undefined, undefined],
    ['Karpenter', { 'karpenter.sh/nodepool': 'default' }, undefined, 'info'],
    ['Cluster Autoscaler', {}, { kind: 'ConfigMap' }, 'info'],
  ])('where %s adds nodes', async (_, labels, status, severity) => {
    const nodes = nodesOf(3);
    Object.assign(nodes[0].metadata.labels, labels);
    const files = { list: async (kind) => (kind === 'Node' ? nodes : []), get: async () => status };
    const object = web(onePerNode('web'));
    const { finding, isAdvice } = blockedRollout(object, await readRoom(files, object));
    expect([finding.reason, finding.severity, isAdvice]).toEqual([
      'RolloutBlocked',
      severity,
      !!severity,
    ]);
  });
});
