import * as z from 'zod';
import { durationExamples, minute, parseDuration } from '../duration.ts';
import { choreNames, routes, withBroughtChores } from '../routing.ts';
import { awsSchema } from './aws.ts';
import { claimsSchema } from './claims.ts';
import { clusterSchema } from './clusters.ts';
import { defaultsSchema, namespaceDefaultsSchema, namespaceGlob } from './defaults.ts';
import { imageFieldsSchema } from './image-fields.ts';
import { registriesSchema } from './registries.ts';

/** The one schema behind `--config`, `cdk.json` and the construct. Its output is valid input. */
export const configSchema = z.strictObject({
  $schema: z.string().optional(),
  name: z
    .string()
    .regex(/^[a-z][a-z0-9-]{0,23}$/, 'expected up to 24 lower-case letters, digits and dashes')
    .default('kubetender')
    .describe('Tells apart the installations that share an AWS account'),
  clusters: z
    .array(clusterSchema)
    .refine(
      (clusters) => new Set(clusters.map(({ name }) => name)).size === clusters.length,
      'two clusters have the same name',
    )
    .default([]),
  chores: z
    .array(z.enum(choreNames))
    .refine((chores) => new Set(chores).size === chores.length, 'a chore is listed twice')
    .overwrite(withBroughtChores)
    .default(choreNames.filter((chore) => routes[chore].core)),
  defaults: defaultsSchema.default({}),
  namespaceDefaults: namespaceDefaultsSchema.default({}),
  dryRun: z.boolean().default(false).describe('Report what would be done, and write nothing'),
  sweepInterval: z
    .string()
    .refine(
      (text) => (parseDuration(text) ?? 0) >= minute,
      `expected ${durationExamples}, at least 1m`,
    )
    .default('1h'),
  rollouts: z
    .strictObject({
      perNamespace: z.int().min(1).default(3),
      perCluster: z.int().min(1).max(1000).default(10),
    })
    .prefault({})
    .describe('How many rollouts that kubetender started may be under way at once'),
  registries: registriesSchema.prefault({}),
  imageFields: imageFieldsSchema.optional(),
  claims: claimsSchema.prefault({}),
  teardown: z
    .strictObject({
      namespaces: z
        .array(namespaceGlob)
        .default([])
        .describe('Where the teardown annotation is obeyed: names or globs'),
      deleteNamespaces: z
        .boolean()
        .default(false)
        .describe('Obey it on those Namespaces themselves, and grant the right to delete them'),
    })
    .prefault({}),
  aws: awsSchema.prefault({}),
});

export type Config = z.output<typeof configSchema>;
export type ConfigInput = z.input<typeof configSchema>;

export class ConfigError extends Error {
  override name = 'ConfigError';
}

/** Not zod's `toDotPath`: any use of `z.core` brings all its locales into every bundle. */
function fieldOf(path: PropertyKey[]): string {
  return path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`))
    .join('')
    .replace(/^\./, '');
}

/** Not `chores`, which could then mean none or the default ones. */
function isEmptySection(issue: z.ZodError['issues'][number]): boolean {
  const isSection =
    issue.code === 'invalid_type' && ['object', 'array', 'record'].includes(issue.expected);
  return (
    isSection &&
    issue.input === null &&
    typeof issue.path.at(-1) === 'string' &&
    issue.path[0] !== 'chores'
  );
}

/** YAML reads a section whose lines are all commented out as null. It counts as left out. */
function withoutEmptySections(input: unknown): unknown {
  const empty = configSchema
    .safeParse(input, { reportInput: true })
    .error?.issues.filter(isEmptySection);
  if (!empty?.length) return input;
  const copy = structuredClone(input) as object;
  for (const { path } of empty) {
    const holder = path
      .slice(0, -1)
      .reduce((inner, key) => Reflect.get(inner, key) as object, copy);
    Reflect.deleteProperty(holder, path.at(-1) ?? '');
  }
  return copy;
}

/** YAML reads a key without a value as null, of which zod says "Invalid input". */
function wordsForEmpty({ input }: { input?: unknown }): string | undefined {
  return input === null ? 'has no value. Give it one, or remove the line' : undefined;
}

/** Validates a configuration. The error names `source` and each field that is wrong. */
export function parseConfig(input: unknown, source = 'the configuration'): Config {
  const result = configSchema.safeParse(withoutEmptySections(input), { error: wordsForEmpty });
  if (result.success) return result.data;
  const problems = result.error.issues.map(
    ({ path, message }) => `\n  ${fieldOf(path) || '(top level)'}: ${message}`,
  );
  throw new ConfigError(`Cannot use ${source}:${problems.join('')}`);
}

/** The configuration as it applies to one cluster: it names no other, and `dryRun` is settled. */
export function configForCluster(config: Config, cluster: string): Config {
  const clusters = config.clusters.filter(({ name }) => name === cluster);
  return { ...config, clusters, dryRun: config.dryRun || clusters[0]?.dryRun === true };
}
