import type { ObjectRef } from '../../../events/bus.ts';
import { parseReference } from '../../../functions/shared/images/reference.ts';
import type { Way } from './edits.ts';
import type { Release } from './helm/release.ts';
import type { Slot } from './helm/rendered-images.ts';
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
export interface Site extends Omit<
  Found,
  'path' | 'parts' | 'spots' | 'unknown' | 'isPlaceholder'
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
  /** Whether Flux's image automation writes it. */
  isAutomated?: boolean;

  /** For a chart's value that a render has shown to make the image: where it is, and where the image runs. */
  value?: {
    key: string;
    layer: string;
    rank: number;
    sightings: { release: Release; slot: Slot }[];
  };
  /** Where something replaces its tag. */
  overriddenAt?: string;
  /** Why a digest that is apart from its tag makes the wrong build run. */
  defeat?: string;
  /** What runs instead of its own tag, and the `key` of the value that holds that digest. */
  wrong?: { image: string; field: string };
  /** With `--since`: the tag that had its digest before. */
  formerly?: string;
  /** Changes with all that it stands for, where that is no image. */
  fingerprint?: string;
}

/** What a reference is, wherever it stands. */
export function stateOf(image: string): Pick<Site, 'state' | 'why'> {
  // Istio's injector or ko puts the real image in.
  if (image === 'auto' || image.startsWith('ko://'))
    return { state: 'placeholder', why: undefined };
  if (image.includes('ENC[')) return { state: 'unknown', why: 'is encrypted' };
  const [variable] =
    /\$\{[^}]{0,80}\}|\$\([^)]{0,80}\)|\{\{[^}]{0,80}\}\}|^\([^)]{0,80}\)/.exec(image) ?? [];
  if (variable) return { state: 'unknown', why: `depends on the variable ${variable}` };
  const reference = parseReference(image);
  if (!reference.valid) return { state: 'invalid', why: reference.problem };
  return { state: reference.digest ? 'pinned' : 'unpinned', why: undefined };
}
