import { parseReference } from '../../../../functions/shared/images/reference.ts';
import { UsageError } from '../../errors.ts';
import { collect, type Manifests } from '../../files/manifests.ts';
import { at, type Path } from '../../files/parsed.ts';
import { wordsOf, type Rendering } from '../compare.ts';
import { subjectOf, type Rules } from '../inspect.ts';
import { textAt, walk, type Found } from '../places/place.ts';
import { findImages, runsNothing } from '../places/places.ts';

/** An image in what a chart renders, or something that may be one. */
export interface Slot extends Pick<Found, 'label' | 'image' | 'unknown' | 'refusal'> {
  /** Into the rendering. */
  path: Path;
  /** Finds the image again in another render's text at that path. */
  pick: (text: string) => string | undefined;
  /** It is a word in a flag or a configuration, and an image only if the values say so. */
  isWord?: boolean;
  isOff: boolean;
  /** Whether only `helm test` runs it. */
  isTest: boolean;
}

function isReference(word: string, isSuspect: boolean): boolean {
  const reference = parseReference(word);
  if (!reference.valid) return false;
  return isSuspect || (reference.tag !== undefined && /^[^/]+[.:][^/]+\//.test(word));
}

function slotsIn(name: string, value: unknown, rules: Rules): Slot[] {
  const whole: Manifests = { objects: [], skipped: [] };
  try {
    collect({ value, lineOf: () => 1 }, '-', 'default', whole);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
  }
  const subject = subjectOf(
    value,
    whole.objects.find(({ path }) => path.length === 0)?.object,
    '-',
    rules,
  );
  const { isOff, type } = subject;
  const isTest =
    textAt(value, 'metadata', 'annotations', 'helm.sh/hook')?.startsWith('test') === true;
  if (runsNothing(type) || type === 'Secret.') return [];
  const found = new Map(findImages(subject).map((one) => [one.path.join('\n'), one]));
  const slots: Slot[] = [];
  walk(value, (text, inner) => {
    if (inner.includes('metadata')) return false;
    const [known, path] = [found.get(inner.join('\n')), [name, ...inner]];
    const base = { path, isOff, isTest, label: `${known?.label ?? inner.join('.')} of ${name}` };
    if (typeof text === 'string' && known?.image && !known.unknown && text.endsWith(known.image)) {
      const pick = (other: string): string => other.slice(text.length - known.image.length);
      slots.push({ ...base, image: known.image, refusal: known.refusal, pick });
      return true;
    }
    const words = typeof text === 'string' && (known ?? text.includes('/')) ? wordsOf(text) : [];
    const images = words.flatMap((image, index) =>
      isReference(image, known !== undefined && words.length === 1)
        ? {
            ...base,
            image,
            isWord: true,
            unknown: known?.unknown,
            pick: (other: string) => wordsOf(other)[index],
          }
        : [],
    );
    slots.push(...images);
    if (known && images.length === 0 && !known.image.includes('@'))
      slots.push({
        ...base,
        image: '',
        unknown: known.unknown ?? 'may bring an image',
        pick: () => '',
      });
    return true;
  });
  return slots;
}

export function slotsOf(rendering: Rendering, rules: Rules): Slot[] {
  return Object.entries(rendering).flatMap(([name, value]) => slotsIn(name, value, rules));
}

export function imageAt(
  rendering: Rendering,
  { path, pick }: Pick<Slot, 'path' | 'pick'>,
): string | undefined {
  const text = at(rendering, path);
  return typeof text === 'string' ? pick(text) : undefined;
}
