// Finds the values that make up each image, by marking them and rendering again.
import { isScalar } from 'yaml';
import { alignedTo, type Rendering } from '../compare.ts';
import { locate, spanOf } from '../edits.ts';
import { partsOf } from '../places/kustomize.ts';
import type { Release, Setting } from './release.ts';
import { imageAt, type Slot } from './rendered-images.ts';
import type { Shelf } from './shelf.ts';
import type { Changes, Template } from './template.ts';

/** An image of one release, and where its parts come from. */
export interface Sighting {
  release: Release;
  /** All of the release's. */
  settings: Setting[];
  slot: Slot;
  /** With its tag, even if the chart writes a digest in its place. */
  image: string;
  names: Setting[];
  tag?: Setting;
  /** A digest in a field of its own. */
  digest?: Setting;
}

interface Mark {
  setting: Setting;
  text: string;
  /** What stands in the text, and what it has replaced. */
  marker: string;
  original: string;
}

type Replacement = Pick<Mark, 'setting' | 'text'>;

const isDigest = ({ text }: Setting): boolean => /^@?(?:sha256:)?[a-f\d]{64}$/.test(text);

/** A version stays a version and a digest a digest, for charts check them. A count does not grow. */
function markOf(setting: Setting, index: number): Mark {
  const number = `73190${String(index).padStart(4, '0')}`;
  if (isDigest(setting))
    return {
      setting,
      marker: number,
      original: setting.text.slice(-9),
      text: setting.text.slice(0, -9) + number,
    };
  const [bare = '', ...rest] = setting.text.split('@');
  const isCount = /^\d+$/.test(bare);
  const [original = ''] = isCount ? [] : (/\d+$/.exec(bare) ?? []);
  const marker = isCount ? `-${number}` : number;
  return {
    setting,
    marker,
    original,
    text: [bare.slice(0, bare.length - original.length) + marker, ...rest].join('@'),
  };
}

/** Whether a value may be a part of an image. A chart may trim a `v`. */
function mayBeIn(image: string, { text, isNumber }: Setting): boolean {
  const core = text.replace(/^v(?=\d)|(?<=.)@.*/g, '');
  if (isNumber)
    return new RegExp(`^v?${core.replace(/\W/g, '.')}\\b`).test(partsOf(image).tag ?? '');
  return core !== '' && image.includes(core);
}

export interface Tracer {
  template: Template;
  shelf: Shelf;
  release: Release;
  settings: Setting[];
}

/** Where a scalar is written. Aliases of one anchor have one place. */
export async function writtenAt(
  { file, index, path }: Setting,
  shelf: Shelf,
): Promise<[number, number] | undefined> {
  const [text, document] = [await shelf.text(file), (await shelf.documents(file))[index]?.document];
  const place = document && locate({ document, text, base: 0, isJson: false }, path);
  return place?.rest.length === 0 && isScalar(place.node)
    ? spanOf(place.node, place.source)
    : undefined;
}

async function renderWith(
  replacements: Replacement[],
  { template, shelf, release }: Tracer,
  like: Rendering,
): Promise<Rendering | undefined> {
  const changes: Changes = new Map();
  for (const { setting, text } of replacements) {
    const [start, end] = (await writtenAt(setting, shelf)) ?? [];
    const own = changes.get(setting.file) ?? [];
    if (start === undefined || end === undefined || own.some((one) => one.start === start))
      continue;
    // The quotes stay as they are, for the value may stand within another string.
    const old = (await shelf.text(setting.file)).slice(start, end);
    const isPlain = text !== '' && !setting.isNumber && old === setting.text;
    changes.set(setting.file, [
      ...own,
      { start, end, text: isPlain ? text : JSON.stringify(text) },
    ]);
  }
  return template(release, changes).then(
    (after) => alignedTo(like, after),
    () => undefined,
  );
}

/** All are marked at once. If that does more than mark the images, each half is tried alone. */
async function probe(
  marks: Mark[],
  sightings: Sighting[],
  render: (marks: Mark[]) => Promise<Rendering | undefined>,
): Promise<void> {
  if (marks.length === 0) return;
  const rendering = await render(marks);
  const left = sightings.filter((sighting) => {
    const text = (rendering && imageAt(rendering, sighting.slot)) ?? '';
    const unmarked = marks.reduce(
      (rest, { marker, original }) => rest.replaceAll(marker, original),
      text,
    );
    if (unmarked !== sighting.image) return true;
    const { name, tag = '', digest = '' } = partsOf(text);
    const within = (part: string): Setting[] =>
      marks
        .filter(({ marker }) => part.includes(marker))
        .sort((one, other) => part.indexOf(one.marker) - part.indexOf(other.marker))
        .map(({ setting }) => setting);
    sighting.names.push(...within(name));
    sighting.tag = within(tag).at(-1) ?? sighting.tag;
    sighting.digest ??= within(digest).at(-1);
    return false;
  });
  if (left.length === 0 || marks.length === 1) return;
  const half = Math.ceil(marks.length / 2);
  await probe(marks.slice(0, half), left, render);
  await probe(marks.slice(half), left, render);
}

async function traceAll(
  sightings: Sighting[],
  fixed: Replacement[],
  tracer: Tracer,
  like: Rendering,
): Promise<void> {
  const marks = tracer.settings
    .filter((setting) => sightings.some(({ image }) => mayBeIn(image, setting)))
    .map(markOf);
  await probe(marks, sightings, (some) => renderWith([...fixed, ...some], tracer, like));
}

export async function trace(
  slots: Slot[],
  rendering: Rendering,
  tracer: Tracer,
): Promise<Sighting[]> {
  const { release, settings } = tracer;
  const sightings = slots.map((slot): Sighting => ({
    release,
    settings,
    slot,
    image: slot.image,
    names: [],
  }));
  await traceAll(
    sightings.filter(({ image }) => image),
    [],
    tracer,
    rendering,
  );

  // Some charts write a digest in place of the tag, which shows only once the digest is gone.
  const hidden = sightings.filter(({ image, digest }) => digest && !partsOf(image).tag);
  if (hidden.length === 0) return sightings;
  const blanks = settings.filter(isDigest).map((setting) => ({ setting, text: '' }));
  const bare = await renderWith(blanks, tracer, rendering);
  for (const sighting of hidden)
    sighting.image = (bare && imageAt(bare, sighting.slot)) ?? sighting.image;
  const shown = hidden.filter(
    ({ image, slot }) => image.startsWith(`${partsOf(slot.image).name}:`) && partsOf(image).tag,
  );
  await traceAll(shown, blanks, tracer, rendering);
  for (const sighting of hidden) {
    const { image, slot } = sighting;
    sighting.image = shown.includes(sighting)
      ? `${image.replace(/@.*/, '')}@${partsOf(slot.image).digest ?? ''}`
      : slot.image;
  }
  return sightings;
}
