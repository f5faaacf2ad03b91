// What the Helm chart takes from the code: its version, its values' schema, and what
// `kubetender manifests` prints for each chore. The templates join those that `config` lists.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { configSchema, parseConfig } from '../../events/config/config.ts';
import { severities } from '../../events/reasons/reason.ts';
import { choreNames, type ChoreName } from '../../events/routing.ts';
import { installationLabel } from '../../functions/install/index.ts';
import type { Manifest } from '../../functions/shared/kubernetes/objects.ts';
import { installedBindingName } from '../../functions/shared/storage/hold/policy.ts';
import { endHoldsManifests, successName, withoutAws } from '../cluster/in-cluster.ts';
import { release } from '../cluster/installation.ts';
import { clusterManifests } from '../cluster/manifests.ts';

/** Stand where the templates put the configuration's own lists. */
const placeholders = { customUser: 'custom.users.invalid', namespaces: 'teardown-namespaces' };

/** The templates write these themselves, from more values than `manifests` has flags. */
const ownKinds = ['Namespace', 'ConfigMap', 'ServiceAccount', 'Deployment'];

function objectsFor(chores: ChoreName[], deleteNamespaces = false): Manifest[] {
  const config = parseConfig({
    chores,
    claims: { customUsers: [placeholders.customUser] },
    teardown: { namespaces: [placeholders.namespaces], deleteNamespaces },
  });
  return clusterManifests({
    cluster: 'any',
    config: withoutAws(config),
    pod: { image: 'any' },
  }).filter(({ kind }) => !ownKinds.includes(kind));
}

const without = (all: Manifest[], known: Manifest[]): Manifest[] =>
  all.filter((one) => !known.some((other) => isDeepStrictEqual(one, other)));

/** What these chores add to `known`, and what `teardown.deleteNamespaces` adds to that. */
function partFor(chores: ChoreName[], known: Manifest[]): object {
  const always = without(objectsFor(chores), known);
  const rest = without(objectsFor(chores, true), [...known, ...always]);
  return { always, toDeleteNamespaces: rest };
}

function objects(): object {
  const common = [...objectsFor([]), ...objectsFor([], true)];
  return {
    installationLabel,
    placeholders,
    holdBinding: installedBindingName,
    successName,
    defaultChores: parseConfig({}).chores,
    parts: {
      hook: { always: endHoldsManifests() },
      common: partFor([], []),
      ...Object.fromEntries(choreNames.map((chore) => [chore, partFor([chore], common)])),
    },
  };
}

const text = z.string();
const labels = z.record(text, text);
const anyObject = z.looseObject({});
const some = (shape: z.ZodRawShape): z.ZodType => z.strictObject(shape).partial();
const secret = some({ name: text, key: text.min(1) });

const valuesSchema = some({
  // Helm passes this to a chart that another one depends on.
  global: anyObject,
  image: some({
    repository: text,
    tag: z.union([text, z.int()]),
    digest: text.regex(/^(sha256:[0-9a-f]{64})?$/),
    pullPolicy: z.enum(['', 'Always', 'IfNotPresent', 'Never']),
    pullSecrets: z.array(text),
  }),
  clusterName: text.min(1),
  config: configSchema.omit({ aws: true, clusters: true }),
  notifications: some({
    slackSecret: secret,
    webhookSecret: secret,
    severity: z.enum(severities),
    actions: z.boolean(),
  }),
  resources: anyObject,
  tolerations: z.array(anyObject),
  nodeSelector: labels,
  affinity: anyObject,
  priorityClassName: text,
  podAnnotations: labels,
  env: z.array(anyObject),
  volumes: z.array(anyObject),
  volumeMounts: z.array(anyObject),
  serviceMonitor: some({ enabled: z.boolean(), labels }),
  alerts: some({ enabled: z.boolean(), labels }),
});

/** By their paths in `infra/chart/`. */
export function generatedChartFiles(): Record<string, string> {
  const chart = [
    '# Written by `npm run docs`, as are values.schema.json and files/objects.json.',
    'apiVersion: v2',
    'name: kubetender',
    "description: Protects a cluster's disks, pins its images and looks after its claims",
    `version: ${release}`,
    `appVersion: ${release}`,
    "kubeVersion: '>=1.30.0-0'",
  ];
  const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;
  return {
    'Chart.yaml': `${chart.join('\n')}\n`,
    'values.schema.json': json(z.toJSONSchema(valuesSchema, { io: 'input', target: 'draft-7' })),
    // One object a line.
    'files/objects.json': json(objects()).replace(/\n {9,}|\n {8}(?=\})/g, ''),
  };
}
