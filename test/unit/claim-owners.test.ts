import { isTemporary, mayGoWithPod } from '../../functions/shared/storage/claim/owners.ts';

const ownedBy = (kind, name) => ({
  apiVersion: 'v1',
  ...{ kind, name, uid: 'owner', controller: true, blockOwnerDeletion: true },
});
const made = { 'f:spec': { 'f:accessModes': {} } };
const bound = { 'f:metadata': { 'f:annotations': { 'f:pv.kubernetes.io/bind-completed': {} } } };
const claimOf = (owner, managedFields?) => ({
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'etl-data', ownerReferences: [owner], managedFields },
});

test.each([
  ['the controller manager', [{ manager: 'kube-controller-manager', fieldsV1: made }], true],
  ['one of another name', [{ manager: 'k3s', fieldsV1: { ...made, ...bound } }], true],
  [
    'an operator',
    [
      { manager: 'operator', fieldsV1: made },
      { manager: 'kube-controller-manager', fieldsV1: bound },
    ],
    false,
  ],
])('whether a claim named after its pod is ephemeral, if %s made it', (_, writers, expected) => {
  expect(isTemporary(claimOf(ownedBy('Pod', 'etl'), writers))).toBe(expected);
});

test.each([
  ['StatefulSet', true],
  ['ConfigMap', true],
  ['Namespace', false],
])('whether a claim that a %s owns could go with a pod', (kind, expected) => {
  expect(mayGoWithPod(claimOf(ownedBy(kind, 'other')))).toBe(expected);
});
