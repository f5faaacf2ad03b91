import { argoCd, isApplication } from './argo-cd.ts';
import { flux, fluxKustomization, helmRelease } from './flux.ts';
import { helmValues } from './helm-values.ts';
import { kustomize } from './kustomize.ts';
import { lookalikes } from './lookalikes.ts';
import { operators } from './operators.ts';
import { jsonPatches } from './patches.ts';
import type { Found, Place, Subject } from './place.ts';
import { podSpecs } from './pod-specs.ts';
import { tekton } from './tekton.ts';

/** Of two that find the same field, the later one counts. */
const places: Place[] = [tekton, podSpecs, operators, jsonPatches, kustomize, helmValues];

/** Policies, schemas and Skaffold's configuration describe pods and images, and run none. */
const describesOnly =
  /^CustomResourceDefinition\.|^Config\.skaffold$|\.(?:kyverno\.io|gatekeeper\.sh|admissionregistration\.k8s\.io|policy\.sigstore\.dev|kubewarden\.io)$/;

export const runsNothing = (type: string): boolean => describesOnly.test(type);

export const isIndirect = (subject: Subject): boolean =>
  isApplication(subject) || [helmRelease, fluxKustomization].includes(subject.type);

/** A container list in a chart's values is the chart's to interpret, so these have one place each. */
function placesFor(subject: Subject): Place[] {
  if (isApplication(subject)) return [argoCd];
  return isIndirect(subject) ? [flux] : places;
}

export function findImages(subject: Subject): Found[] {
  if (runsNothing(subject.type)) return [];
  const all = placesFor(subject).flatMap((place) => place(subject));
  const keyOf = ({ path, image, instance }: Found): string => [...path, image, instance].join('\n');
  const found = [...new Map(all.map((one) => [keyOf(one), one])).values()];
  return [...found, ...lookalikes(subject, found)];
}
