import * as z from 'zod';
import { protectedLabel, quarantineLabel, settingPrefix } from '../../../../events/names.ts';
import { fieldManager } from '../../kubernetes/cluster.ts';
import { groupBy } from '../../kubernetes/group-by.ts';
import { tryJson } from '../../kubernetes/json.ts';
import { Unknown, type Known } from '../../kubernetes/known.ts';
import { describe, type Manifest, type Objects } from '../../kubernetes/objects.ts';
import { defineRecord } from '../../kubernetes/records.ts';
import { termsIn, termsSchema, type Terms } from '../terms.ts';
import { exemptLabel, policyLabel } from '../volume/record.ts';
import { emptyList, globSchema, type HoldList, type ProtectedGlob } from './list.ts';

// The hold. A provisioner deletes a disk only once its volume is Released, and this admission policy
// refuses that write. Its list is state: only kubetender's code writes it, and never a manifest.

export const holdName = 'kubetender-hold';

/** An installation brings its own binding, for its chore may not make one. Either puts the policy in force. */
export const installedBindingName = 'kubetender-installed-hold';
export const bindingNames = [installedBindingName, holdName];

/** The field manager that marks a dry run as the question "would this volume be held?". */
export const proofManager = 'kubetender-proof';

/** How the policy answers that with yes. */
export const heldMessage = 'kubetender holds this volume until it is quarantined';

export type Policy = Objects['ValidatingAdmissionPolicy'];
export type Binding = Objects['ValidatingAdmissionPolicyBinding'];
type Variable = { name: string; expression: string };

const formatRecord = defineRecord('hold', z.object({ version: z.literal(1) }));

/** An expression has at most 100,000 characters. */
const charactersPerVariable = 50_000;

const resourceRules = [
  {
    apiGroups: [''],
    apiVersions: ['v1'],
    operations: ['CREATE', 'UPDATE', 'DELETE'],
    resources: ['persistentvolumes'],
  },
  {
    apiGroups: [''],
    apiVersions: ['v1'],
    operations: ['UPDATE'],
    resources: ['persistentvolumes/status'],
  },
];

/** Splits entries over as many variables as it takes. JSON is CEL too. */
function variablesFor<Entry>(
  stem: string,
  entries: Entry[],
  literalOf: (some: Entry[]) => unknown,
): Variable[] {
  const chunks: Entry[][] = [];
  let size = Infinity;
  for (const entry of entries) {
    const { length } = JSON.stringify(literalOf([entry]));
    if (size + length > charactersPerVariable) [size] = [0, chunks.push([])];
    chunks.at(-1)?.push(entry);
    size += length;
  }
  return chunks.map((some, index) => ({
    name: `${stem}${index}`,
    expression: JSON.stringify(literalOf(some)),
  }));
}

const textOfTerms = (terms: Terms): string => JSON.stringify(termsIn(terms));

/** Namespaces with the same terms share them, as the key to their names. */
function byTerms(entries: [string, Terms][]): Record<string, string[]> {
  const groups = groupBy(entries, ([, terms]) => textOfTerms(terms));
  return Object.fromEntries(
    [...groups].map(([terms, some]) => [terms, some.map(([name]) => name)]),
  );
}

function globCondition({ glob, also, except }: ProtectedGlob): string {
  const matches = (one: string): string =>
    `variables.ns.matches(${JSON.stringify(`^${one.replaceAll('?', '.').replaceAll('*', '.*')}$`)})`;
  const required = also ? [glob, also] : [glob];
  return `(${[...required.map(matches), ...except.map((one) => `!${matches(one)}`)].join(' && ')})`;
}

const anyOf = (conditions: string[]): string => `(${conditions.join(' || ') || 'false'})`;
const labelled = (labels: string): string =>
  `('${protectedLabel}' in ${labels} || '${quarantineLabel}' in ${labels})`;
const fieldOf = (object: string, path: string, none: string): string =>
  `(has(${object}.${path}) ? ${object}.${path} : ${none})`;

function listVariables({ namespaces, optedOut, globs, exemptClasses }: HoldList): Variable[] {
  const sorted = [...namespaces].sort(([one], [other]) => (one < other ? -1 : 1));
  const named = variablesFor('namespaces', sorted, byTerms);
  const out = variablesFor('optedOut', [...optedOut].sort(), (names) => names);
  const classes = variablesFor('exemptClasses', Object.entries(exemptClasses), Object.fromEntries);
  const isNamed = named.map(
    ({ name }) => `variables.${name}.exists(terms, variables.ns in variables.${name}[terms])`,
  );
  const isOut = out.map(({ name }) => `variables.ns in variables.${name}`);
  const isOfClass = classes.map(
    ({ name }) =>
      `variables.storageClass in variables.${name} && variables.createdAt >= variables.${name}[variables.storageClass]`,
  );
  const byGlob = `!variables.ns.startsWith('kube-') && ${anyOf(globs.map(globCondition))} && !${anyOf(isOut)}`;
  return [
    ...named,
    ...out,
    ...classes,
    ...variablesFor('globs', globs, (some) =>
      some.map((one) => JSON.stringify(globSchema.parse(one))),
    ),
    { name: 'isListed', expression: `variables.ns != '' && (${anyOf(isNamed)} || (${byGlob}))` },
    { name: 'isOfExemptClass', expression: anyOf(isOfClass) },
  ];
}

// A write is judged by the volume as it was, so that none can take off the label that holds it back.
const volume = 'variables.volume';
const factVariables = {
  volume: "request.operation == 'CREATE' ? object : oldObject",
  labels: fieldOf(volume, 'metadata.labels', '{}'),
  claimRef: fieldOf(volume, 'spec.claimRef', '{}'),
  ns: `'namespace' in variables.claimRef ? string(variables.claimRef['namespace']) : ''`,
  storageClass: `string(${fieldOf(volume, 'spec.storageClassName', "''")})`,
  createdAt: `string(${fieldOf(volume, 'metadata.creationTimestamp', "''")})`,
  isRetain: `${volume}.spec.persistentVolumeReclaimPolicy == 'Retain'`,
  isReleased: `has(${volume}.status) && has(${volume}.status.phase) && ${volume}.status.phase in ['Released', 'Failed']`,
  isStatus: "has(request.subResource) && request.subResource == 'status'",
  manager: `has(request.options) && request.options != null && has(request.options.fieldManager) ? string(request.options.fieldManager) : ''`,
};

const isSame = (path: string, none: string): string =>
  `${fieldOf('object', path, none)} == ${fieldOf('oldObject', path, none)}`;

const ruleVariables = {
  isExempt: `'${exemptLabel}' in variables.labels && 'uid' in variables.claimRef && variables.labels['${exemptLabel}'] == variables.claimRef['uid']`,
  isCovered: `${labelled('variables.labels')} || (!variables.isExempt && !variables.isOfExemptClass && variables.isListed)`,
  isProof: `request.dryRun && variables.manager == '${proofManager}'`,
  isEdit: "request.operation == 'UPDATE' && !variables.isStatus && !variables.isProof",
  isBorrowed: `variables.isRetain && ${labelled('variables.labels')} && '${policyLabel}' in variables.labels && variables.labels['${policyLabel}'] != 'Retain'`,
  isQuarantined: `variables.isRetain && '${quarantineLabel}' in variables.labels`,
  // Controllers write without a change too, and mean nothing by it. A server-side apply leaves its manager behind.
  isByPerson: `!request.userInfo.username.startsWith('system:') && !(variables.manager in ['kubectl-annotate', 'kubectl-label', '${fieldManager}']) && ${isSame('metadata.managedFields', '[]')}`,
};

const byHand = JSON.stringify(['kubectl-patch', 'kubectl-edit', 'kubectl-label', fieldManager]);
const keep = `${settingPrefix}keep`;

/** What is refused, by the message that says why. */
const refusals = {
  [heldMessage]: `(variables.isProof || (variables.isStatus && !variables.isRetain && !variables.isReleased && has(object.status.phase) && object.status.phase == 'Released')) && variables.isCovered`,
  [`kubetender protects this volume, and deleting it would end the undo of its PVC. If it is in use, delete its PVC instead. To give up a quarantined disk now, annotate the volume with ${settingPrefix}undo-window=0s`]:
    "request.operation == 'DELETE' && (variables.isBorrowed || (!variables.isRetain && !variables.isReleased && variables.isCovered))",
  "this write would end kubetender's protection or quarantine of the volume, as an old manifest does. If you mean that, use kubectl patch or kubectl edit": `variables.isEdit && !(variables.manager in ${byHand}) && ${labelled('variables.labels')} && (!${labelled(fieldOf('object', 'metadata.labels', '{}'))} || ((variables.isQuarantined || (variables.isRetain && variables.isReleased)) && object.spec.persistentVolumeReclaimPolicy != 'Retain'))`,
  [`this patch changes nothing: the Retain of this volume is kubetender's, and does not last. To keep the disk for good, annotate the volume with ${keep}=enabled`]: `variables.isEdit && (variables.manager == 'kubectl-patch' ? variables.isQuarantined || variables.isBorrowed : variables.isBorrowed && variables.isByPerson) && ${[
    'object.spec == oldObject.spec',
    isSame('metadata.labels', '{}'),
    isSame('metadata.annotations', '{}'),
    isSame('metadata.finalizers', '[]'),
    isSame('metadata.ownerReferences', '[]'),
    `!(has(object.metadata.annotations) && '${keep}' in object.metadata.annotations && object.metadata.annotations['${keep}'] == 'enabled')`,
  ].join(' && ')}`,
};

const named = (variables: Record<string, string>): Variable[] =>
  Object.entries(variables).map(([name, expression]) => ({ name, expression }));

export function policySpecOf(list: HoldList): NonNullable<Policy['spec']> {
  return {
    failurePolicy: 'Fail',
    matchConstraints: { resourceRules },
    variables: [...named(factVariables), ...listVariables(list), ...named(ruleVariables)],
    validations: Object.entries(refusals).map(([message, condition]) => ({
      expression: `!(${condition})`,
      message,
      reason: 'Forbidden',
    })),
  };
}

const apiVersion = 'admissionregistration.k8s.io/v1';

/** It is made empty, so that of two who make it at once neither overwrites the other's list. */
export function emptyPolicy(): Manifest {
  const manifest = {
    apiVersion,
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name: holdName },
    spec: policySpecOf(emptyList),
  };
  formatRecord.write(manifest, { version: 1 });
  return manifest;
}

/** Its own rules confine the policy to volumes, whatever is written into that. */
export const bindingSpec = {
  policyName: holdName,
  validationActions: ['Deny'],
  matchResources: { resourceRules },
};

export function bindingManifest(name: string): Manifest {
  return {
    apiVersion,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name },
    spec: bindingSpec,
  };
}

const json = <Value>(schema: z.ZodType<Value>): z.ZodType<Value> =>
  z.preprocess((text) => tryJson(String(text)), schema);
const names = z.array(z.string());

/** Throws if a variable is damaged. */
function parseList({ spec }: Policy): HoldList {
  const each = <Value>(stem: string, schema: z.ZodType<Value>): Value[] =>
    (spec?.variables ?? [])
      .filter(({ name }) => name.startsWith(stem))
      .map(({ expression }) => json(schema).parse(expression));
  const groups = each('namespaces', z.record(z.string(), names)).flatMap((one) =>
    Object.entries(one),
  );
  return {
    namespaces: new Map(
      groups.flatMap(([text, some]) => {
        const terms = json(termsSchema).parse(text);
        return some.map((name) => [name, terms] as const);
      }),
    ),
    optedOut: new Set(each('optedOut', names).flat()),
    globs: each('globs', z.array(json(globSchema))).flat(),
    exemptClasses: Object.fromEntries(
      each('exemptClasses', z.record(z.string(), z.string())).flatMap((one) => Object.entries(one)),
    ),
  };
}

export function listIn(policy: Policy): Known<HoldList> {
  const format = formatRecord.read(policy);
  const unreadable = (problem: string): Unknown =>
    new Unknown(`the list of ${describe(policy)} ${problem}`);
  if (format.state === 'unreadable') return unreadable(format.problem);
  try {
    return parseList(policy);
  } catch {
    return unreadable('is damaged');
  }
}
