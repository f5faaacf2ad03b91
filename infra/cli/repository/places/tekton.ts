import type { Path } from '../../files/parsed.ts';
import { at } from '../../files/parsed.ts';
import { textAt, walk, whole, type Found, type Place } from './place.ts';

/** A bundle is an image that holds a Task or a Pipeline. */
function isBundle(value: unknown, path: Path): boolean {
  if (path.at(-1) === 'bundle') return /Ref$|^ref$/.test(String(path.at(-2)));
  const [parameter, reference] = [at(value, path.slice(0, -1)), at(value, path.slice(0, -3))];
  return (
    path.at(-1) === 'value' &&
    textAt(parameter, 'name') === 'bundle' &&
    textAt(reference, 'resolver') === 'bundles'
  );
}

/** In Tekton's kinds, every `image` outside a parameter's own data is one that is run. */
export const tekton: Place = ({ value, type }) => {
  if (!/\.tekton\.dev$/.test(type)) return [];
  const found: Found[] = [];
  walk(value, (inner, path) => {
    if (path.length > 0 && path[0] !== 'spec') return false;
    if (typeof inner !== 'string' || inner === '') return true;
    const isRun =
      path.at(-1) === 'image' && !path.some((step) => /^(?:params|results)$/.test(String(step)));
    if (isRun || isBundle(value, path)) found.push(whole(path, inner));
    return true;
  });
  return found;
};
