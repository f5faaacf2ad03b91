// Where the digest of a rendered image can go.
import type { Path } from '../../files/parsed.ts';
import { partsOf } from '../places/kustomize.ts';
import { dotted, type Spot } from '../places/place.ts';
import { isAt } from './overrides.ts';
import { isSet, type Setting } from './release.ts';
import type { Sighting } from './trace.ts';

type Target = Pick<Spot, 'path' | 'parameter'>;

/** Where a value is, or can be put, in the same layer as another. */
function beside(own: Setting, valuesPath: Path | undefined, settings: Setting[]): Target[] {
  const { layer, rank, file, index } = own;
  const under = layer.under ?? [];
  if (!valuesPath || !own.valuesPath) return [];
  const known = settings
    .filter(isAt(valuesPath))
    .find((one) => one.rank === rank && one.file === file && one.index === index);
  if (known) return [{ path: known.path }];
  if (isSet(layer))
    return layer.form === 'parameters'
      ? [{ path: own.path.slice(0, -1), parameter: dotted(valuesPath) }]
      : [];
  const isWithin = under.every((step, place) => valuesPath[place] === step);
  return isWithin ? [{ path: [...layer.path, ...valuesPath.slice(under.length)] }] : [];
}

/** A render decides which of the keys beside the tag takes a digest, and in which form. */
function fieldsFor({ tag, digest, settings }: Sighting, owner: Setting): Spot[] {
  const parent = tag?.valuesPath?.slice(0, -1);
  if (!parent) return [];
  const siblings = settings.flatMap(({ valuesPath: path }) =>
    path && dotted(path.slice(0, -1)) === dotted(parent) && /digest|sha/i.test(String(path.at(-1)))
      ? [path]
      : [],
  );
  const paths = digest?.valuesPath ? [digest.valuesPath] : [...siblings, [...parent, 'digest']];
  return [...new Map(paths.map((path) => [dotted(path), path])).values()]
    .flatMap((path) => beside(owner, path, settings))
    .flatMap((target) =>
      (['digest', 'hex'] as const).map((form) => ({
        ...target,
        form,
        isSafe: false,
        isNewField: true,
      })),
    );
}

/** `owner` is the value that answers for the image: its tag, its own digest field, or its repository. */
export function spotsFor(sighting: Sighting, owner: Setting): Spot[] {
  const { tag, digest, settings } = sighting;
  const isBesideTag = tag?.rank === owner.rank && tag.file === owner.file;
  const inTag: Spot[] = isBesideTag
    ? [{ path: tag.path, form: 'suffix', isSafe: false }]
    : beside(owner, tag?.valuesPath, settings).map((target) => ({
        ...target,
        form: 'tag',
        tag: tag?.text.replace(/@.*/, ''),
        isSafe: false,
      }));
  const cleared = beside(owner, digest?.valuesPath, settings).flatMap((target) =>
    inTag.map((spot): Spot => ({ ...spot, clears: { ...target, form: 'blank', isSafe: false } })),
  );
  if (owner === digest) {
    const form = digest.text.includes(':') ? 'digest' : 'hex';
    return [...cleared, { path: digest.path, form, isSafe: false }];
  }
  // A field beside a tag that is written in another layer is defeated when that tag changes.
  const fields =
    isBesideTag && partsOf(tag.text).tag === undefined ? fieldsFor(sighting, owner) : [];
  return [...inTag, ...cleared, ...fields];
}
