import type { ObjectRef } from '../../../events/bus.ts';
import { parseReference } from '../../../functions/shared/images/reference.ts';
import type { Way } from './edits.ts';
import type { Found } from './places/place.ts';

export type State =
  | 'pinned'
  | 'unpinned'
  | 'invalid'
  /** It may be an image or bring one, and cannot be judged. */
  | 'unknown'
  /** Nothing ever runs it. */
  | 'placeholder'
  /** By a comment, or by the object's `pin-images: disabled`. */
  | 'ignored';

/** An image in a file: all that is kept once the file has been read. */
export interface Site extends Pick<
  Found,
  'label' | 'image' | 'advice' | 'isContainer' | 'slots' | 'override' | 'release'
> {
  file: string;
  line: number;
  object: ObjectRef;
  state: State;
  /** Goes on from the label: why it is unknown or invalid, or unpinned although it has a digest. */
  why?: string;

  /** Whether Flux or Argo CD applies it, so that no render by kustomize shows its effect. */
  isIndirect?: boolean;
  /** How a digest can be written, best first. Only worked out when digests are to be written. */
  ways?: Way[];
  /** The digest that its tag already has elsewhere in the same object. */
  held?: string;
  /** What changes its repository or its tag in an overlay, and would keep its digest. */
  carriedInto?: Site[];
}

/** What a reference is, wherever it stands. */
export function stateOf(image: string): Pick<Site, 'state' | 'why'> {
  // Istio's injector puts the real image in.
  if (image === 'auto') return { state: 'placeholder', why: undefined };
  if (image.includes('ENC[')) return { state: 'unknown', why: 'is encrypted' };
  const [variable] = /\$\{[^}]{0,80}\}|\$\([^)]{0,80}\)|\{\{[^}]{0,80}\}\}/.exec(image) ?? [];
  if (variable) return { state: 'unknown', why: `depends on the variable ${variable}` };
  const reference = parseReference(image);
  if (!reference.valid) return { state: 'invalid', why: reference.problem };
  return { state: reference.digest ? 'pinned' : 'unpinned', why: undefined };
}
