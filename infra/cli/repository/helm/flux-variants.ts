// A HelmRelease in a base is deployed once for each overlay, with that overlay's patches.
import { isWithin } from '../../files/find.ts';
import { at } from '../../files/parsed.ts';
import { realOf, rootsAmong, type Overlay } from '../overlays.ts';
import { textAt } from '../places/place.ts';
import { keyOf } from './release.ts';
import { inside, itemsIn, unfolded, type Declaration, type Shelf } from './shelf.ts';

export interface Variant {
  base: Declaration;
  /** Strategic merge patches and JSON patch operations, in order. */
  patches: Declaration[];
  /** What deploys it. */
  root?: Overlay;
}

interface Patch {
  content: Declaration;
  target: unknown;
}

const mostVariants = 1000;

async function patchesOf(overlay: Overlay, shelf: Shelf): Promise<Patch[]> {
  const patches: Patch[] = [];
  for (const { path, target } of overlay.patchFiles)
    for (const content of await shelf.declarations(path)) patches.push({ content, target });
  const holder = (await shelf.declarations(realOf(overlay.file))).find(
    ({ value }) => overlay.folder ?? textAt(value, 'metadata', 'name') === overlay.name,
  );
  const lists = [['patches'], ['patchesJson6902'], ['patchesStrategicMerge'], ['spec', 'patches']];
  for (const item of lists.flatMap((list) => (holder ? itemsIn(holder, ...list) : []))) {
    const content = typeof item.value === 'string' ? item : inside(item, 'patch');
    patches.push({
      content: { ...content, value: unfolded(content.value) },
      target: at(item.value, ['target']),
    });
  }
  return patches;
}

/** A selector is taken to match: a layer too many is rendered, and one too few would go unseen. */
function isAimedAt({ base }: Variant, { content, target }: Patch): boolean {
  const own = textAt(base.value, 'metadata', 'name') ?? '';
  if (!target)
    return (
      textAt(content.value, 'kind') === 'HelmRelease' &&
      textAt(content.value, 'metadata', 'name') === own
    );
  const name = textAt(target, 'name') ?? '*';
  const [start = ''] = name.split(/\.?[*+]|[[(|]/);
  return (
    (textAt(target, 'kind') ?? 'HelmRelease') === 'HelmRelease' &&
    (start === name ? own === name : own.startsWith(start))
  );
}

function patched(variant: Variant, patches: Patch[]): Variant {
  const own = patches
    .filter((patch) => isAimedAt(variant, patch))
    .flatMap(({ content }) => (Array.isArray(content.value) ? itemsIn(content) : content));
  return {
    ...variant,
    patches: [...new Map([...variant.patches, ...own].map((one) => [keyOf(one), one])).values()],
  };
}

const distinct = (variants: Variant[]): Variant[] =>
  [
    ...new Map(variants.map((one) => [[one.base, ...one.patches].map(keyOf).join(), one])).values(),
  ].slice(0, mostVariants);

export async function variantsOf(
  bases: Declaration[],
  overlays: Overlay[],
  shelf: Shelf,
): Promise<Variant[]> {
  if (bases.length === 0) return [];
  const byFolder = new Map(overlays.map((overlay) => [overlay.folder, overlay]));
  const listed = new Set(overlays.flatMap(({ folder, resources }) => (folder ? resources : [])));
  const built = new Map<Overlay, Variant[]>();

  async function variantsAt(path: string): Promise<Variant[]> {
    const overlay = byFolder.get(path);
    if (overlay) return build(overlay);
    return bases
      .filter(({ file }) => file === path || (isWithin(file, path) && !listed.has(file)))
      .map((base) => ({ base, patches: [] }));
  }

  async function build(overlay: Overlay): Promise<Variant[]> {
    const known = built.get(overlay);
    if (known) return known;
    built.set(overlay, []);
    const parts = new Set([overlay]);
    for (const { components } of parts)
      for (const one of components.flatMap((folder) => byFolder.get(folder) ?? [])) parts.add(one);
    let variants: Variant[] = [];
    for (const path of [...parts].flatMap(({ resources }) => resources))
      variants.push(...(await variantsAt(path)));
    for (const part of variants.length > 0 ? [...[...parts].slice(1), overlay] : []) {
      const patches = await patchesOf(part, shelf);
      variants = variants.map((variant) => patched(variant, patches));
    }
    built.set(overlay, distinct(variants));
    return distinct(variants);
  }

  const variants: Variant[] = [];
  for (const root of rootsAmong(overlays))
    variants.push(...(await build(root)).map((variant) => ({ ...variant, root })));
  const reached = new Set(variants.map(({ base }) => base));
  return [
    ...variants,
    ...bases.filter((base) => !reached.has(base)).map((base) => ({ base, patches: [] })),
  ];
}
