import * as z from 'zod';
import { isWorkload, type Workload } from '../shared/workloads/workload.ts';
import { is, type KubeObject, type Pod } from '../shared/kubernetes/objects.ts';
import { isRecord } from '../shared/kubernetes/json.ts';
import type { Operation } from '../shared/kubernetes/json-patch.ts';

/** The API server has validated the rest against the kind's own schema. */
const objectSchema = z.custom<KubeObject>((value) => isRecord(value) && isRecord(value.metadata));

export const reviewSchema = z.object({
  apiVersion: z.literal('admission.k8s.io/v1'),
  request: z.object({
    uid: z.string(),
    operation: z.string(),
    namespace: z.string().default(''),
    dryRun: z.boolean().optional(),
    subResource: z.string().optional(),
    userInfo: z.object({ username: z.string().optional() }).optional(),
    object: objectSchema.nullish(),
    oldObject: objectSchema.nullish(),
  }),
});

export type Request = z.infer<typeof reviewSchema>['request'];

export interface Verdict {
  patch: Operation[];
  warnings: string[];
}

export function hasPodSpec(object: KubeObject | null | undefined): object is Workload | Pod {
  return object !== null && object !== undefined && (isWorkload(object) || is('Pod', object));
}

/** It always allows: a webhook that fails open has no business refusing. */
export function reviewFor(uid: string, { patch, warnings }: Verdict): object {
  const response = {
    uid,
    allowed: true,
    ...(patch.length > 0 && {
      patchType: 'JSONPatch',
      patch: Buffer.from(JSON.stringify(patch)).toString('base64'),
    }),
    ...(warnings.length > 0 && { warnings: warnings.map((text) => `kubetender: ${text}`) }),
  };
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
}
