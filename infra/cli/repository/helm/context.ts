import { locate, spanOf } from '../edits.ts';
import type { Rules } from '../inspect.ts';
import { textAt, type Found } from '../places/place.ts';
import { lineAt, siteMaker } from '../site-maker.ts';
import type { Site } from '../site.ts';
import type { Release, Setting } from './release.ts';
import type { Position, Shelf } from './shelf.ts';

/** What judging the releases has to hand. */
export interface Context {
  shelf: Shelf;
  rules: Rules;
  settings: Map<Release, Setting[]>;
  digestField: boolean;
}

/** The paths of `found`'s parts and spots start at the document. */
export async function siteAt(
  { file, index, path }: Position,
  found: Found,
  { shelf, rules }: Context,
): Promise<Site> {
  const page = (await shelf.documents(file))[index] ?? { value: undefined, lineOf: () => 1 };
  const text = await shelf.text(file).catch(() => '');
  const [kind, name] = [textAt(page.value, 'kind'), textAt(page.value, 'metadata', 'name')];
  const namespace = textAt(page.value, 'metadata', 'namespace') ?? rules.namespace ?? 'default';
  const object = kind && name ? { kind, namespace, name } : undefined;
  const site = siteMaker(text, shelf.nameOf(file), rules.edits)({ ...found, path }, page, object);
  if (textAt(page.value, 'metadata', 'annotations', 'kubetender.io/pin-images') === 'disabled')
    site.state = 'ignored';
  return site;
}

/** The first and the last line of what is at a position. */
export async function linesOf(
  { file, index, path }: Position,
  shelf: Shelf,
): Promise<[number, number]> {
  const document = (await shelf.documents(file))[index]?.document;
  if (!document || path.length === 0) return [1, Infinity];
  const text = await shelf.text(file);
  const { node, source } = locate({ document, text, base: 0, isJson: false }, path);
  const [start, end] = spanOf(node, source);
  return [lineAt(text, start), lineAt(text, end)];
}

export async function placeOf(position: Position, { shelf }: Context): Promise<string> {
  return `${shelf.nameOf(position.file)}:${(await linesOf(position, shelf))[0]}`;
}
