import { groupOf } from '../../../../events/kinds.ts';
import type { ImageField } from '../../../../events/config/image-fields.ts';
import type { Names } from '../../../../functions/shared/pins/fields.ts';
import { isRecord } from '../../../../functions/shared/kubernetes/json.ts';
import { at, type Path } from '../../files/parsed.ts';

/** One way to give an image its digest. */
export interface Spot {
  /** It may go on into a string that holds YAML, as an inline patch does. */
  path: Path;
  /**
   * `suffix` ends a reference or a tag with `@sha256:…`, and `tag` writes a tag with it. `digest` and
   * `hex` are fields of their own, which `blank` and `remove` take away.
   */
  form: 'suffix' | 'tag' | 'digest' | 'hex' | 'blank' | 'remove';
  /** The tag to write with it, where that is not written out. */
  tag?: string;
  /** The name of a new item of Argo CD's `parameters`, to go in front of the one at the path. */
  parameter?: string;
  /** The field that the digest leaves. */
  clears?: Spot;
  /** It would put a digest apart from its tag, which takes `--digest-field`. */
  isNewField?: boolean;
  /** Whether it is known to work, so that it may be written where nothing can be rendered. */
  isSafe: boolean;
}

/** An entry of kustomize's `images`, which Flux and Argo CD have too. */
export interface Override {
  name: string;
  newName?: string;
  newTag?: string;
  digest?: string;
}

/** An image, or something that may bring one. */
export interface Found {
  path: Path;
  /** For a message: `container web`, `spec.imageName`. */
  label: string;
  /** The whole reference, even if it is written in parts. */
  image: string;
  /** In order of preference. */
  spots: Spot[];
  /** Why it cannot be judged. */
  unknown?: string;
  /** Something else in the same object replaces it. */
  isPlaceholder?: boolean;
  /** What to do if no spot may be written. */
  advice?: string;
  /** Its other parts. An ignore comment may stand beside any of them. */
  parts?: Path[];
  /** Whether kustomize's `images` reach it. */
  isContainer?: boolean;
  /** The names by which a patch can replace it or, in a patch, of what it replaces. */
  slots?: string[];
  override?: Override;
  /** Why it is never written, and what to do. */
  refusal?: string;
  /** Whether its digest is in a field apart from its tag. */
  isSeparate?: boolean;
  /** Whether it is read from a chart's values, by the names of their keys. */
  isValue?: boolean;
  /** Which of a set's Applications it belongs to, if not to all. */
  instance?: number;
}

/** One object of a file, or a whole document that is none. */
export interface Subject {
  value: unknown;
  file: string;
  /** `Kind.group`, or '' for what is no Kubernetes object. */
  type: string;
  /** The variables and flags that hold images. */
  names: Names;
  imageFields: ImageField[];
  /** The folder of the chart that the file holds values for. */
  chart?: string;
  /** For a patch file: the kind and name that its kustomization aims it at. */
  target?: unknown;
}

/** A kind of place where repositories keep images. */
export type Place = (subject: Subject) => Found[];

export function typeOf(value: unknown): string {
  const [apiVersion, kind] = [textAt(value, 'apiVersion'), textAt(value, 'kind')];
  return apiVersion && kind ? `${kind}.${groupOf(apiVersion)}` : '';
}

/** Undefined for an empty text too, which charts use for "not set". */
export function textAt(value: unknown, ...path: Path): string | undefined {
  const inner = at(value, path);
  return typeof inner === 'string' && inner !== '' ? inner : undefined;
}

/** The items of a list or the values of a mapping, each with its path. */
export function childrenAt(value: unknown, ...path: Path): [unknown, Path][] {
  const inner = at(value, path);
  if (Array.isArray(inner)) return inner.map((item, index) => [item, [...path, index]]);
  return isRecord(inner) ? Object.entries(inner).map(([key, one]) => [one, [...path, key]]) : [];
}

/** Visits a value and all within it, but not what is within one for which `visit` returns false. */
export function walk(value: unknown, visit: (inner: unknown, path: Path) => boolean): void {
  const path: PropertyKey[] = [];
  function step(inner: unknown): void {
    if (!visit(inner, path) || typeof inner !== 'object' || inner === null) return;
    for (const [key, child] of Array.isArray(inner) ? inner.entries() : Object.entries(inner)) {
      path.push(key);
      step(child);
      path.pop();
    }
  }
  step(value);
}

export function dotted(path: Path): string {
  return path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`))
    .join('')
    .replace(/^\./, '');
}

/** A reference that is written out in one piece. */
export function whole(path: Path, image: string, isSafe = true): Found {
  const own = [...path];
  return {
    path: own,
    label: dotted(own),
    image,
    spots: [{ path: own, form: 'suffix', isSafe: isSafe || image.includes('@') }],
  };
}

export function unknownAt(path: Path, unknown: string): Found {
  return { path: [...path], label: dotted(path), image: '', spots: [], unknown };
}

/** What was found in a part of a subject, as seen from the whole. */
export function under(prefix: Path, found: Found[], isRelabelled = false): Found[] {
  if (prefix.length === 0) return found;
  const moved = (path: Path): Path => [...prefix, ...path];
  const movedSpot = (spot: Spot): Spot => ({
    ...spot,
    path: moved(spot.path),
    clears: spot.clears && movedSpot(spot.clears),
  });
  return found.map((one) => ({
    ...one,
    path: moved(one.path),
    label: isRelabelled ? `${dotted(prefix)}.${one.label}` : one.label,
    parts: one.parts?.map(moved),
    spots: one.spots.map(movedSpot),
  }));
}
