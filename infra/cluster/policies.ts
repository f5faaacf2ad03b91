import type { Config } from '../../events/config/config.ts';
import {
  installNamespace,
  journalPrefix,
  protectedLabel,
  quarantineLabel,
  userOf,
} from '../../events/names.ts';
import { journalNamespaceLabel } from '../../functions/shared/chores/journals.ts';
import { copyLabel } from '../../functions/shared/copies/entry.ts';
import { copyPrefix, copyType } from '../../functions/shared/copies/store.ts';
import type { Manifest } from '../../functions/shared/kubernetes/objects.ts';
import { clusterLedger, ledgerOf } from '../../functions/shared/runtime/ledger.ts';
import { guardRecord } from '../../functions/shared/storage/claim/guard.ts';
import { teardownRecord } from '../../functions/teardown/index.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';

interface Policy {
  name: string;
  /** By API group. */
  resources: Record<string, string[]>;
  namespaceSelector?: object;
  /** The requests that it is for, in CEL. By default, the functions' own. */
  only?: string;
  operations?: string[];
  variables?: Record<string, string>;
  /** What must hold, in CEL, by the message that refuses a write. */
  demands: Record<string, string>;
}

const isUser = (functionName: string): string =>
  `request.userInfo.username == '${userOf(functionName)}'`;

/**
 * RBAC cannot limit `create` by name. Without this any chore could write a journal, and so borrow
 * relabel's rights, or rewrite the configuration that administrators' commands obey.
 */
const home: Policy = {
  name: 'kubetender-home',
  resources: { '': ['configmaps'] },
  namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': installNamespace } },
  variables: {
    written: 'object != null ? object : oldObject',
    name: 'variables.written.metadata.name',
    isLedger: `variables.name == '${clusterLedger}' || variables.name.startsWith('${ledgerOf('')}')`,
    // Sweeps find journals by their label, whatever they are called.
    posesAsJournal: `has(variables.written.metadata.labels) && '${journalNamespaceLabel}' in variables.written.metadata.labels`,
    isOwnJournal: `${isUser('relabel')} && variables.name.startsWith('${journalPrefix}')`,
  },
  demands: {
    'a chore may write only ledgers here, and relabel its journals':
      '(variables.isLedger && !variables.posesAsJournal) || variables.isOwnJournal',
  },
};

/** With any other type, `protect-objects` could have a service account's token written into a Secret, and list it. */
const copies: Policy = {
  name: 'kubetender-copies',
  resources: { '': ['secrets'] },
  variables: { written: 'object != null ? object : oldObject' },
  demands: {
    'a chore may write no Secret but a copy of a namespace': `variables.written.type == '${copyType}' && variables.written.metadata.name.startsWith('${copyPrefix}') && '${copyLabel}' in variables.written.metadata.?labels.orValue({})`,
  },
};

function deletedOnlyBy(functionName: string, resource: string): string {
  return `request.operation != 'DELETE' || request.resource.resource != '${resource}' || ${isUser(functionName)}`;
}

/**
 * A ClusterRole cannot leave out a namespace, and changing an object's owners takes `delete` on
 * it. This takes back what RBAC has to grant and no chore uses.
 */
const limits: Policy = {
  name: 'kubetender-limits',
  resources: {
    '': ['pods', 'persistentvolumeclaims', 'replicationcontrollers', 'services', 'configmaps'],
    apps: ['deployments', 'statefulsets', 'daemonsets', 'replicasets', 'controllerrevisions'],
    batch: ['cronjobs', 'jobs'],
    autoscaling: ['horizontalpodautoscalers'],
    policy: ['poddisruptionbudgets'],
    'networking.k8s.io': ['networkpolicies'],
  },
  demands: {
    'no chore may write in a kube-* namespace': "!request.namespace.startsWith('kube-')",
    'only collect-claims may delete a claim': deletedOnlyBy(
      'collect-claims',
      'persistentvolumeclaims',
    ),
    'only teardown may delete a pod': deletedOnlyBy('teardown', 'pods'),
    'no chore may delete what only belongs to a workload': `request.operation != 'DELETE' || request.namespace == '${installNamespace}' || request.resource.group in ['apps', 'batch'] || request.resource.resource in ['pods', 'persistentvolumeclaims', 'replicationcontrollers']`,
  },
};

/** RBAC cannot tell one field from another. */
const volumes: Policy = {
  name: 'kubetender-volumes',
  resources: { '': ['persistentvolumes'] },
  demands: {
    'teardown may only protect a volume': `!(${isUser('teardown')}) || (object.spec.?claimRef == oldObject.spec.?claimRef && object.spec.persistentVolumeReclaimPolicy in ['Retain', string(oldObject.spec.persistentVolumeReclaimPolicy)] && has(object.metadata.labels) && ('${protectedLabel}' in object.metadata.labels || '${quarantineLabel}' in object.metadata.labels))`,
  },
};

/** The garbage collector at once deletes a claim whose only owner is a Namespace of another UID. */
const guards: Policy = {
  name: 'kubetender-guards',
  resources: { '': ['persistentvolumeclaims'] },
  operations: ['CREATE', 'UPDATE'],
  variables: {
    had: 'oldObject == null ? [] : oldObject.metadata.?ownerReferences.orValue([]).map(owner, owner.uid)',
  },
  only: `'${guardRecord.annotation}' in object.metadata.?annotations.orValue({})`,
  demands: {
    "this PVC would be deleted at once, for its manifest has kubetender's guard from an earlier namespace or another cluster. Take ownerReferences out of it":
      "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Namespace' && owner.name == request.namespace && owner.uid != dyn(namespaceObject.metadata).uid && !(owner.uid in variables.had))",
  },
};

/** RBAC has no globs, and cannot tell one field from another. */
function expiry({ teardown }: Config): Policy {
  const globs = teardown.namespaces.map((glob) => glob.replaceAll('?', '.').replaceAll('*', '.*'));
  const only = (demand: string): string => `!(${isUser('teardown')}) || (${demand})`;
  const mapOf = (object: string, field: string): string =>
    `${object}.metadata.?${field}.orValue({})`;
  const keeps = (one: string, other: string): string =>
    `${mapOf(one, 'annotations')}.all(key, key == '${teardownRecord.annotation}' || ${mapOf(other, 'annotations')}[?key] == optional.of(${one}.metadata.annotations[key]))`;
  const same = (path: string): string => `object.${path} == oldObject.${path}`;
  return {
    name: 'kubetender-expiry',
    resources: { '': ['namespaces'] },
    demands: {
      'teardown may touch only the namespaces that teardown.namespaces lists': only(
        `request.name.matches('^(${globs.join('|')})$') && !(request.name in ['default', '${installNamespace}']) && !request.name.startsWith('kube-')`,
      ),
      'teardown may change only its own record on a namespace': only(
        `object == null || (${[same('metadata.?labels'), same('metadata.?ownerReferences'), same('metadata.?finalizers'), keeps('object', 'oldObject'), keeps('oldObject', 'object')].join(' && ')})`,
      ),
    },
  };
}

/** Conditions merge by name, so another name would stay beside this one in a policy that Helm takes over. */
const byAFunction = {
  name: 'by-a-function',
  expression: `request.userInfo.username.startsWith('${userOf('')}')`,
};

function manifestsOf({
  name,
  resources,
  namespaceSelector,
  only,
  operations = ['CREATE', 'UPDATE', 'DELETE'],
  variables,
  demands,
}: Policy): Manifest[] {
  const resourceRules = Object.entries(resources).map(([group, names]) => ({
    apiGroups: [group],
    apiVersions: ['*'],
    resources: names,
    operations,
  }));
  const spec = {
    failurePolicy: 'Fail',
    matchConstraints: { namespaceSelector, resourceRules },
    matchConditions: [only ? { name: 'applies', expression: only } : byAFunction],
    variables:
      variables &&
      Object.entries(variables).map(([key, expression]) => ({ name: key, expression })),
    validations: Object.entries(demands).map(([message, expression]) => ({
      expression,
      message,
      reason: 'Forbidden',
    })),
  };
  return [
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata: { name }, spec },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata: { name },
      spec: { policyName: name, validationActions: ['Deny'] },
    },
  ];
}

/** Admission policies that hold the functions' users to what RBAC cannot express, and one for copies of guarded claims. */
export function policyManifests(config: Config): Manifest[] {
  const expiring = config.teardown.deleteNamespaces ? [expiry(config)] : [];
  const tearing = config.chores.includes('teardown') ? [volumes] : [];
  const copying = config.chores.includes('protect-objects') ? [copies] : [];
  return [home, limits, guards, ...copying, ...tearing, ...expiring].flatMap(manifestsOf);
}
