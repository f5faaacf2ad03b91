import { argoCd, isApplication } from './argo-cd.ts';
import { flux, fluxKustomization, helmRelease } from './flux.ts';
import { helmValues } from './helm-values.ts';
import { kustomize } from './kustomize.ts';
import { lookalikes } from './lookalikes.ts';
import { operators } from './operators.ts';
import { jsonPatches } from './patches.ts';
import type { Found, Place, Subject } from './place.ts';
import { podSpecs } from './pod-specs.ts';

/** Of two that find the same field, the later one counts. */
const places: Place[] = [podSpecs, operators, jsonPatches, kustomize, helmValues];

/** Policies and schemas describe pods and images, and run none. */
const describesOnly =
  /^CustomResourceDefinition\.|\.(?:kyverno\.io|gatekeeper\.sh|admissionregistration\.k8s\.io|policy\.sigstore\.dev|kubewarden\.io)$/;

export const isIndirect = (type: string): boolean =>
  isApplication(type) || type === helmRelease || type === fluxKustomization;

/** A container list in a chart's values is the chart's to interpret, so these have one place each. */
function placesFor({ type }: Subject): Place[] {
  if (isApplication(type)) return [argoCd];
  return isIndirect(type) ? [flux] : places;
}

export function findImages(subject: Subject): Found[] {
  if (describesOnly.test(subject.type)) return [];
  const all = placesFor(subject).flatMap((place) => place(subject));
  const keyOf = ({ path, image }: Found): string => `${path.join('\n')} ${image}`;
  const found = [...new Map(all.map((one) => [keyOf(one), one])).values()];
  return [...found, ...lookalikes(subject, found)];
}
