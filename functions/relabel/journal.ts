import { createHash } from 'node:crypto';
import * as z from 'zod';
import { objectRefSchema, type ObjectRef } from '../../events/bus.ts';
import { installNamespace, journalPrefix } from '../../events/names.ts';
import { journalNamespaceLabel, journalWorkloadAnnotation } from '../shared/chores/journals.ts';
import type { ConfigMap, LabelSelector, Manifest, Metadata } from '../shared/kubernetes/objects.ts';
import { parseRecord, type Reading } from '../shared/kubernetes/records.ts';
import type { Write } from '../shared/kubernetes/writes.ts';
import { editsSchema } from './labels.ts';
import { relabelKinds, type Revision, type Subject } from './objects.ts';

/** Checks an object's outline and passes it on whole, so that no unknown field is lost. */
function whole<Value>(outline: z.ZodType): z.ZodType<Value> {
  return z.custom<Value>((value) => outline.safeParse(value).success);
}

const metadata = z.object({ name: z.string(), namespace: z.string(), uid: z.string() });
const subject = whole<Subject>(
  z.object({
    kind: z.enum(relabelKinds),
    metadata,
    spec: z.object({ selector: z.object({}), template: z.object({}) }),
  }),
);
const revision = whole<Revision>(
  z.object({ kind: z.enum(['ReplicaSet', 'ControllerRevision']), metadata }),
);
const selector = whole<LabelSelector>(z.object({}));

export const dependentKinds = ['Service', 'PodDisruptionBudget', 'NetworkPolicy'] as const;

const dependentSchema = z.object({
  object: objectRefSchema.extend({ kind: z.enum(dependentKinds) }),
  managedFields: whole<Metadata['managedFields']>(z.array(z.object({}))),
  /** Each selector that moves. `during` matches the pods all through their change. */
  moves: z.array(
    z.object({ path: z.array(z.string()), before: selector, during: selector, after: selector }),
  ),
});

/** A claim of a StatefulSet or of the workload's pods, or anything else that the workload or one of its revisions owns. */
const belongingSchema = z.object({
  object: objectRefSchema,
  apiVersion: z.string(),
  resource: z.string(),
  owners: z.array(
    z.object({
      apiVersion: z.string(),
      kind: z.string(),
      name: z.string(),
      controller: z.boolean().optional(),
      blockOwnerDeletion: z.boolean().optional(),
    }),
  ),
  /** Its Namespace owned it already, and stays an owner. */
  hadGuard: z.boolean().optional(),
  /** Set for the claims that the set's claim templates name. */
  claimEdits: editsSchema.optional(),
});

const planSchema = z.object({
  version: z.literal(1),
  id: z.string(),
  /** What was asked for, so that running the same command again can be told from another. */
  request: z.string(),
  namespaceUid: z.string(),
  workload: z.object({ before: subject, after: subject }),
  revisions: z.array(z.object({ before: revision, after: revision.optional() })),
  edits: editsSchema,
  /** By UID, the pods whose labels differed from their template's in an edited key. */
  podEdits: z.record(z.string(), editsSchema),
  belongings: z.array(belongingSchema),
  dependents: z.array(dependentSchema),
  /** Milliseconds for the network plugin to catch up, which it does not report. */
  policyDelay: z.number(),
});

const stepNames = [
  'protect',
  'remove',
  'add-labels',
  'bridge-dependents',
  'set-labels',
  'move-dependents',
  'create',
  'restore-policy',
  'release',
] as const;

const side = z.enum(['before', 'after']);

const progressSchema = z.object({
  version: z.literal(1),
  /** Counts the writes to the journal. */
  turn: z.number(),
  writtenAt: z.iso.datetime(),
  /** Where the work leads: `before` in a rollback. */
  side,
  /** Those that remain, the current one first. */
  steps: z.array(z.enum(stepNames)),
  /** When the current step began. */
  began: z.object({ turn: z.number(), at: z.iso.datetime() }),
  /** By UID, what this relabel has created. Their marks come off before the journal goes. */
  made: z.record(z.string(), side),
  /** What is switched off in the workload that it makes, for that may have been withdrawn meanwhile. */
  disarming: z
    .object({
      retained: z.array(z.enum(['whenDeleted', 'whenScaled'])),
      doubted: z.array(z.string()),
    })
    .optional(),
  /** Why the relabel, or its rollback, was called off. */
  givenUp: z.string().optional(),
  lease: z.object({ holder: z.string(), until: z.iso.datetime() }).optional(),
});

export type Plan = z.infer<typeof planSchema>;
export type Progress = z.infer<typeof progressSchema>;
export type StepName = (typeof stepNames)[number];
export type Dependent = z.infer<typeof dependentSchema>;
export type Belonging = z.infer<typeof belongingSchema>;

/** A resize is a relabel that changes no label, and whose new set has other claim templates. */
export type Work = 'relabel' | 'resize';

export function workOf({ request }: Plan): Work {
  return request.startsWith('resize ') ? 'resize' : 'relabel';
}

export interface Journal {
  stored: ConfigMap;
  plan: Plan;
  progress: Progress;
}

/** A workload has one possible journal, so that creating it decides between two commands. */
export function journalKeyOf({ kind, namespace, name }: ObjectRef): ObjectRef {
  const hash = createHash('sha256').update(`${kind}/${namespace}/${name}`).digest('hex');
  const readable = `${namespace}-${name}`.replaceAll('.', '-').slice(0, 100);
  return {
    kind: 'ConfigMap',
    namespace: installNamespace,
    name: `${journalPrefix}${readable}-${hash.slice(0, 10)}`,
  };
}

export function journalManifest(plan: Plan, progress: Progress): Manifest {
  const { kind, metadata } = plan.workload.before;
  const { name, namespace = '' } = metadata;
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: {
      name: journalKeyOf({ kind, namespace, name }).name,
      namespace: installNamespace,
      labels: { [journalNamespaceLabel]: namespace },
      annotations: { [journalWorkloadAnnotation]: `${kind}/${name}` },
    },
    data: { 'plan.json': JSON.stringify(plan), 'progress.json': JSON.stringify(progress) },
  };
}

export function parseJournal(stored: ConfigMap | undefined): Reading<Journal> {
  if (!stored) return { state: 'absent' };
  const plan = parseRecord(stored.data?.['plan.json'] ?? '', planSchema);
  const progress = parseRecord(stored.data?.['progress.json'] ?? '', progressSchema);
  if (plan.state !== 'present') return plan;
  if (progress.state !== 'present') return progress;
  return { state: 'present', value: { stored, plan: plan.value, progress: progress.value } };
}

/** Guarded like every write, so that of two workers only one can take a lease or end a step. */
export function record({ stored, progress }: Journal, change: Partial<Progress>, now: Date): Write {
  const turn = progress.turn + 1;
  const began = change.steps ? { turn, at: now.toISOString() } : progress.began;
  const next: Progress = { ...progress, ...change, turn, writtenAt: now.toISOString(), began };
  return {
    verb: 'patch',
    object: stored,
    patch: { data: { 'progress.json': JSON.stringify(next) } },
  };
}
