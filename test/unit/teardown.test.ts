import { parseConfig } from '../../events/config/config.ts';
import { copyOf } from '../../functions/shared/kubernetes/writes.ts';
import { decide } from '../../functions/teardown/decide.ts';
import { workload } from '../support/manifests.ts';

const config = parseConfig({ teardown: { namespaces: ['preview-*'] } });
const now = new Date('2030-06-01T12:00:00Z');
const earlier = '2030-05-01T00:00:00.000Z';

function record(fields) {
  const request = { text: 'now', seenAt: now.toISOString() };
  return {
    'state.kubetender.io/teardown': JSON.stringify({ version: 1, uid: 'u', request, ...fields }),
  };
}

function object({ kind = 'Deployment', setting = 'now', replicas = 2, status = {}, ...metadata }) {
  const made = copyOf(workload(kind, 'preview-1', 'web', { replicas }));
  const request = setting === null ? {} : { 'kubetender.io/teardown': setting };
  Object.assign(made.metadata, {
    uid: 'u',
    generation: 5,
    creationTimestamp: '2030-05-31T00:00:00Z',
    ...metadata,
    annotations: { ...request, ...metadata.annotations },
  });
  return { ...made, status: { observedGeneration: 5, ...status } };
}

function outcomeOf(options, { view = {}, context = {}, order = undefined } = {}) {
  const empty = {
    key: { name: 'web' },
    replicaSets: [],
    pods: [],
    claims: [],
    belongings: [],
    revisions: [],
  };
  const step = decide(
    { ...empty, workload: object(options), ...view },
    { config, now, ...context },
    order,
  );
  const reasons = [...step.actions, ...step.findings].map(({ reason }) => reason);
  return [...reasons, ...(step.waitsFor ? ['waits'] : [])].join(' ');
}

const copied = (text) => record({ uid: 'other', request: { text, seenAt: earlier } });

test.each([
  ['now', {}, 'ScaledToZero'],
  ['NOW with spaces', { setting: ' NOW ' }, 'ScaledToZero'],
  ['a time that has come', { setting: '2030-06-01T13:00:00+02:00' }, 'ScaledToZero'],
  ['a near time', { setting: '2030-06-01T13:00:00Z' }, 'TeardownRecorded TeardownImminent'],
  ['a far time', { setting: '2031-01-01T00:00:00Z' }, 'TeardownRecorded TeardownScheduled'],
  ['a duration shorter than its age', { setting: '1d' }, 'TeardownRecorded TeardownScheduled'],
  ['a time before its creation', { setting: earlier }, 'StaleTeardown'],
  [
    'a duration that ran out in a backup',
    { setting: '7d', annotations: copied('7d') },
    'StaleTeardown',
  ],
  [
    'a duration that still runs in a backup',
    { setting: '90d', annotations: copied('90d') },
    'TeardownRecorded TeardownScheduled',
  ],
  ['a new value after a restore', { annotations: copied('7d') }, 'ScaledToZero'],
  ['no setting', { setting: null }, ''],
  ['false', { setting: 'false' }, ''],
  ['true', { setting: 'true' }, 'InvalidSetting'],
  ['a date without a time', { setting: '2030-06-01' }, 'InvalidSetting'],
  ['a namespace that is not listed', { namespace: 'shop' }, 'TeardownRefused'],
  ['a controller', { ownerReferences: [{ controller: true }] }, 'TeardownRefused'],
  ['Argo CD', { labels: { 'argocd.argoproj.io/instance': 'web' } }, 'TeardownRefused'],
  ['Flux', { labels: { 'kustomize.toolkit.fluxcd.io/name': 'web' } }, 'TeardownRefused'],
  ['a DaemonSet', { kind: 'DaemonSet' }, 'WorkloadStopped'],
  ['a revision', { kind: 'ReplicaSet', labels: { 'pod-template-hash': 'a' } }, ''],
  ['a pause', { annotations: { 'kubetender.io/paused': 'true' } }, ''],
  ['a record of a later version', { annotations: record({ version: 2 }) }, 'UnreadableRecord'],
  ['a duration that its controller has not seen', { setting: '7d', generation: 6 }, 'waits'],
  ['a change that its controller has not seen', { generation: 6 }, 'waits'],
])('a request with %s', (_, options, expected) => {
  expect(outcomeOf(options)).toBe(expected);
});

describe('a workload at 0 replicas', () => {
  const stop = { phase: 'stopping', by: 'setting', since: now.toISOString(), replicas: 2 };
  const stopped = { replicas: 0, annotations: record({ stop }) };
  const revision = (options) => ({ replicaSets: [object({ replicas: 0, ...options })] });
  const pod = (owner, metadata = {}, status = {}) => ({
    pods: [
      {
        metadata: {
          name: 'web-a-1',
          labels: { 'pod-template-hash': 'a' },
          ownerReferences: [{ controller: true, name: owner }],
          ...metadata,
        },
        status,
      },
    ],
  });

  test.each([
    ['nothing left', {}, {}, 'WorkloadDeleted'],
    ['a scale-down that is not yet observed', { generation: 6 }, {}, 'waits'],
    ['replicas in its status', { status: { replicas: 1 } }, {}, 'waits'],
    [
      'a pod of a pruned ReplicaSet whose name was cut short',
      { name: 'w'.repeat(253) },
      pod(`${'w'.repeat(251)}-a`),
      'waits',
    ],
    ['a ReplicaSet that has not yet seen it', {}, revision({ generation: 6 }), 'waits'],
    ['a ReplicaSet that is still scaled up', {}, revision({ replicas: 1 }), 'waits'],
    ['a terminating pod', {}, pod('web-a', { deletionTimestamp: now.toISOString() }), 'waits'],
    ['an evicted pod', {}, pod('web-a', {}, { phase: 'Failed' }), 'WorkloadDeleted'],
    ["another workload's pod", {}, pod('api-a'), 'WorkloadDeleted'],
    ['its setting removed', { setting: null }, {}, 'TeardownCancelled'],
    ['its setting unreadable', { setting: 'soon' }, {}, 'InvalidSetting'],
    ['its namespace no longer listed', { namespace: 'shop' }, {}, 'TeardownRefused'],
  ])('with %s', (_, options, view, expected) => {
    expect(outcomeOf({ ...stopped, ...options }, { view })).toBe(expected);
  });

  test('is reported when its controller does nothing for long', () => {
    const context = { now: new Date('2030-06-01T13:00:00Z') };
    expect(outcomeOf(stopped, { view: pod('web-a'), context })).toBe('TeardownStalled waits');
  });

  test('is not deleted on the word of a record that names the command', () => {
    const annotations = record({ stop: { ...stop, by: 'command' } });
    expect(outcomeOf({ replicas: 0, setting: null, annotations })).toBe('');
  });

  test('is left alone while its ledger entry is of a later version', () => {
    expect(outcomeOf(stopped, { context: { memory: { version: 2 } } })).toBe('UnreadableRecord');
  });
});

test("the command's order does not reach a workload made again under the same name", () => {
  const outcomes = ['u', 'earlier'].map((uid) => outcomeOf({ setting: null }, { order: { uid } }));
  expect(outcomes).toEqual(['ScaledToZero', '']);
});

test('a survey reports a teardown that is due', () => {
  expect(outcomeOf({}, { context: { survey: true } })).toBe('ScaledToZero TeardownImminent');
});
