import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { precautionFor } from '../../infra/cli/operations/restore/namespace/precautions.ts';
import { settings } from '../support/manifests.ts';

const made = (uid, creationTimestamp, values = {}) => ({
  uid,
  creationTimestamp,
  annotations: settings(values),
});
const namespaceWith = (values) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name: 'shop', ...made('ns', '2030-01-01', values) },
});
const setWith = (values, policy = 'Retain', uid = 'db', createdAt = '2030-01-02') => ({
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  metadata: { name: 'db', namespace: 'shop', ...made(uid, createdAt, values) },
  spec: {
    volumeClaimTemplates: [{ metadata: { name: 'data' } }],
    persistentVolumeClaimRetentionPolicy: { whenDeleted: policy, whenScaled: policy },
  },
});
const record = (terms, name = 'data-db-0') => ({
  claim: { name },
  ...{ undoWindow: 7 * day, protectedBy: 'namespace', windowBy: 'defaults', ...terms },
});

/** By default, of an object that went with its namespace, whose last moment was read. */
function precaution(object, situation = {}) {
  const { isExact = true, isFormer = true, namespace = {}, lives = !isFormer } = situation;
  const { namesakes = [], others = [], claims = [], records = [], listed, config = {} } = situation;
  const copy = {
    namespace: namespaceWith(namespace),
    summary: { isExact, createdAt: '2030-01-01' },
  };
  const { retained, doubted } = precautionFor(object, object, {
    source: { former: copy, own: lives ? copy : undefined, others },
    present: new Set(),
    namesakes: [{ object, isExact, isFormer }, ...namesakes.map((one) => ({ object: one }))],
    restorable: {
      claims: new Map(claims.map((name) => [name, { metadata: { name } }])),
      records,
      listed,
    },
    config: parseConfig(config),
  });
  return [...retained, ...doubted];
}

const both = ['whenDeleted', 'whenScaled'];
const collecting = { 'collect-claims': 'when-scaled' };
const armed = setWith(collecting, 'Delete');
const disarmed = [...both, 'collect-claims=when-scaled'];

test.each([
  ["it is from its namespace's last moment", {}, []],
  ['the history had its own delete', { isFormer: false }, []],
  ['an older set had its name', { namesakes: [setWith({}, 'Retain', 'old', '2029')] }, []],
  ["another set's claim lives", { isFormer: false, claims: ['data-cache-0'] }, []],
  ['a claim of it lives', { isFormer: false, claims: ['data-db-3'] }, both],
  ['it is only as last seen', { isExact: false }, disarmed],
  ['a newer set had its name', { namesakes: [setWith({}, 'Retain', 'new', '2031')] }, disarmed],
  ['its namespace lives again', { lives: true }, disarmed],
  ['its namespace has lived again', { others: [{ createdAt: '2031' }] }, disarmed],
])('what removes claims, of a set, if %s', (_, situation, expected) => {
  expect(precaution(armed, situation)).toEqual(expected);
});

const deployment = (values) => ({ ...setWith(values), kind: 'Deployment' });
const previews = { namespaceDefaults: { 'sh*': { teardown: '7d' } } };

test.each([
  ['a harmless set', setWith({ 'protect-claims': 'enabled' }), {}, []],
  ['a set that inherits', setWith({}), { namespace: collecting }, ['collect-claims=when-scaled']],
  ['a set that opts out', setWith({ 'collect-claims': 'disabled' }), { namespace: collecting }, []],
  ['a Deployment', deployment({ teardown: '2h' }), { namespace: collecting }, ['teardown=2h']],
  [
    'a set that only the list holds',
    setWith({ 'protect-claims': 'disabled' }),
    { listed: record({}) },
    ['protect-claims=disabled'],
  ],
  ['a harmless Namespace', namespaceWith({ 'undo-window': '30d' }), {}, []],
  ['a Namespace', namespaceWith(collecting), {}, ['collect-claims=when-scaled']],
  ['a Namespace that inherits', namespaceWith({}), { config: previews }, ['teardown=7d']],
])('what is doubted of %s from an old copy', (_, object, situation, expected) => {
  expect(precaution(object, { isExact: false, ...situation })).toEqual(expected);
});

test.each([
  [setWith, 'protect-claims', 'disabled', record({}), true],
  [setWith, 'protect-claims', 'disabled', record({ protectedBy: 'claim' }), false],
  [setWith, 'protect-claims', 'disabled', record({}, 'data-cache-0'), false],
  [setWith, 'keep', 'disabled', record({ keptBy: 'set' }), true],
  [setWith, 'keep', 'disabled', record({}), false],
  [setWith, 'undo-window', '1h', record({}), true],
  [setWith, 'undo-window', '7d', record({}), false],
  [namespaceWith, 'undo-window', '7d', record({ undoWindow: 30 * day }), true],
  [namespaceWith, 'undo-window', '7d', record({ undoWindow: 30 * day, windowBy: 'set' }), false],
  [namespaceWith, 'protect-claims', 'disabled', record({ protectedBy: undefined }), false],
])(
  "a word that is weaker than a disk's record is doubted: case %#",
  (objectWith, key, text, one, is) => {
    expect(precaution(objectWith({ [key]: text }), { records: [one] })).toEqual(
      is ? [`${key}=${text}`] : [],
    );
  },
);
