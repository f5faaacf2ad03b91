import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { decide } from '../../functions/relabel/decide.ts';
import { follow, labelsAt } from '../../functions/relabel/labels.ts';
import { renamedOwnership, restoredOwnership } from '../../functions/relabel/ownership.ts';
import { moveFor } from '../../infra/cli/operations/relabel/plan/moves.ts';
import {
  parseAssignment,
  targetOf,
  goalText,
} from '../../infra/cli/operations/relabel/plan/request.ts';
import {
  rewriteRevisions,
  rewriteWorkload,
} from '../../infra/cli/operations/relabel/plan/rewrite.ts';
import { startOf } from '../../functions/relabel/route.ts';
import { goJson } from '../../functions/shared/kubernetes/go-json.ts';
import { matchesSelector, selectorText } from '../../functions/shared/kubernetes/selectors.ts';
import { parseCalls } from '../../infra/cli/operations/relabel/call.ts';
import { workload } from '../support/manifests.ts';

function goalOf(text: string) {
  const words = text.split(' ');
  const assignments = words.filter((word) => word !== '--join').map(parseAssignment);
  return { type: 'changes', assignments, joinSelector: words.includes('--join') };
}

function web(pod = {}) {
  const object = workload('Deployment', 'shop', 'web', {
    labels: { app: 'web', track: 'blue' },
    pod,
  });
  object.spec.template.metadata.labels = { app: 'web', track: 'blue', version: '1' };
  return object;
}

const rewritten = (before, goal) => rewriteWorkload(before, targetOf(before, goal), goal);

test.each([
  ['tier=front', 'app=web,track=blue'],
  ['tier=front --join', 'app=web,track=blue,tier=front'],
  ['version=1 --join', 'app=web,track=blue,version=1'],
  ['track=green', 'app=web,track=green'],
  ['track-', 'app=web'],
  ['name=web app-', 'track=blue,name=web'],
  ['name=web app- version=2', 'track=blue,name=web'],
  ['version=1 app-', 'track=blue,version=1'],
  ['name=web version-', 'app=web,track=blue'],
  ['constructor=x app-', 'track=blue,constructor=x'],
])('%s gives the selector %s', (text, selector) => {
  expect(selectorText(targetOf(web(), goalOf(text)).selector)).toBe(selector);
});

test.each([
  ['In', ['blue', 'red'], 'track=green', 'track in (green,red)'],
  ['In', ['blue', 'green'], 'track=green', 'track in (blue,green)'],
  ['In', ['red'], 'track=green', 'track in (red)'],
  ['In', ['blue'], 'colour=blue track-', 'colour=blue'],
  ['Exists', undefined, 'track=green', 'track'],
  ['Exists', undefined, 'colour=blue track-', 'colour=blue'],
  ['NotIn', ['green'], 'track=green', 'track notin (green)'],
])('track %s %j follows %s to %s', (operator, values, text, expected) => {
  const selector = { matchExpressions: [{ key: 'track', operator, values }] };
  expect(selectorText(follow(selector, targetOf(web(), goalOf(text))))).toBe(expected);
});

test('a move that is allowed selects the pods at every stage, and the same strangers', () => {
  const key = fc.constantFrom('a', 'b', 'c');
  const value = fc.constantFrom('1', '2');
  const labels = fc.dictionary(key, value, { noNullPrototype: true });
  const operator = fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist');
  const requirement = fc.record({ key, operator, values: fc.uniqueArray(value, { minLength: 1 }) });
  const selector = fc.record({
    matchLabels: labels,
    matchExpressions: fc.array(requirement, { maxLength: 1 }),
  });
  const mark = { mark: 'x' };
  let allowed = 0;

  const property = fc.property(
    labels,
    labels,
    selector,
    labels,
    (before, after, from, stranger) => {
      if (!matchesSelector(from, before) || matchesSelector(from, after)) return;
      const manifest = workload('Deployment', 'shop', 'web', { labels: after });
      const change = targetOf(workload('Deployment', 'shop', 'web', { labels: before }), {
        type: 'manifest',
        manifest,
      });
      const both = labelsAt('both', before, change.edits);
      const move = moveFor(
        from,
        change,
        mark,
        [{ before, both, after }],
        [{ name: 'x', labels: stranger }],
      );
      if (typeof move === 'string') return;
      allowed++;
      const moments = [
        [from, { ...both, ...mark }],
        [move.during, { ...both, ...mark }],
        [move.during, { ...after, ...mark }],
        [move.after, after],
      ];
      for (const [current, podLabels] of moments) {
        expect(matchesSelector(current, podLabels)).toBe(true);
        expect(matchesSelector(current, stranger)).toBe(matchesSelector(from, stranger));
      }
    },
  );
  fc.assert(property, { seed: 6, numRuns: 5000 });
  expect(allowed).toBeGreaterThan(50);
});

test("a template's rules follow its own pods, and leave rules about others alone", () => {
  const spread = (labels, matchLabelKeys?) => ({
    labelSelector: { matchLabels: labels },
    matchLabelKeys,
  });
  const before = web({
    topologySpreadConstraints: [
      spread({ app: 'web' }),
      spread({ app: 'db' }),
      spread({ track: 'blue' }, ['app']),
    ],
  });
  expect(
    rewritten(before, goalOf('name=web app-')).spec.template.spec.topologySpreadConstraints,
  ).toEqual([spread({ name: 'web' }), spread({ app: 'db' }), spread({ track: 'blue' }, ['name'])]);
});

test('fields that kubetender does not know survive', () => {
  const before = web({ futureField: { kept: true } });
  before.spec.futurePolicy = 'Kept';
  expect(rewritten(before, goalOf('track=green')).spec).toMatchObject({
    futurePolicy: 'Kept',
    template: { spec: { futureField: { kept: true } } },
  });
});

test('an old revision keeps its own value of a label outside the selector', () => {
  const before = web();
  const goal = goalOf('version=2 track=green');
  const old = { ...web(), kind: 'ReplicaSet' };
  old.spec.template.metadata.labels.version = '0';
  const [{ after }] = rewriteRevisions(
    [old],
    { before, after: rewritten(before, goal) },
    targetOf(before, goal),
    goal,
  );
  expect(after.spec.template.metadata.labels).toEqual({ app: 'web', track: 'green', version: '0' });
});

test.each([
  ['name=web app-', { 'f:name': {} }],
  ['tier=front --join', { 'f:app': {}, 'f:tier': {} }],
  ['tier=front', { 'f:app': {} }],
])('after %s, the manager that applied the labels owns %j', (text, owned) => {
  const fieldsOf = (labels) => ({
    'f:spec': { 'f:selector': {}, 'f:template': { 'f:metadata': { 'f:labels': labels } } },
  });
  const before = web();
  before.metadata.managedFields = [{ manager: 'helm', fieldsV1: fieldsOf({ 'f:app': {} }) }];
  expect(renamedOwnership(before, rewritten(before, goalOf(text)))).toEqual([
    { manager: 'helm', fieldsV1: fieldsOf(owned) },
  ]);
});

test('restoring field managers keeps what others have come to own meanwhile', () => {
  const entry = (manager, ...fields) => ({
    manager,
    fieldsV1: { 'f:spec': Object.fromEntries(fields.map((field) => [field, {}])) },
  });
  const live = [entry('kubetender', 'f:a'), entry('helm', 'f:b'), entry('scaler', 'f:c')];
  expect(restoredOwnership([entry('helm', 'f:a')], live)).toEqual([
    entry('helm', 'f:a', 'f:b'),
    entry('scaler', 'f:c'),
  ]);
  expect(restoredOwnership([], [entry('kubetender', 'f:a')])).toEqual([{}]);
});

test('a wait counts as stuck from the last work done, not from the start of its step', () => {
  const start = new Date('2026-01-01T00:00:00Z');
  const now = new Date('2026-01-01T05:00:00Z');
  const going = web();
  going.metadata.deletionTimestamp = start.toISOString();
  const plan = {
    request: 'a=b',
    namespaceUid: 'n',
    workload: { before: going },
    revisions: [],
    dependents: [],
  };
  const turnAfter = (writtenAt: Date) => {
    const progress = {
      ...startOf(plan, start),
      steps: ['remove'],
      writtenAt: writtenAt.toISOString(),
    };
    const view = {
      plan,
      progress,
      namespace: { metadata: { uid: 'n' } },
      workload: going,
      revisions: [],
    };
    return decide(view, { config: parseConfig({}), now }, { holder: 'function', stays: false });
  };
  expect(turnAfter(now)).toMatchObject({ findings: [], againAt: new Date('2026-01-01T05:00:01Z') });
  expect(turnAfter(start)).toMatchObject({
    findings: [{ reason: 'RelabelStopped' }],
    againAt: new Date('2026-01-01T05:01:00Z'),
  });
});

test('the same labels in another order are the same request', () => {
  expect(goalText(goalOf('a=1 b-'))).toBe(goalText(goalOf('b- a=1')));
  expect(goalText(goalOf('a=1 b-'))).not.toBe(goalText(goalOf('a=1 b- --join')));
});

test('JSON is written as Go writes it', () => {
  expect(goJson({ b: ['<&>', null], 9: 1, 10: true, a: undefined })).toBe(
    '{"10":true,"9":1,"b":["\\u003c\\u0026\\u003e",null]}',
  );
});

test.each([
  [[], 'Name a workload'],
  [['cronjob/x', 'a=b'], 'expected KIND/NAME'],
  [['deploy/web', 'app'], 'expected KEY=VALUE or KEY-'],
  [['deploy/web', '=x'], 'expected KEY=VALUE or KEY-'],
  [['deploy/web', 'a=b c'], 'expected KEY=VALUE or KEY-'],
  [['deploy/web', `a=${'x'.repeat(64)}`], 'at most 63'],
  [['deploy/web', 'Example.com/a=b'], 'expected KEY=VALUE or KEY-'],
  [['deploy/web', 'a=1', 'a-'], 'a is given twice'],
])('the call %j is a usage error', async (words, message) => {
  await expect(parseCalls(words, {})).rejects.toMatchObject({
    name: 'UsageError',
    message: expect.stringContaining(message),
  });
});
