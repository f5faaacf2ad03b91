import * as z from 'zod';
import { settingPrefix } from '../../events/names.ts';
import type { Finding } from '../shared/chores/chore.ts';
import { unreadableAmong } from '../shared/chores/findings.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import { defineRecord, valueOf } from '../shared/kubernetes/records.ts';

export const requestAnnotation = `${settingPrefix}teardown`;

const stopSchema = z.object({
  /** `preparing`: claims are being guarded. `cancelled`: they are being let go again. */
  phase: z.enum(['preparing', 'stopping', 'cancelled']),
  /**
   * The installed chore never takes over from the command: anyone who may patch could forge that.
   * For a `namespace`, a workload is only stopped: it goes with the namespace.
   */
  by: z.enum(['setting', 'command', 'namespace']),
  since: z.iso.datetime(),
  /** What a cancel puts back. */
  replicas: z.int().min(0).optional(),
  suspended: z.literal(true).optional(),
  /** Release 0.2 set this field to Retain meanwhile. It stays so: someone may have chosen that since. */
  whenScaled: z.literal('Delete').optional(),
});

export const teardownSchema = z.object({
  version: z.literal(1),
  uid: z.string(),
  request: z
    .object({
      text: z.string(),
      /** A duration counts from here. */
      seenAt: z.iso.datetime(),
      /** It is the configuration's, and no annotation. */
      isDefault: z.literal(true).optional(),
      /** Under a default: when `TeardownImminent` was first raised. */
      warnedAt: z.iso.datetime().optional(),
      /** Outlasts the old ReplicaSet that shows the undo. */
      undone: z.literal(true).optional(),
      /** Outlasts the record of another object, which showed that the request was for that one. */
      inherited: z.literal(true).optional(),
    })
    .optional(),
  stop: stopSchema.optional(),
});

export type Stop = z.infer<typeof stopSchema>;
export type TeardownRecord = z.infer<typeof teardownSchema>;
export type Request = NonNullable<TeardownRecord['request']>;
export type Stopping = TeardownRecord & { stop: Stop };

/** On the workload or the Namespace. */
export const teardownRecord = defineRecord('teardown', teardownSchema);

/** Not one that was copied from another object, as by a backup. */
export function ownRecord(object: KubeObject): TeardownRecord | undefined {
  const record = valueOf(teardownRecord.read(object));
  return record?.uid === object.metadata.uid ? record : undefined;
}

/** Whether its record is a copy, or tells of an undo. Nothing else may show that the request beside it is stale. */
export function mayShowStaleRequest(object: KubeObject): boolean {
  const { uid, request } = valueOf(teardownRecord.read(object)) ?? {};
  const isRequested =
    !!request && request.text === object.metadata.annotations?.[requestAnnotation];
  return isRequested && (uid !== object.metadata.uid || !!(request.undone ?? request.inherited));
}

export function activeStop(record: TeardownRecord | undefined): Stop | undefined {
  return record?.stop?.phase === 'cancelled' ? undefined : record?.stop;
}

export function unreadableOn(object: KubeObject): Finding[] {
  return unreadableAmong(object, { [teardownRecord.annotation]: teardownRecord.read(object) });
}

export function recordOn(subject: KubeObject, request: Request | undefined): TeardownRecord {
  return { version: 1, uid: subject.metadata.uid, request };
}

/** The stop that is under way, or a new one. The command takes over one that another has begun. */
export function stopOf(known: TeardownRecord | undefined, fresh: Stop): Stop {
  const stop = activeStop(known) ?? fresh;
  return fresh.by === 'command' ? { ...stop, by: 'command' } : stop;
}

/**
 * Keeps a deleted StatefulSet readable until its claims are let go. Only the set itself can say
 * what `whenDeleted` was at its deletion: a note made earlier may have been overtaken.
 */
export const finalizer = `${settingPrefix}teardown`;

export function hasFinalizer(object: KubeObject): boolean {
  return object.metadata.finalizers?.includes(finalizer) ?? false;
}

export function setFinalizer(draft: KubeObject, wanted: boolean): void {
  if (hasFinalizer(draft) === wanted) return;
  const others = (draft.metadata.finalizers ?? []).filter((other) => other !== finalizer);
  draft.metadata.finalizers = wanted ? [...others, finalizer] : others;
}
